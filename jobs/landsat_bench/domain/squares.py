"""Squares of ground: what a spatial split deals out, and what the bootstrap draws."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from landsat_bench.domain.arrays import Floats, Indices, Integers

METRES_PER_DEGREE = 111_320
# From about one scene down to one pixel. Each square has half the area of the one before.
SIDES_KM = [float(f"{200 / 2 ** (step / 2):.2g}") for step in range(26)]
# Small squares share their errors with their neighbours, and few squares give wide intervals.
ENOUGH = 12
# With fewer of a spatial split's own squares, an interval would span nearly every score.
ENOUGH_OF_A_SPLIT = 3


def grid(lon: Floats, lat: Floats, km: float) -> tuple[Floats, Indices, Integers]:
    """The rows of squares that have a place, and each place's position in those and its column."""
    size = km * 1000 / METRES_PER_DEGREE
    rows, which = np.unique(np.floor(lat / size), return_inverse=True)
    stretch = np.cos(np.radians((rows + 0.5) * size))[which]
    return rows, which, np.floor(lon * stretch / size).astype(np.int64)


@dataclass(frozen=True)
class Squares:
    """Each sample's square, numbered from 0. Without a side, each location stands alone."""

    numbers: Indices
    km: float | None

    @classmethod
    def of_side(cls, lon: Floats, lat: Floats, km: float) -> Self:
        rows, which, column = grid(lon, lat, km)
        return cls(np.unique(column * len(rows) + which, return_inverse=True)[1], km)

    @classmethod
    def to_draw(cls, locations: Any, lon: Floats, lat: Floats, split_km: float | None) -> Self:
        """A spatial split's own squares, or else the largest that are enough.

        All the dates of a location stay together.
        """
        _, firsts, location = np.unique(locations, return_index=True, return_inverse=True)
        if not np.isfinite(lon + lat).all():
            return cls(location, None)
        lon, lat = lon[firsts][location], lat[firsts][location]
        sides = SIDES_KM
        if split_km:
            own = cls.of_side(lon, lat, split_km)
            if own.effective >= ENOUGH_OF_A_SPLIT:
                return own
            sides = [km for km in SIDES_KM if km < split_km] or [split_km]
        enough = min(ENOUGH, cls.of_side(lon, lat, sides[-1]).effective)
        choices = (cls.of_side(lon, lat, km) for km in sides)
        return next(squares for squares in choices if squares.effective >= enough)

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def effective(self) -> float:
        """How many equally full squares would say as much: Kish's effective size."""
        return len(self.numbers) ** 2 / float((np.bincount(self.numbers) ** 2).sum())
