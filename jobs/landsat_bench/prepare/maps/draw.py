"""Drawing chips from a map: the first labelled cells of a fixed lattice, in a seeded order.

Each UTM zone has one lattice, whose cells lie on the pixels of USGS's scenes. Squares of cells that
miss the map or the imagery are ruled out from large to small, so a sparse map costs little.
"""

from collections.abc import Sequence
from math import ceil, log2

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats, Integers
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.prepare.maps.frames import (
    FALSE_EASTING,
    OWN_ZONE_METRES,
    Frames,
    bounds_of,
    to_degrees,
    zone_of,
)
from landsat_bench.prepare.maps.labeller import Labeller
from landsat_bench.storage.keys import short_hash

# Rows of a zone, a row and a column. At level n, each stands for a square of 2**n cells a side.
Cells = Integers

# A pixel's edge in USGS's scenes.
ORIGIN = 15
SOUTHMOST, NORTHMOST = -9_200_000, 9_300_000
LARGEST_SQUARE_METRES, MOST_SQUARES = 400_000, 20_000
# A scene from the next zone is turned by up to six degrees, and chips must not overlap on it either.
SPACING = 1.01
# More chips than this come in groups of neighbours, which share the map's and the scenes' tiles.
MOST_SITES = 10_000
FEWEST_AT_ONCE, MOST_AT_ONCE = 4096, 200_000
# The search for rare classes ends after this many cells, or this many for each chip that is wanted.
CELLS_TRIED, CELLS_TRIED_A_CHIP = 1_000_000, 20


def draw(
    labeller: Labeller, side: int, limit: int, seed: int, imagery: Sequence[shapely.Geometry] | None
) -> tuple[pd.DataFrame, bool]:
    """The `lon`, `lat` and `labels` of at most `limit` chips, each within one area of `imagery`.

    Also whether the search ended early, with ground that it had not tried.
    """
    lattice = _Lattice(labeller, side, imagery)
    group_level = max(ceil(log2(limit / MOST_SITES) / 2), 0)
    squares, level = lattice.squares(group_level)
    groups = len(squares) << 2 * (level - group_level)
    bits = max(groups - 1, 1).bit_length()
    most_groups = max(CELLS_TRIED, CELLS_TRIED_A_CHIP * limit) >> 2 * group_level
    # Some turns fall past the last group, and count for nothing.
    last = min(1 << bits, (most_groups << bits) // max(groups, 1))

    parts, found, turn = [], 0, 0
    while found < limit and turn < last:
        # The outcome is the same however many are tried at once.
        likely = 1.1 * (limit - found) * turn / max(found, 1) if turn else 0
        count = (
            int(np.clip(likely, FEWEST_AT_ONCE >> 2 * group_level, MOST_AT_ONCE >> 2 * group_level))
            + 1
        )
        order = _shuffled(np.arange(turn, min(turn + count, last)), bits, seed)
        square, place = np.divmod(order[order < groups], 1 << 2 * (level - group_level))
        chosen = _inside(squares[square], level - group_level, place)
        parts.append(lattice.labelled(_all_inside(chosen, group_level)))
        found, turn = found + len(parts[-1]), turn + count
    return pd.concat(parts, ignore_index=True).head(limit), found < limit and last < 1 << bits


class _Lattice:
    def __init__(
        self, labeller: Labeller, side: int, imagery: Sequence[shapely.Geometry] | None
    ) -> None:
        self._labeller, self._plane = labeller, labeller.map.plane
        self._side, self._pitch = side * PIXEL_METRES, ceil(side * SPACING) * PIXEL_METRES
        # A footprint may run past 180 degrees, on either side.
        self._imagery = (
            None
            if imagery is None
            else shapely.STRtree(
                [
                    shapely.affinity.translate(area, turn)
                    for area in imagery
                    for turn in (-360, 0, 360)
                ]
            )
        )

    def squares(self, lowest: int) -> tuple[Cells, int]:
        """The squares that may hold a chip, and their level."""
        level = max(int(log2(LARGEST_SQUARE_METRES / self._pitch)), lowest)
        metres = self._pitch << level
        west, east = FALSE_EASTING - OWN_ZONE_METRES, FALSE_EASTING + OWN_ZONE_METRES
        axes = (
            [self._plane.zone] if self._plane.zone else range(1, 61),
            range(SOUTHMOST // metres, NORTHMOST // metres + 1),
            range(west // metres, east // metres + 1),
        )
        squares = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        while True:
            squares = squares[self._may_hold(squares, level)]
            if level == lowest or len(squares) > MOST_SQUARES:
                return squares, level
            squares, level = _all_inside(squares, 1), level - 1

    def labelled(self, cells: Cells) -> pd.DataFrame:
        boxes = self._boxes(cells, 0, self._side)
        frames = Frames.from_boxes(cells[:, 0], boxes)
        is_fit = np.ones(len(cells), bool)
        if not self._plane.zone:  # The next zone's lattice starts at its edge.
            is_fit &= (zone_of(frames.corners[..., 0]) == cells[:, :1]).all(axis=1)
        if self._imagery is not None:
            is_fit &= self._meets_imagery(shapely.polygons(frames.corners), "within")
        rows = np.flatnonzero(is_fit)
        labels, mapped = self._labeller.label(frames[rows])
        # On ground that is mostly unmapped, a class that is not named may well be there.
        is_labelled = (labels != "") & (mapped > 0.499)
        rows = rows[is_labelled]
        lon, lat = to_degrees(cells[rows, 0], *(boxes[rows, :2] + self._side / 2).T)
        return pd.DataFrame({"lon": lon, "lat": lat, "labels": labels[is_labelled]})

    def _boxes(self, cells: Cells, level: int, metres: float) -> Floats:
        corner = ORIGIN + cells[:, :0:-1] * float(self._pitch << level)
        return np.asarray(np.c_[corner, corner + metres])

    def _may_hold(self, squares: Cells, level: int) -> NDArray[np.bool_]:
        frames = Frames.from_boxes(squares[:, 0], self._boxes(squares, level, self._pitch << level))
        degrees = _widened(bounds_of(frames.corners))
        may_hold = self._labeller.map.may_touch(_widened(bounds_of(self._plane.corners(frames))))
        if not self._plane.zone:
            from_meridian = (degrees[:, ::2].mean(axis=1) - 6 * squares[:, 0] + 3) % 360 - 180
            may_hold &= np.abs(from_meridian) <= 3 + (degrees[:, 2] - degrees[:, 0]) / 2
        if self._imagery is not None:
            may_hold &= self._meets_imagery(shapely.box(*degrees.T), "intersects")
        return may_hold

    def _meets_imagery(self, shapes: NDArray[np.object_], how: str) -> NDArray[np.bool_]:
        assert self._imagery is not None
        return np.isin(np.arange(len(shapes)), self._imagery.query(shapes, how)[0])


def _widened(boxes: Floats) -> Floats:
    """Room for edges that bend between their corners."""
    margin = (boxes[:, 2:] - boxes[:, :2]) / 8
    return np.asarray(boxes + np.c_[-margin, margin])


def _inside(squares: Cells, levels: int, place: Integers) -> Cells:
    """One smaller square of each, this many levels down."""
    within = np.transpose(np.divmod(place, 1 << levels))
    return np.asarray(np.c_[squares[:, 0], (squares[:, 1:] << levels) + within])


def _all_inside(squares: Cells, levels: int) -> Cells:
    count = 1 << 2 * levels
    return _inside(squares.repeat(count, axis=0), levels, np.tile(np.arange(count), len(squares)))


def _shuffled(turns: Integers, bits: int, seed: int) -> Integers:
    """Part of a seeded permutation of range(2**bits), which is far too long to hold.

    Adding, multiplying by an odd number and folding the high bits down are each one to one.
    """
    numbers, mask = turns.astype(np.uint64), np.uint64((1 << bits) - 1)
    for step in range(4):
        odd, offset = (
            np.uint64(short_hash(f"{name} {step}".encode(), seed)) for name in ("times", "plus")
        )
        numbers = (numbers * (odd | np.uint64(1)) + offset) & mask
        numbers ^= numbers >> np.uint64((bits + 1) // 2)
    return numbers.astype(np.int64)
