"""A simulated archive of the whole globe, with scenes of real size that take no disk.

Every scene has the same tiles under its own georeferencing, so the pixels mean nothing. It
serves to measure time, bytes and memory on real footprints.
"""

import io
import struct
from datetime import date
from functools import lru_cache

import numpy as np
import shapely
import tifffile

from landsat_bench.demo.landscape import smooth_noise
from landsat_bench.demo.scene_files import (
    GEO_KEYS_TAG,
    QA_CLEAR,
    QA_CLOUD,
    TIEPOINT_TAG,
    TILE,
    Place,
    geotiff,
    stac_item,
)
from landsat_bench.domain.bands import PIXEL_METRES, QA_BAND, SR_BANDS
from landsat_bench.domain.projections import projection
from landsat_bench.domain.scenes import Item

SIDE = 7680
# Centres are this far apart, so neighbouring scenes overlap as real ones do.
SPACING_DEGREES = 1.5
REVISIT_DAYS = 16
DISTINCT_TILES = 37
HEADER_BYTES = 1 << 14


class World:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        # This much noise makes a tile about 100 kB, as in real scenes.
        land = [
            11_000 + 1500 * smooth_noise(random, TILE, 32) + random.normal(0, 260, (TILE, TILE))
            for _ in range(DISTINCT_TILES)
        ]
        qa = [
            np.where(smooth_noise(random, TILE, 16) > 1.5, QA_CLOUD, QA_CLEAR)
            for _ in range(DISTINCT_TILES)
        ]
        self._files = {}
        for number, band in enumerate((*SR_BANDS, QA_BAND)):
            tiles = [
                _compressed(tile + (0 if band == QA_BAND else 300 * number))
                for tile in (qa if band == QA_BAND else land)
            ]
            order = random.integers(DISTINCT_TILES, size=(SIDE // TILE) ** 2)
            self._files[band] = geotiff(_place(0, 0), (tiles[tile] for tile in order))

    def search(self, area: shapely.Geometry, first: date, last: date) -> list[Item]:
        shapely.prepare(area)
        cells = {cell for part in shapely.get_parts(area) for cell in _cells_near(*part.bounds)}
        items = []
        for row, column in sorted(cell for cell in cells if area.intersects(_footprint(*cell))):
            start = first.toordinal() + (7 * column - first.toordinal()) % REVISIT_DAYS
            items += [
                _item(row, column, date.fromordinal(day))
                for day in range(start, last.toordinal() + 1, REVISIT_DAYS)
            ]
        return items

    def file(self, path: str) -> tuple[bytes, bytes] | None:
        """The file's own first bytes, and a file that has all the rest."""
        parts = path.split("/")
        if len(parts) != 3 or (whole := self._files.get(parts[2].removesuffix(".TIF"))) is None:
            return None
        _, row, column, _ = parts[1].split("_")
        return _moved(whole[:HEADER_BYTES], _place(int(row), int(column))), whole


def _compressed(tile: np.typing.NDArray[np.generic]) -> bytes:
    file = geotiff(Place(32631, 0, 0, TILE), tile.astype(np.uint16))
    return file[tifffile.TiffFile(io.BytesIO(file)).pages.first.dataoffsets[0] :]


@lru_cache(4096)
def _moved(header: bytes, place: Place) -> bytes:
    tags, moved = _tag_offsets(header), bytearray(header)
    struct.pack_into("<6d", moved, tags[TIEPOINT_TAG], *place.tiepoint)
    struct.pack_into("<16H", moved, tags[GEO_KEYS_TAG], *place.geo_keys)
    return bytes(moved)


@lru_cache
def _tag_offsets(header: bytes) -> dict[int, int]:
    return {
        tag.code: tag.valueoffset for tag in tifffile.TiffFile(io.BytesIO(header)).pages.first.tags
    }


def _columns(row: int) -> int:
    return max(1, int(360 * np.cos(np.radians(row * SPACING_DEGREES)) / SPACING_DEGREES))


def _cells_near(west: float, south: float, east: float, north: float) -> list[tuple[int, int]]:
    cells = []
    for row in range(
        max(round(south / SPACING_DEGREES) - 1, -54),
        min(round(north / SPACING_DEGREES) + 1, 54) + 1,
    ):
        first, last = (round((lon + 180) / 360 * _columns(row)) for lon in (west, east))
        cells += [(row, column % _columns(row)) for column in range(first - 1, last + 2)]
    return cells


@lru_cache(None)
def _place(row: int, column: int) -> Place:
    lon = column * 360 / _columns(row) - 180
    epsg = 32601 + int((lon + 180) // 6)  # Southern scenes have negative northings, as USGS's do.
    x, y = projection(4326, epsg).transform(lon, row * SPACING_DEGREES)
    half = SIDE * PIXEL_METRES / 2
    return Place(epsg, (x - half) // 30 * 30 + 15, (y + half) // 30 * 30 + 15, SIDE)


@lru_cache(None)
def _footprint(row: int, column: int) -> shapely.Geometry:
    return shapely.geometry.shape(_item(row, column, date(2019, 1, 1))["geometry"])


@lru_cache(50_000)
def _item(row: int, column: int, day: date) -> Item:
    # About three scenes in ten have at most 20% cloud.
    cloud = 100 * np.random.default_rng([row + 90, column, day.toordinal()]).random() ** 1.35
    return stac_item(
        f"SIMULATED_{row}_{column}_{day:%Y%m%d}",
        _place(row, column),
        day,
        round(cloud, 2),
        (*SR_BANDS, QA_BAND),
    )
