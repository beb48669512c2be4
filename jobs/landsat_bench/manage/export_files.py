"""An export's files: their names, and GeoTIFFs."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import pandas as pd

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import gain_and_offset
from landsat_bench.formats.csv_text import is_formula
from landsat_bench.storage.keys import make_key

LONGEST_NAME = 200
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def file_names(ids: list[str]) -> list[str]:
    return [f"{stem}.tif" for stem in file_stems(ids)]


def file_stems(ids: list[str]) -> list[str]:
    """The ids, changed only as far as needed to stay one file inside the folder on any system."""
    stems = [_stem(sample_id) for sample_id in ids]
    spellings = Counter(stem.casefold() for stem in stems)
    names = []
    for sample_id, stem in zip(ids, stems, strict=True):
        if (
            spellings[stem.casefold()] > 1
            or len(stem.encode()) > LONGEST_NAME
            or WINDOWS_DEVICE.match(stem)
        ):
            stem = f"{quote(stem, safe='%').replace('.', '_')[:LONGEST_NAME]}~{make_key(sample_id)}"
        names.append(stem)
    return names


def _stem(sample_id: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return f"%{ord(match[0]):02X}"

    stem = re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%~]', escaped, sample_id)
    # samples.csv would put a quote before such a name, which would then name no file.
    return re.sub("^.", escaped, stem) if is_formula(f"{stem}.tif") else stem


def place_of(chip: Mapping[str, Any]) -> dict[str, Any]:
    """A chip's CRS and transform as rasterio takes them. Published chips have none."""
    from rasterio import Affine

    crs = chip["crs"] if pd.isna(chip["epsg"]) else int(chip["epsg"])
    return {} if pd.isna(crs) else {"crs": _crs(crs), "transform": Affine(*chip["transform"])}


@cache
def _crs(code_or_wkt: int | str) -> Any:
    from rasterio import CRS

    return CRS.from_user_input(code_or_wkt)


def geotiff(
    pixels: Pixels,
    bands: tuple[str, ...],
    options: Mapping[str, Any],
    tags: Mapping[str, Any] | None = None,
) -> bytes:
    """Made in memory, so that GDAL never interprets a user's text as a path."""
    from rasterio import MemoryFile

    count, height, width = pixels.shape
    shape = {"count": count, "height": height, "width": width, "dtype": "uint16", "nodata": 0}
    with MemoryFile() as file:
        with warnings.catch_warnings(action="ignore"):  # Published chips have no place.
            raster = file.open(driver="GTiff", **shape | dict(options))
        with raster:
            raster.write(pixels)
            if bands:
                raster.descriptions = bands
                raster.scales, raster.offsets = zip(*map(gain_and_offset, bands), strict=True)
            raster.update_tags(**tags or {})
        return bytes(file.read())
