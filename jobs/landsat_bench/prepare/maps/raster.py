"""A raster of labels, read in windows.

Each chip is covered with an even lattice of points, at least as fine as its own pixels and the
map's. A code's share of the chip is its share of the points. On the scene's own grid that is exact.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from landsat_bench.domain.arrays import Floats, Indices, Integers
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.class_names import CONTINUOUS, MOST_CLASSES
from landsat_bench.domain.pixels import SLACK_PIXELS
from landsat_bench.errors import InputError
from landsat_bench.prepare.maps.frames import Frames, Plane, bounds_of
from landsat_bench.prepare.maps.raster_file import RasterFile
from landsat_bench.prepare.own.places import NO_CRS, is_defined

FINEST_LATTICE = 256
# Chips whose corners share a square of this many pixels share a read. A server is asked for less.
LOCAL_SQUARE, REMOTE_SQUARE = 1024, 256
# These bound a read's memory.
MOST_POINTS, MOST_CHIPS, MOST_PIXELS = 1 << 18, 1024, 1 << 24

# Parallel arrays: a chip, a code, and the share of that chip's points that have that code.
Counted = tuple[Indices, NDArray[Any], Floats]


class RasterMap:
    def __init__(self, file: RasterFile) -> None:
        self._file = file
        with file.open() as raster:
            bands = [kind for kind in raster.colorinterp if kind != ColorInterp.alpha]
            crs = raster.crs and CRS.from_wkt(raster.crs.to_wkt(version="WKT2_2019"))
            self._shape, self._to_pixels = raster.shape, ~raster.transform
            # In the pixels' own precision, which a float's nodata tag may not have.
            self._nodata = (
                float(np.float32(raster.nodata))
                if raster.nodata and raster.dtypes[0] == "float32"
                else raster.nodata
            )
            size = min(raster.res)
            self._has_mask = MaskFlags.per_dataset in raster.mask_flag_enums[0]
            is_placed = not raster.transform.is_identity
            edges = ([0, raster.width, raster.width, 0], [0, 0, raster.height, raster.height])
            x, y = raster.transform @ tuple(map(np.array, edges))
        if len(bands) != 1:
            raise InputError(
                f"{file.name} has {len(bands)} bands, and a map of labels has one, of codes. Save"
                " that band alone."
            )
        if not (is_placed and is_defined(crs or None)):
            raise InputError(f"{file.name} {NO_CRS}.")
        self._bounds = (x.min(), y.min(), x.max(), y.max())
        self.plane = Plane(crs, self._bounds)
        self.declares_gaps = self._nodata is not None or self._has_mask
        self._points_a_pixel = np.ceil(PIXEL_METRES / (size * self.plane.metres) - 0.1).clip(1)

    def may_touch(self, boxes: Floats) -> NDArray[np.bool_]:
        is_before = (boxes[:, :2] <= self._bounds[2:]).all(axis=1)
        return np.asarray(is_before & (boxes[:, 2:] >= self._bounds[:2]).all(axis=1))

    def cover(self, frames: Frames) -> pd.DataFrame:
        corners = self.plane.corners(frames)
        columns, rows = self._to_pixels @ (corners[..., 0], corners[..., 1])
        # With the tile reader's slack, so that both settle a tie between two pixels the same way.
        pixels = np.stack([rows, columns], axis=-1) + SLACK_PIXELS
        lattices = (
            (np.round(frames.sizes) * self._points_a_pixel).clip(1, FINEST_LATTICE).astype(int)
        )
        counted = self._file.in_threads(
            lambda raster, chips: self._count(raster, chips, pixels[chips], lattices[chips]),
            self._groups(pixels, lattices),
        )
        chips, values, shares = map(np.concatenate, zip(_NOTHING, *counted, strict=True))
        is_mapped = (values != self._nodata) & ~np.isnan(values)
        chips, shares = chips[is_mapped], shares[is_mapped]
        which, codes = pd.factorize(values[is_mapped], sort=True)
        names = [np.format_float_positional(code, trim="-") for code in codes]
        return pd.DataFrame(
            {"chip": chips, "code": pd.Categorical.from_codes(which, names), "share": shares}
        )

    def _groups(self, pixels: Floats, lattices: Integers) -> Iterator[Indices]:
        """The chips that touch the map, row by row, so that GDAL decodes each block once."""
        boxes = bounds_of(pixels)
        chips = np.flatnonzero(((boxes[:, :2] < self._shape) & (boxes[:, 2:] > 0)).all(axis=1))
        squares = boxes[chips, :2] // (REMOTE_SQUARE if self._file.is_remote else LOCAL_SQUARE)
        order = np.lexsort((pixels[chips, 0, 0], squares[:, 1], squares[:, 0]))
        starts = np.flatnonzero(np.diff(squares[order], axis=0).any(axis=1)) + 1
        for group in np.split(chips[order], starts) if len(chips) else ():
            most = min(MOST_POINTS // lattices[group].max(axis=0).prod(), MOST_CHIPS)
            yield from (group[first : first + most] for first in range(0, len(group), most))

    def _count(self, raster: Any, chips: Indices, corners: Floats, lattices: Integers) -> Counted:
        low, high = np.floor(corners.min(axis=(0, 1))), np.floor(corners.max(axis=(0, 1))) + 1
        first, stop = low.clip(0), np.minimum(high, self._shape)
        height, width = (stop - first).astype(int).tolist()
        window = Window(int(first[1]), int(first[0]), width, height)
        hangs_over = (low < first).any() or (high > stop).any()
        whole = raster.read(1, window=window) if height * width <= MOST_PIXELS else None
        if whole is not None and not (hangs_over or self._has_mask or (whole != whole[0, 0]).any()):
            # Much of a large map is sea or nodata, which needs no lattice.
            return chips, np.full(len(chips), float(whole[0, 0])), np.ones(len(chips))

        rows, columns, counts = _lattice(corners - first, lattices)
        if hangs_over:
            counts = counts & (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        flat = rows.astype(np.intp) * width + columns.astype(np.intp)
        if self._has_mask:
            counts = counts & (_take(raster.read_masks, window, flat) > 0)
        values = (
            _take(raster.read, window, flat) if whole is None else whole.take(flat, mode="clip")
        )
        which, codes = self._number(values)
        bins = which + (np.arange(len(chips)) * len(codes))[:, None, None]
        totals = np.bincount(
            bins.ravel() if counts.all() else bins[np.broadcast_to(counts, bins.shape)],
            minlength=len(chips) * len(codes),
        )
        chip, code = np.divmod(found := np.flatnonzero(totals), len(codes))
        return (
            chips[chip],
            codes[code].astype(np.float64),
            totals[found] / lattices.prod(axis=1)[chip],
        )

    def _number(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each value's position among the codes, and those codes."""
        if values.dtype == np.uint8:
            return values, _BYTES
        which, codes = pd.factorize(values.ravel(), use_na_sentinel=False)
        if len(codes) > MOST_CLASSES:
            raise InputError(f"{self._file.name} has over {MOST_CLASSES:,} values. {CONTINUOUS}")
        return which.reshape(values.shape), codes


_BYTES = np.arange(256)
_NOTHING: Counted = (np.zeros(0, np.intp), np.zeros(0), np.zeros(0))


def _take(read: Callable[..., Any], window: Any, flat: Indices) -> NDArray[Any]:
    """The pixels at these positions in a window, which is read in parts if it is huge.

    A thinned read would be quicker, but GDAL takes it from overviews, which may hold means of codes.
    """
    if window.height * window.width <= MOST_PIXELS or window.height == 1:
        return np.asarray(read(1, window=window).take(flat, mode="clip"))
    left, top, width, height = window.flatten()
    half = height // 2
    upper = _take(read, Window(left, top, width, half), flat)
    lower = _take(read, Window(left, top + half, width, height - half), flat - half * width)
    return np.where(flat < half * width, upper, lower)


def _lattice(corners: Floats, lattices: Integers) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The row and column of each point, as chips x down x across, and which points count.

    Footprints differ in size, so the points past a chip's own lattice do not count.
    """
    down, across = ((np.arange(counts.max()) + 0.5) / counts[:, None] for counts in lattices.T)
    top_left, top_right, bottom_right, bottom_left = corners.transpose(1, 2, 0)[..., None]
    left = top_left + down * (bottom_left - top_left)
    right = top_right + down * (bottom_right - top_right)
    rows, columns = left[..., None] + across[:, None] * (right - left)[..., None]
    if (lattices == lattices[0]).all():
        return rows, columns, np.ones((1, 1, 1), bool)
    return rows, columns, (down < 1)[:, :, None] & (across < 1)[:, None]
