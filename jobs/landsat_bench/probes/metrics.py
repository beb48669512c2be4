"""Metrics under any weighting of locations, so that one code gives a score and its bootstrap."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from landsat_bench.domain.arrays import Matrix, Truth
from landsat_bench.probes.parallel import over_blocks

# Locations x draws: how many times each location is counted.
Weights = Matrix
DRAWS_AT_ONCE = 32


def headline(multi_label: bool) -> str:
    return "map_micro" if multi_label else "oa"


def predicted(scores: Matrix, *, multi_label: bool) -> Truth:
    """A tie goes to the first class."""
    if multi_label:
        return scores > 0.5
    return np.asarray(scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1]))


class Metrics:
    """Definitions follow scikit-learn's: a class without positives has an AP of 0."""

    def __init__(
        self, truth: Truth, scores: Matrix, *, multi_label: bool, locations: Any = None
    ) -> None:
        self._truth, self._scores, self._multi_label = truth, scores, multi_label
        self._location = (
            np.arange(len(truth))
            if locations is None
            else np.unique(locations, return_inverse=True)[1]
        )
        self._count = int(self._location.max()) + 1
        # float32 counts exactly up to 2**24, and halves the bootstrap's memory traffic.
        self._dtype = np.float32 if truth.size < 1e7 else np.float64
        self.once: Weights = np.ones((self._count, 1))

    def headline(self, weights: Weights | None = None) -> Matrix:
        weights = self.once if weights is None else weights
        if self._multi_label:
            return np.nan_to_num(self._micro(weights))
        right, every = self._tallies[-2:] @ weights
        return np.asarray(right / every)

    def overall(self, weights: Weights) -> dict[str, Matrix]:
        tallies = self._tallies @ weights
        hits, claimed, actual = np.split(tallies[:-2], 3)
        values = {"subset_accuracy" if self._multi_label else "oa": tallies[-2] / tallies[-1]}
        values["map_micro"] = np.nan_to_num(self._micro(weights))
        whole = self._whole
        for name, by_class in self._by_class(weights, tallies).items():
            # A draw that misses a rare class says nothing about it, and must not count it as 0.
            by_class = np.where(actual > 0, np.nan_to_num(by_class), whole[name][:, None])
            counted = (
                slice(None)
                if self._multi_label or name == "ap"
                else ~np.isnan(self._unfilled["f1"])
            )
            values["map_macro" if name == "ap" else f"{name}_macro"] = by_class[counted].mean(
                axis=0
            )
        if self._multi_label:
            micro = _rates(hits.sum(axis=0), claimed.sum(axis=0), actual.sum(axis=0))
            values |= {f"{name}_micro": np.nan_to_num(value) for name, value in micro.items()}
        return values

    def per_class(self) -> dict[str, Matrix]:
        return self._whole | {"support": self._truth.sum(axis=0)}

    def resample(self, statistic: Callable[[Weights], Matrix], draws: int, seed: int) -> Matrix:
        """A statistic on each bootstrap draw. The same locations and seed give the same draws."""
        statistic(self.once)  # Builds what the threads share.

        def block(numbers: slice) -> Matrix:
            random = np.random.default_rng([seed, numbers.start])
            weights = np.empty((numbers.stop - numbers.start, self._count), self._dtype)
            for row in weights:
                row[:] = np.bincount(
                    random.integers(self._count, size=self._count), minlength=self._count
                )
            return statistic(np.ascontiguousarray(weights.T))

        return np.concatenate(over_blocks(block, draws, DRAWS_AT_ONCE), axis=-1)

    def _by_class(self, weights: Weights, tallies: Matrix) -> dict[str, Matrix]:
        return {
            "ap": np.array([ranking(weights) for ranking in self._rankings]),
            **_rates(*np.split(tallies[:-2], 3)),
        }

    @cached_property
    def _unfilled(self) -> dict[str, Matrix]:
        return {
            name: values[:, 0]
            for name, values in self._by_class(self.once, self._tallies @ self.once).items()
        }

    @cached_property
    def _whole(self) -> dict[str, Matrix]:
        return {name: np.nan_to_num(values) for name, values in self._unfilled.items()}

    @cached_property
    def _tallies(self) -> Any:
        """Rows: each class's hits, claims and positives; then exact matches; then samples."""
        claimed = predicted(self._scores, multi_label=self._multi_label)
        exact = (claimed == self._truth).all(axis=1)
        flags = np.c_[claimed & self._truth, claimed, self._truth, exact, np.ones_like(exact)]
        samples, columns = np.nonzero(flags)
        return _counts(columns, self._location[samples], (flags.shape[1], self._count), self._dtype)

    @cached_property
    def _micro(self) -> Callable[[Weights], Matrix]:
        return self._ranking(
            self._truth.ravel(),
            self._scores.ravel(),
            np.repeat(self._location, self._truth.shape[1]),
        )

    @cached_property
    def _rankings(self) -> list[Callable[[Weights], Matrix]]:
        return [
            self._ranking(truth, scores, self._location)
            for truth, scores in zip(self._truth.T, self._scores.T, strict=True)
        ]

    def _ranking(
        self, truth: Truth, scores: Matrix, location: NDArray[np.intp]
    ) -> Callable[[Weights], Matrix]:
        """Average precision as a function of the weights. The sorting is done once, here."""
        # Precision matters only at the scores of positives, so all between two of them is one step.
        thresholds = np.unique(-scores[truth])
        step = np.searchsorted(thresholds, -scores)
        shape, matters = (len(thresholds), self._count), step < len(thresholds)
        positives = _counts(step[truth], location[truth], shape, self._dtype)
        retrieved = _counts(step[matters], location[matters], shape, self._dtype)

        def average_precision(weights: Weights) -> Matrix:
            found, seen = positives @ weights, retrieved @ weights
            precision = np.cumsum(found, axis=0)
            precision /= np.maximum(np.cumsum(seen, axis=0, out=seen), 1, out=seen)
            precision *= found
            return _divide(
                precision.sum(axis=0, dtype=np.float64), found.sum(axis=0, dtype=np.float64)
            )

        return average_precision


def interval(draws: Matrix) -> Matrix:
    return np.asarray(np.percentile(draws, [2.5, 97.5], axis=-1))


def _counts(
    rows: NDArray[np.intp], columns: NDArray[np.intp], shape: tuple[int, int], dtype: Any
) -> Any:
    return sparse.csr_array((np.ones(len(rows), dtype), (rows, columns)), shape=shape)


def _rates(hits: Matrix, claimed: Matrix, actual: Matrix) -> dict[str, Matrix]:
    return {
        "precision": _divide(hits, claimed),
        "recall": _divide(hits, actual),
        "f1": _divide(2 * hits, claimed + actual),
    }


def _divide(top: Matrix, bottom: Matrix) -> Matrix:
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0))
