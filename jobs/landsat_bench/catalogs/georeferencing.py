"""Where a GeoTIFF's pixels are, and what it declares of their numbers, as GDAL reads it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import hypot
from typing import Any, NamedTuple

import rasterio
from rasterio.errors import NotGeoreferencedWarning

from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.storage.bundles import gdal_name


@dataclass(frozen=True)
class Grid:
    # An EPSG code, or else WKT. None if the file does not say.
    crs: int | str | None
    # From a column and a row to x and y, in rasterio's order. None if the file is not placed.
    transform: tuple[float, ...] | None
    height: int
    width: int

    @property
    def affine(self) -> Any:
        return rasterio.Affine(*self.transform or ())


class Declared(NamedTuple):
    grid: Grid
    # A pixel's sides in metres, going by the CRS's unit.
    pixel_metres: tuple[float, ...]
    # The gain and the offset, and the value of fill.
    scale: tuple[float, float]
    nodata: float


@contextmanager
def open_image(path: str) -> Iterator[Any]:
    """A local GeoTIFF, also one in a bundle."""
    # Without a listing, GDAL asks for each sidecar by name. A folder of downloads is long.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(gdal_name(path), driver="GTiff")
        with raster:
            yield raster


def declared_by(raster: Any) -> Declared:
    crs, unit = _identify(raster.crs.to_wkt()) if raster.crs else (None, 1.0)
    affine = raster.transform
    transform = None if affine.is_identity or affine.is_degenerate else tuple(affine)[:6]
    sides = (hypot(affine.a, affine.d) * unit, hypot(affine.b, affine.e) * unit)
    # Files that came through netCDF keep its names.
    tags = raster.tags() | raster.tags(1)
    gain = float(tags.get("scale_factor", 1)) if raster.scales[0] == 1 else raster.scales[0]
    offset = raster.offsets[0] or float(tags.get("add_offset", 0))
    return Declared(Grid(crs, transform, *raster.shape), sides, (gain, offset), raster.nodata or 0)


@lru_cache(1024)
def _identify(wkt: str) -> tuple[int | str | None, float]:
    """A CRS as `Grid` holds it, and its unit in metres."""
    crs = rasterio.CRS.from_wkt(wkt)
    if not (crs.is_projected or crs.is_geographic):
        return None, 1
    unit = crs.linear_units_factor[1] if crs.is_projected else METRES_PER_DEGREE
    # A code that only nearly fits may have another datum.
    return crs.to_epsg(confidence_threshold=100) or wkt, unit
