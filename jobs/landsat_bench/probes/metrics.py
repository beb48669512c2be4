"""Metrics under any weighting of groups of samples, so that one code gives a score and its bootstrap."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from landsat_bench.domain.arrays import Matrix, Truth
from landsat_bench.domain.tasks import Task
from landsat_bench.probes.parallel import over_blocks

# Groups x draws: how many times each group is counted.
Weights = Matrix
DRAWS_AT_ONCE = 32
# Past this many, a search in random order waits on memory, and sorting first is quicker.
CACHED_THRESHOLDS = 10_000
CLASS_MEASURES = ("ap", "precision", "recall", "f1")


class Metrics:
    """Definitions follow scikit-learn's: a class without positives has an AP of 0."""

    def __init__(self, truth: Truth, scores: Matrix, task: Task, groups: Any = None) -> None:
        """Samples with one value in `groups` are drawn together."""
        self._truth, self._scores, self._task = truth, scores, task
        self._group = (
            np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
        )
        self._count = int(self._group.max()) + 1
        # float32 counts exactly up to 2**24, and halves the bootstrap's memory traffic.
        self._dtype = np.float32 if truth.size < 1e7 else np.float64
        self._once: Weights = np.ones((self._count, 1))
        self._wholes: dict[str, Matrix] = {}

    def values(self, names: Sequence[str]) -> Matrix:
        return self.weighted(names, self._once)[:, 0]

    def weighted(self, names: Sequence[str], weights: Weights) -> Matrix:
        """Metrics x draws."""
        tallies = cache(lambda: self._tallies @ weights)
        return np.array([self._metric(name, weights, tallies) for name in names])

    def per_class(self) -> dict[str, Matrix]:
        measures = {name: np.nan_to_num(self._whole(name)) for name in CLASS_MEASURES}
        return measures | {"support": np.asarray(self._truth.sum(axis=0))}

    def resample(self, names: Sequence[str], draws: int, seed: int) -> Matrix:
        """Metrics x bootstrap draws. The same groups and seed give the same draws."""
        if not draws:
            return np.empty((len(names), 0))
        self.values(names)  # Builds what the threads share.

        def block(numbers: slice) -> Matrix:
            random = np.random.default_rng([seed, numbers.start])
            weights = np.empty((numbers.stop - numbers.start, self._count), self._dtype)
            for row in weights:
                row[:] = np.bincount(
                    random.integers(self._count, size=self._count), minlength=self._count
                )
            return self.weighted(names, np.ascontiguousarray(weights.T))

        return np.concatenate(over_blocks(block, draws, DRAWS_AT_ONCE), axis=-1)

    def _metric(self, name: str, weights: Weights, tallies: Callable[[], Matrix]) -> Matrix:
        if name in ("oa", "subset_accuracy"):
            return np.asarray(tallies()[-2] / tallies()[-1])
        if name == "map_micro":
            return np.nan_to_num(self._micro(weights))
        measure, _, average = name.replace("map", "ap").partition("_")
        counts = np.split(tallies()[:-2], 3)
        if average == "micro":
            return np.nan_to_num(_rate(measure, *(count.sum(axis=0) for count in counts)))
        # A draw that misses a rare class says nothing about it, and must not count it as 0.
        by_class = np.where(
            counts[2] > 0, self._by_class(measure, weights, counts), self._whole(measure)[:, None]
        )
        if self._task.is_exclusive and measure != "ap":
            # scikit-learn leaves out a class that is neither true nor claimed.
            by_class = by_class[~np.isnan(self._whole("f1"))]
        return np.asarray(np.nan_to_num(by_class).mean(axis=0))

    def _by_class(self, measure: str, weights: Weights, counts: Sequence[Matrix]) -> Matrix:
        if measure == "ap":
            return np.array([ranking(weights) for ranking in self._rankings])
        return _rate(measure, *counts)

    def _whole(self, measure: str) -> Matrix:
        """Each class's figure on all samples, or NaN where it has none."""
        if measure not in self._wholes:
            counts = np.split((self._tallies @ self._once)[:-2], 3)
            self._wholes[measure] = self._by_class(measure, self._once, counts)[:, 0]
        return self._wholes[measure]

    @cached_property
    def _tallies(self) -> Any:
        """Rows: each class's hits, claims and positives; then exact matches; then samples."""
        claimed = self._task.decide(self._scores)
        exact = (claimed == self._truth).all(axis=1)
        flags = np.c_[claimed & self._truth, claimed, self._truth, exact, np.ones_like(exact)]
        samples, columns = np.nonzero(flags)
        return _counts(columns, self._group[samples], (flags.shape[1], self._count), self._dtype)

    @cached_property
    def _micro(self) -> Callable[[Weights], Matrix]:
        return self._ranking(
            self._truth.ravel(),
            self._scores.ravel(),
            np.repeat(self._group, self._truth.shape[1]),
        )

    @cached_property
    def _rankings(self) -> list[Callable[[Weights], Matrix]]:
        return [
            self._ranking(truth, scores, self._group)
            for truth, scores in zip(self._truth.T, self._scores.T, strict=True)
        ]

    def _ranking(
        self, truth: Truth, scores: Matrix, group: NDArray[np.intp]
    ) -> Callable[[Weights], Matrix]:
        """Average precision as a function of the weights. The sorting is done once, here."""
        # Precision matters only at the scores of positives, so all between two of them is one step.
        thresholds = np.unique(-scores[truth])
        if len(thresholds) > CACHED_THRESHOLDS:
            order = np.argsort(-scores)
            truth, scores, group = truth[order], scores[order], group[order]
        step = np.searchsorted(thresholds, -scores)
        shape, matters = (len(thresholds), self._count), step < len(thresholds)
        positives = _counts(step[truth], group[truth], shape, self._dtype)
        retrieved = _counts(step[matters], group[matters], shape, self._dtype)

        def average_precision(weights: Weights) -> Matrix:
            found, seen = positives @ weights, retrieved @ weights
            precision = np.cumsum(found, axis=0)
            precision /= np.maximum(np.cumsum(seen, axis=0, out=seen), 1, out=seen)
            precision *= found
            return _divide(
                precision.sum(axis=0, dtype=np.float64), found.sum(axis=0, dtype=np.float64)
            )

        return average_precision


def _counts(
    rows: NDArray[np.intp], columns: NDArray[np.intp], shape: tuple[int, int], dtype: Any
) -> Any:
    return sparse.csr_array((np.ones(len(rows), dtype), (rows, columns)), shape=shape)


def _rate(measure: str, hits: Matrix, claimed: Matrix, actual: Matrix) -> Matrix:
    if measure == "f1":
        return _divide(2 * hits, claimed + actual)
    return _divide(hits, claimed if measure == "precision" else actual)


def _divide(top: Matrix, bottom: Matrix) -> Matrix:
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0))
