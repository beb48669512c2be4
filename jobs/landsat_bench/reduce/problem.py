"""A problem: what is scored in each split, and how features become the probes' inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.arrays import Floats, Hashes, Matrix, Truth
from landsat_bench.domain.labels import Labelling, label_matrix, scored_rows
from landsat_bench.domain.protocols import Probe, scored_splits
from landsat_bench.domain.tasks import Task
from landsat_bench.probes.fit import Fitted, Labelled, fit_probe
from landsat_bench.probes.held_out import HeldOut

MANIFEST_COLUMNS = [
    "id",
    "location",
    "lon",
    "lat",
    "labels",
    "split",
    "primary",
    "status",
    "content",
]
# A spread below this share of the mean is the rounding of the features, or of their sums.
ROUNDING = {"float32": 1e-7, "float64": 1e-13}


@dataclass(frozen=True)
class Problem:
    """`units` has a row for each thing scored, with its id, location, split, lon and lat."""

    units: pd.DataFrame
    truth: Truth
    labelling: Labelling
    evaluation: Evaluation
    # The content of the chips behind the units, and where each unit's begin.
    contents: Hashes
    starts: NDArray[np.intp]

    @classmethod
    def from_manifest(
        cls, samples: pa.Table, labelling: Labelling, evaluation: Evaluation
    ) -> Problem:
        table = scored_rows(samples, labelling).to_pandas()
        averaged = labelling.mode == "time-series"
        if averaged:
            table = table.sort_values(["location", "id"])
        table = pd.concat(
            table[table["split"] == split] for split in scored_splits(evaluation.protocol)
        )
        starts = np.flatnonzero(~table["location" if averaged else "id"].duplicated())
        units = table.iloc[starts].reset_index(drop=True)
        truth = label_matrix(units.pop("labels"), len(labelling.classes))
        if not labelling.fixed_classes and not (is_used := truth.any(axis=0)).all():
            # A class that only unscored samples have would lower every mean over classes.
            truth, classes = truth[:, is_used], np.array(labelling.classes)[is_used].tolist()
            labelling = labelling.model_copy(update={"classes": classes})
        return cls(units, truth, labelling, evaluation, table["content"].to_numpy(), starts)

    @property
    def task(self) -> Task:
        return self.labelling.task

    def rows(self, split: str) -> slice:
        """A slice, so that a split's features are a view and not a copy."""
        rows = np.flatnonzero(self.units["split"] == split)
        return slice(rows[0], rows[-1] + 1) if len(rows) else slice(0, 0)

    def per_unit(self, features: Matrix) -> Matrix:
        if len(self.starts) == len(features):
            return features
        counts = np.diff(self.starts, append=len(features))[:, None].astype(features.dtype)
        return np.asarray(np.add.reduceat(features, self.starts) / counts)

    def on_the_sphere(self) -> Floats:
        lon, lat = np.radians(self.units[["lon", "lat"]].to_numpy(np.float64).T)
        return np.asarray(np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    @cached_property
    def held_out(self) -> HeldOut:
        test = self.rows("test")
        return HeldOut(self.units[test].reset_index(drop=True), self.truth[test], self.labelling)

    def values(self, scores: Floats) -> Matrix:
        """Each of the task's metrics on the test split."""
        return self.held_out.metrics(scores).values(self.task.metrics)


class Inputs:
    """One method's features for a problem. It takes them over, and changes them in place to save memory."""

    def __init__(self, problem: Problem, features: Matrix, *, standardise: bool) -> None:
        self.problem, self.features = problem, features
        train = features[problem.rows("train")]
        mean = train.mean(axis=0, dtype=np.float64)
        blocks = np.array_split(train, len(train) // 4096 + 1)
        std = np.sqrt(sum(((block - mean) ** 2).sum(axis=0) for block in blocks) / len(train))
        # scikit-learn's StandardScaler leaves a constant feature unscaled too.
        constant = std <= ROUNDING[features.dtype.name] * np.abs(mean)
        self.collapsed = is_collapsed(train)
        standardise |= problem.evaluation.protocol == "tuned"
        # Centring changes neither probe's answer and keeps float32 accurate, but SAG would take another path.
        if standardise or problem.evaluation.solver != "sag":
            self._shift = mean
        else:
            self._shift = np.zeros_like(mean)
        self._scale = np.where(constant, 1, std) if standardise else np.ones_like(std)
        self.transform(features)

    def transform(self, features: Matrix) -> Matrix:
        features -= self._shift.astype(features.dtype)
        features /= self._scale.astype(features.dtype)
        return features

    def fit(self, probe: Probe) -> Fitted:
        problem = self.problem
        val = self._part("val") if problem.evaluation.protocol == "tuned" else None
        return fit_probe(probe, self._part("train"), val, problem.evaluation, problem.task)

    @property
    def test(self) -> Matrix:
        return self.features[self.problem.rows("test")]

    def _part(self, split: str) -> Labelled:
        rows = self.problem.rows(split)
        return Labelled(self.features[rows], self.problem.truth[rows])


def is_collapsed(features: Matrix) -> bool:
    """Whether all chips get nearly one vector, or wide features vary along one line only."""
    sample = features[:: len(features) // 256 + 1].astype(np.float64)
    mean = sample.mean(axis=0)
    spectrum = np.linalg.eigvalsh((sample - mean) @ (sample - mean).T) / len(sample)
    spread, size = np.sqrt(max(spectrum.sum(), 0) / len(mean)), np.sqrt(mean @ mean / len(mean))
    # Both probes are blind to an offset, so a spread is too small only beside it and by itself too.
    if spread <= 4 * ROUNDING[features.dtype.name] * size or spread <= min(1e-4 * size, 1e-3):
        return True
    return min(sample.shape) >= 16 and bool(spectrum[-1] >= 0.99999 * spectrum.sum())
