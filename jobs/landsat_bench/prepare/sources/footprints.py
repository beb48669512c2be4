"""The footprints of a source's images."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import shapely

from landsat_bench.prepare.draft import to_lon_lat
from landsat_bench.prepare.sources.archive import Source
from landsat_bench.storage import files

BOX_COLUMNS = ["crs", "west", "south", "east", "north"]


def raster_box(content: bytes) -> tuple[Any, ...]:
    """A GeoTIFF's CRS and bounds."""
    from rasterio.io import MemoryFile

    with MemoryFile(content) as file, file.open(driver="GTiff") as raster:
        if raster.crs is None:
            raise ValueError("an image has no CRS")
        return (raster.crs.to_wkt(), *raster.bounds)


def from_boxes(rows: Iterable[tuple[Any, ...]], columns: list[str]) -> pd.DataFrame:
    """Rows end in BOX_COLUMNS, which become `geometry`, `lon` and `lat`."""
    frame = pd.DataFrame(rows, columns=[*columns, *BOX_COLUMNS])
    parts = []
    for crs, part in frame.groupby("crs"):
        geometry, lon, lat = to_lon_lat(shapely.box(*part[BOX_COLUMNS[1:]].to_numpy(float).T), crs)
        parts.append(part[columns].assign(geometry=geometry, lon=lon, lat=lat))
    return pd.concat(parts)


def authors_table(source: Source, columns: list[str]) -> pd.DataFrame:
    """One of the authors' GeoParquet files, whose footprints are in degrees."""
    with files.local_copy(source.location) as path:
        frame = pd.read_parquet(path, columns=[*columns, "geometry"]).reset_index(drop=True)
    frame["geometry"], frame["lon"], frame["lat"] = to_lon_lat(
        shapely.from_wkb(np.asarray(frame["geometry"])), 4326
    )
    return frame
