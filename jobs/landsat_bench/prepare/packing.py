"""Packing: which chips are acquired and stored together. It is in no chip's key."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Days, Floats, Hashes, Indices
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.pixels import LARGE_CHIP
from landsat_bench.domain.rules import Rules
from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.formats.packs import Pack
from landsat_bench.prepare.draft import footprint_pixels
from landsat_bench.storage.keys import make_key

PACK_BYTES = 256 << 20
# Cells are joined into one pack up to these, so that scattered samples make few objects.
JOINED_BYTES, JOINED_FETCH_BYTES = 64 << 20, 1 << 30
PROVENANCE_BYTES = 2000
# A small chip's features can outweigh it, and a pack of them must fit in memory too.
LEAST_WEIGHT = 16 << 10
# The quadtree's root is 512 degrees wide. Large chips are sparse, so their cells are wider.
DEPTH, SMALL_LEVEL, LARGE_LEVEL = 22, 8, 5
TILE_SIDE, TILE_BYTES = 256, 100_000
# So few chips seldom share a tile, and counting theirs would cost more than it tells.
FEW_CHIPS = 4


def divide(
    targets: pa.Table, keys: Hashes, rules: Rules, generation: int, *, recheck: bool
) -> tuple[list[Pack], Indices]:
    """The packs for a table that is sorted by id, and its rows in the order of those packs."""
    lon, lat = targets["lon"].to_numpy(), targets["lat"].to_numpy()
    if rules.chip_size:
        height = width = np.full(len(targets), float(rules.chip_size))
    else:
        height, width = footprint_pixels(shapely.from_wkb(targets["geometry"].to_numpy()))
    large = np.maximum(height, width) > LARGE_CHIP
    pixel_bytes = height * width * 2 * len(rules.bands) + PROVENANCE_BYTES
    weight = np.maximum(pixel_bytes, LEAST_WEIGHT)
    own_tiles = (height / TILE_SIDE + 1) * (width / TILE_SIDE + 1)
    shares_tiles = np.maximum(height, width) <= TILE_SIDE

    def fetch_bytes(rows: Indices) -> int:
        if len(rows) > FEW_CHIPS and shares_tiles[rows].all():
            tiles = _tiles(lon[rows], lat[rows], height[rows], width[rows])
        else:
            tiles = own_tiles[rows].sum()
        return int(tiles * TILE_BYTES * len(rules.bands))

    cells = _cells(lon, lat, targets["end"].to_numpy(), large, weight)
    packs, order = [], []
    for rows, fetched in _joined(cells, large, weight, fetch_bytes):
        order.append(rows)
        packs.append(
            Pack(
                key=make_key(generation, keys[rows].tobytes()),
                samples=len(rows),
                large=bool(large[rows[0]]),
                recheck=recheck,
                pixel_bytes=int(pixel_bytes[rows].sum()),
                fetch_bytes=fetched,
            )
        )
    return packs, np.concatenate(order)


def _joined(
    cells: Iterable[Indices],
    large: NDArray[np.bool_],
    weight: Floats,
    fetch_bytes: Callable[[Indices], int],
) -> Iterator[tuple[Indices, int]]:
    """Each pack's rows, and about how many bytes it fetches."""
    members: list[Indices] = []
    stored: float = 0
    fetched = 0
    for rows in cells:
        to_store, to_fetch = weight[rows].sum(), fetch_bytes(rows)
        is_full = stored + to_store > JOINED_BYTES or fetched + to_fetch > JOINED_FETCH_BYTES
        if members and (is_full or large[rows[0]] != large[members[0][0]]):
            yield np.sort(np.concatenate(members)), fetched
            members, stored, fetched = [], 0, 0
        members.append(rows)
        stored, fetched = stored + to_store, fetched + to_fetch
    yield np.sort(np.concatenate(members)), fetched


def _cells(
    lon: Floats, lat: Floats, end: Days, large: NDArray[np.bool_], weight: Floats
) -> Iterator[Indices]:
    """The samples of one grid cell and one month, which share tiles. Neighbours come together."""
    code = _z_order(lon, lat)
    month = end.astype("datetime64[M]").astype(np.int64)

    def split(rows: Indices, level: int) -> Iterator[Indices]:
        if weight[rows].sum() <= PACK_BYTES or len(rows) == 1:
            yield rows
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
    """About how many tiles of one band some chips touch, none of them larger than a tile."""
    per_degree = METRES_PER_DEGREE / PIXEL_METRES
    x, y = (lon - lon.min()) * per_degree * np.cos(np.radians(lat)), lat * per_degree
    corners = [
        (x + dx * width) // TILE_SIDE * 1e6 + (y + dy * height) // TILE_SIDE
        for dx in (-0.5, 0.5)
        for dy in (-0.5, 0.5)
    ]
    return len(np.unique(corners))
