"""Where chips lie on a scene's grid."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from landsat_bench.catalogs.georeferencing import Grid
from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.pixels import SLACK_PIXELS
from landsat_bench.domain.projections import projection

# Columns: top, left, height, width.
Windows = NDArray[np.int64]
EDGE_DEGREES = 0.02
FAR_AWAY = 1e7


class Piece(NamedTuple):
    """The part of one tile that belongs in one chip."""

    chip: int
    in_chip: tuple[slice, slice]
    in_tile: tuple[slice, slice]


def centred(grid: Grid, lon: Floats, lat: Floats, side: int) -> Windows:
    corner = np.floor(_to_pixels(grid, lon, lat) - side / 2 + 0.5 + SLACK_PIXELS)
    return np.asarray(np.c_[corner, np.full_like(corner, side)], np.int64)


def bounding(grid: Grid, footprints: NDArray[Any]) -> Windows:
    # An edge that is straight in degrees is curved on the grid.
    points, owners = shapely.get_coordinates(
        shapely.segmentize(footprints, EDGE_DEGREES), return_index=True
    )
    pixels = _to_pixels(grid, *points.T)
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    corner = np.floor(np.minimum.reduceat(pixels, firsts) + SLACK_PIXELS)
    far_corner = np.ceil(np.maximum.reduceat(pixels, firsts) - SLACK_PIXELS)
    return np.asarray(np.c_[corner, np.maximum(far_corner - corner, 1)], np.int64)


def share_inside(grid: Grid, windows: Windows) -> Floats:
    corner, size, shape = windows[:, :2], windows[:, 2:], (grid.height, grid.width)
    inside = np.clip(corner + size, 0, shape) - np.clip(corner, 0, shape)
    return np.asarray(inside.prod(axis=1) / size.prod(axis=1))


def pieces_by_tile(
    grid: Grid, tile_shape: tuple[int, int], windows: Windows
) -> dict[int, list[Piece]]:
    tiles_across = -(-grid.width // tile_shape[1])
    pieces = defaultdict(list)
    for chip, (top, left, height, width) in enumerate(windows.tolist()):
        for row, chip_rows, tile_rows in _spans(top, height, tile_shape[0], grid.height):
            for column, chip_columns, tile_columns in _spans(
                left, width, tile_shape[1], grid.width
            ):
                pieces[row * tiles_across + column].append(
                    Piece(chip, (chip_rows, chip_columns), (tile_rows, tile_columns))
                )
    return pieces


def _spans(start: int, size: int, tile: int, limit: int) -> list[tuple[int, slice, slice]]:
    spans = []
    first, stop = max(start, 0), min(start + size, limit)
    while first < stop:
        number, offset = divmod(first, tile)
        length = min(stop - first, tile - offset)
        spans.append(
            (number, slice(first - start, first - start + length), slice(offset, offset + length))
        )
        first += length
    return spans


def _to_pixels(grid: Grid, lon: Floats, lat: Floats) -> Floats:
    x, y = projection(4326, grid.crs).transform(lon, lat)
    with np.errstate(invalid="ignore"):
        columns, rows = ~grid.affine @ (np.asarray(x), np.asarray(y))
    pixels = np.c_[rows, columns]
    # A wrong footprint can offer a scene whose projection does not reach the place.
    return np.asarray(np.nan_to_num(pixels, nan=FAR_AWAY, posinf=FAR_AWAY, neginf=FAR_AWAY))
