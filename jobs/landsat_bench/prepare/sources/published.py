"""Importing the authors' published chips, in place of acquiring them."""

import warnings
from collections.abc import Iterator

import numpy as np

from landsat_bench.config.schema import DatasetConfig
from landsat_bench.domain.arrays import Pixels
from landsat_bench.errors import InputError
from landsat_bench.formats.blocks import BlockIndex
from landsat_bench.formats.chips import Chip, save_block
from landsat_bench.formats.plan import Block, Layout
from landsat_bench.prepare.blocks import BLOCK_BYTES
from landsat_bench.prepare.sources import READERS, source_of
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.store import Store


def import_chips(
    store: Store, dataset: DatasetConfig, samples: str, bands: tuple[str, ...], *, dry: bool
) -> str:
    """Store the archive's chips as blocks, and return the name of their layout."""
    origin = make_key("published", source_of(dataset).fingerprint(), bands)
    key = make_key(origin, digest_of(samples))
    held = BlockIndex(store)
    name = objects.index(store, "layouts").get(key)
    if name and all(
        held.find(block.key, large=block.large) for block in Layout.load(store, name).blocks
    ):
        return name
    if dry:
        return Layout(blocks=[]).save(store, "layouts", make_key())

    large = dataset.paper_name == "lc100-l"
    ids = set(parquet.load_table(store, samples, ["id"])["id"].to_pylist())
    blocks = []
    for chips, size in _in_blocks(_chips(dataset, ids, len(bands))):
        block_key = make_key(origin, [chip.provenance["id"] for chip in chips])
        if not held.find(block_key, large=large):
            save_block(store, block_key, chips, bands=bands, large=large)
        blocks.append(
            Block(key=block_key, samples=len(chips), large=large, pixel_bytes=size, fetch_bytes=0)
        )
    return Layout(blocks=blocks).save(store, "layouts", key)


def _chips(dataset: DatasetConfig, ids: set[str], bands: int) -> Iterator[Chip]:
    reader, source = READERS[dataset.paper_name], source_of(dataset)
    for path, content in source.members(reader.CHIPS):
        if (sample_id := reader.sample_id(path)) in ids:
            ids.remove(sample_id)
            pixels = _pixels(content, f"{source}: {path.name}", bands)
            _, height, width = pixels.shape
            facts = {"height": height, "width": width, "valid_ratio": pixels.any(axis=0).mean()}
            yield Chip({"id": sample_id, "status": "ok", **facts}, pixels)
    for sample_id in sorted(ids):
        yield Chip({"id": sample_id, "status": "missing", "reason": "not in the published archive"})


def _pixels(content: bytes, where: str, bands: int) -> Pixels:
    from rasterio.errors import NotGeoreferencedWarning, RasterioError
    from rasterio.io import MemoryFile

    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            MemoryFile(content) as file,
            file.open(driver="GTiff") as raster,
        ):
            values = raster.read()
    except RasterioError as error:
        raise InputError(f"{where} is not a readable GeoTIFF: {error}") from None
    pixels: Pixels = values[:bands].astype(np.uint16)
    if len(values) not in (bands, 8) or not np.array_equal(pixels, values[:bands]):
        raise InputError(
            f"{where} is not {bands} bands of Landsat numbers. Check `source` and `thermal`."
        )
    return pixels


def _in_blocks(chips: Iterator[Chip]) -> Iterator[tuple[list[Chip], int]]:
    block: list[Chip] = []
    size = 0
    for chip in chips:
        block.append(chip)
        size += 0 if chip.pixels is None else chip.pixels.nbytes
        if size >= BLOCK_BYTES // 2:
            yield block, size
            block, size = [], 0
    if block:
        yield block, size
