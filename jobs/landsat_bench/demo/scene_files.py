"""Simulated scenes in USGS's file layout, and their STAC items in the Planetary Computer's shape."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import ASSET_KEYS, PIXEL_METRES
from landsat_bench.domain.projections import projection
from landsat_bench.domain.scenes import SIMULATED, Item

TILE = 256
TIEPOINT_TAG, GEO_KEYS_TAG = 33922, 34735
QA_CLEAR, QA_CLOUD, QA_FILL = 21824, 22280, 1


@dataclass(frozen=True)
class Place:
    """A square grid of 30 m pixels, by its outer corner."""

    epsg: int
    west: float
    north: float
    side: int

    def lon_lat(self, column: Any, row: Any) -> tuple[Any, Any]:
        column, row = np.broadcast_arrays(column, row)
        x, y = (
            self.west + column * PIXEL_METRES,
            self.north - row * PIXEL_METRES,
        )
        lon, lat = projection(self.epsg, 4326).transform(x, y)
        return lon, lat

    @property
    def tiepoint(self) -> tuple[float, ...]:
        """USGS ties the first pixel's centre."""
        return (0, 0, 0, self.west + PIXEL_METRES / 2, self.north - PIXEL_METRES / 2, 0)

    @property
    def geo_keys(self) -> tuple[int, ...]:
        return (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 2, 3072, 0, 1, self.epsg)


def geotiff(place: Place, band: Pixels | Iterator[bytes]) -> bytes:
    """One band, from its pixels or from tiles that are already compressed."""
    tags = [
        (33550, "d", 3, (PIXEL_METRES, PIXEL_METRES, 0)),
        (TIEPOINT_TAG, "d", 6, place.tiepoint),
        (GEO_KEYS_TAG, "H", 16, place.geo_keys),
    ]
    file = io.BytesIO()
    options: dict[str, Any] = {
        "tile": (TILE, TILE),
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "predictor": True,
        "extratags": tags,
    }
    tifffile.imwrite(
        file, band, shape=(place.side, place.side), dtype=np.uint16, metadata=None, **options
    )
    return file.getvalue()


@cache
def _ring(place: Place) -> tuple[tuple[float, float], ...]:
    lon, lat = place.lon_lat([0, 0, place.side, place.side, 0], [0, place.side, place.side, 0, 0])
    return tuple(zip(np.unwrap(lon, period=360).tolist(), np.asarray(lat).tolist(), strict=True))


def stac_item(
    name: str,
    place: Place,
    day: date,
    cloud: float | None,
    bands: Iterable[str],
    *,
    platform: str = "landsat-8",
) -> Item:
    ring = _ring(place)
    lon, lat = zip(*ring, strict=True)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": "landsat-c2-l2",
        "geometry": {"type": "Polygon", "coordinates": [list(map(list, ring))]},
        "bbox": [min(lon), min(lat), max(lon), max(lat)],
        "properties": {
            "datetime": f"{day}T10:30:00Z",
            "platform": platform,
            "eo:cloud_cover": cloud,
            "proj:epsg": place.epsg,
            SIMULATED: True,
        },
        "links": [],
        "assets": {
            ASSET_KEYS[band]: {
                "href": f"scenes/{name}/{band}.TIF",
                "type": "image/tiff; application=geotiff",
            }
            for band in bands
        },
    }


def mtl(name: str, platform: str, day: date, cloud: float) -> str:
    """The keys of an MTL file that a folder of downloads is read by."""
    keys = {
        "LANDSAT_PRODUCT_ID": f'"{name}"',
        "PROCESSING_LEVEL": '"L2SP"',
        "COLLECTION_NUMBER": "02",
        "SPACECRAFT_ID": f'"LANDSAT_{platform[-1]}"',
        "DATE_ACQUIRED": day,
        "SCENE_CENTER_TIME": '"10:30:00.0000000Z"',
        "CLOUD_COVER": cloud,
    }
    return "".join(f"{key} = {value}\n" for key, value in keys.items())


def write_scene(
    folder: Path,
    name: str,
    place: Place,
    day: date,
    cloud: float | None,
    bands: Mapping[str, Pixels],
    *,
    platform: str = "landsat-8",
) -> Item:
    (folder / "scenes" / name).mkdir(parents=True, exist_ok=True)
    for band, pixels in bands.items():
        (folder / "scenes" / name / f"{band}.TIF").write_bytes(geotiff(place, pixels))
    return stac_item(name, place, day, cloud, bands, platform=platform)
