"""The test split, on which any probe's scores become estimates and mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Matrix, Truth
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.squares import Squares
from landsat_bench.probes.intervals import Estimate
from landsat_bench.probes.metrics import Metrics


@dataclass(frozen=True)
class HeldOut:
    """`units` has each row's id, location, lon and lat."""

    units: pd.DataFrame
    truth: Truth
    labelling: Labelling

    @cached_property
    def squares(self) -> Squares:
        lon, lat = self.units[["lon", "lat"]].to_numpy(np.float64).T
        locations = pd.factorize(self.units["location"], sort=True)[0]
        return Squares.to_draw(locations, lon, lat, self.labelling.block_km)

    def metrics(self, scores: Matrix) -> Metrics:
        return Metrics(self.truth, scores, self.labelling.task, self.squares.numbers)

    def estimates(
        self, metrics: Metrics, names: Sequence[str], draws: int, seed: int
    ) -> list[Estimate]:
        found = zip(names, metrics.values(names), metrics.resample(names, draws, seed), strict=True)
        return [Estimate(name, float(value), own, self.squares) for name, value, own in found]
