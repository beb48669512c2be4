"""Blocks: the samples of one grid cell and one month, which are keyed and stored together."""

import hashlib
from collections.abc import Callable, Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Days, Floats, Indices
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.editions import target_dates
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.formats.chips import LARGE_CHIP
from landsat_bench.formats.plan import TARGET_COLUMNS, Block
from landsat_bench.prepare.draft import METRES_PER_DEGREE, footprint_pixels
from landsat_bench.storage.keys import make_key

# What a catalogue adds to a block's key, given its places and its widest window.
CatalogKey = Callable[[Floats, Floats, np.datetime64, np.datetime64], object]

BLOCK_BYTES = 256 << 20
PROVENANCE_BYTES = 2000
# A small chip's features can outweigh it, and a block of them must fit in memory too.
LEAST_WEIGHT = 16 << 10
# The quadtree's root is 512 degrees wide. Large chips are sparse, so their cells are wider.
DEPTH, SMALL_LEVEL, LARGE_LEVEL = 22, 8, 5
TILE_SIDE, TILE_BYTES = 256, 100_000


def divide(
    samples: pa.Table, rules: Rules, as_of: date, catalog_key: CatalogKey
) -> tuple[list[Block], pa.Table]:
    """The blocks, neighbours first, and their samples in the same order. `samples` is sorted by id."""
    lon, lat = samples["lon"].to_numpy(), samples["lat"].to_numpy()
    start, end = target_dates(
        rules.edition, as_of, samples["start"].to_numpy(), samples["end"].to_numpy()
    )
    if rules.chip_size:
        height = width = np.full(len(samples), float(rules.chip_size))
        footprints = None
    else:
        footprints = samples["geometry"].to_numpy()
        height, width = footprint_pixels(shapely.from_wkb(footprints))
    large = np.maximum(height, width) > LARGE_CHIP
    pixel_bytes = height * width * 2 * len(rules.bands) + PROVENANCE_BYTES
    first_day, last_day = rules.window(start, end, LAST_STEP)

    groups = list(_groups(lon, lat, end, large, np.maximum(pixel_bytes, LEAST_WEIGHT)))
    order = np.concatenate(groups)
    ids = samples["id"].to_numpy()
    blocks = []
    for rows in groups:
        content = hashlib.sha256("\0".join(ids[rows]).encode())
        for values in (lon, lat, start, end):
            content.update(values[rows].tobytes())
        if footprints is not None:
            content.update(b"".join(footprints[rows]))
        catalog = catalog_key(lon[rows], lat[rows], first_day[rows].min(), last_day[rows].max())
        tiles = _tiles(lon[rows], lat[rows], height[rows], width[rows])
        blocks.append(
            Block(
                key=make_key(content.hexdigest(), rules, catalog),
                samples=len(rows),
                large=bool(large[rows[0]]),
                pixel_bytes=int(pixel_bytes[rows].sum()),
                fetch_bytes=int(tiles * TILE_BYTES * len(rules.bands)),
            )
        )
    columns = {name: samples[name] for name in TARGET_COLUMNS} | {"start": start, "end": end}
    return blocks, pa.table(columns).take(order)


def _groups(
    lon: Floats, lat: Floats, end: Days, large: NDArray[np.bool_], weight: Floats
) -> Iterator[Indices]:
    code = _z_order(lon, lat)
    month = end.astype("datetime64[M]").astype(np.int64)

    def split(rows: Indices, level: int) -> Iterator[Indices]:
        if weight[rows].sum() <= BLOCK_BYTES or len(rows) == 1:
            yield np.sort(rows)
        elif level == DEPTH:  # Many samples of one spot.
            yield from (part for half in np.array_split(rows, 2) for part in split(half, level))
        else:
            for quarter in _runs(rows, code[rows] >> 2 * (DEPTH - level - 1)):
                yield from split(quarter, level + 1)

    level = np.where(large, LARGE_LEVEL, SMALL_LEVEL)
    cell = code >> 2 * (DEPTH - level)
    # Small chips of one month share tiles. Large chips of one cell share searches.
    major, minor = np.where(large, cell, month), np.where(large, month, cell)
    order = np.lexsort((code, minor, major, large))
    for rows in _runs(order, large[order], major[order], minor[order]):
        yield from split(rows, int(level[rows[0]]))


def _runs(rows: Indices, *keys: NDArray[np.generic]) -> list[Indices]:
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.split(rows, np.flatnonzero(changes) + 1)


def _z_order(lon: Floats, lat: Floats) -> NDArray[np.int64]:
    x, y = (np.floor((degrees + 256) * (2**DEPTH / 512)).astype(np.int64) for degrees in (lon, lat))
    code = np.zeros(len(lon), np.int64)
    for bit in range(DEPTH):
        code |= ((x >> bit & 1) | (y >> bit & 1) << 1) << 2 * bit
    return code


def _tiles(lon: Floats, lat: Floats, height: Floats, width: Floats) -> float:
    """About how many tiles of one band the chips touch."""
    if max(height.max(), width.max()) > TILE_SIDE:
        return float(((height / TILE_SIDE + 1) * (width / TILE_SIDE + 1)).sum())
    per_degree = METRES_PER_DEGREE / PIXEL_METRES
    x, y = (lon - lon.min()) * per_degree * np.cos(np.radians(lat)), lat * per_degree
    corners = [
        (x + dx * width) // TILE_SIDE * 1e6 + (y + dy * height) // TILE_SIDE
        for dx in (-0.5, 0.5)
        for dy in (-0.5, 0.5)
    ]
    return len(np.unique(corners))
