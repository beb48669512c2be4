"""Importing the authors' published chips, in place of acquiring them."""

import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.pixels import RESIZED_SIDE
from landsat_bench.errors import InputError
from landsat_bench.formats.chip_keys import ChipKeys, hash_rows, save_chip_keys
from landsat_bench.formats.chips import read_pack
from landsat_bench.formats.format1.chips import adoptable_published
from landsat_bench.formats.format1.store import has_old_objects
from landsat_bench.formats.packs import Chip, save_pack
from landsat_bench.prepare.adoption import adopt
from landsat_bench.prepare.manifests import find_manifest
from landsat_bench.prepare.packing import PACK_BYTES
from landsat_bench.prepare.sources import READERS, source_of
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.store import Store


def import_chips(
    store: Store, dataset: DatasetConfig, samples: str, bands: tuple[str, ...], *, dry: bool
) -> ChipKeys:
    """Store those of the archive's chips that the store lacks, and return their keys."""
    source = source_of(dataset)
    scope = identity.key(
        "chips",
        published=source.fingerprint(),
        reader=identity.algorithm("source"),
        bands=bands,
        side=dataset.side,
    )
    ids = parquet.load_table(store, samples, ["id"])["id"]
    key = make_key(digest_of(samples), scope)
    if name := objects.index(store, "chip-keys").get(key):
        chips = ChipKeys(scope=scope, table=name)
    else:
        keys = hash_rows(scope, [], [ids])
        chips = save_chip_keys(store, scope, key, keys, keys)
    verdicts = Verdicts(store, scope)
    if find_manifest(store, samples, chips, verdicts):
        return chips

    keys = chips.read(store)[0]
    unresized: list[pa.Table] = []
    if source.is_pinned_or_local and has_old_objects(store):
        unseen = keys[verdicts.rows.by_key(keys) < 0]
        old = list(adoptable_published(store, scope, unseen, source.old_fingerprint(), bands))
        if dataset.side:
            # Format 1 made no copies of 22 or 40 px, so chips of other sizes are stored anew.
            is_other = (pc.field("height") != dataset.side) | (pc.field("width") != dataset.side)
            unresized = [table.filter(is_other).select(["id", "chips"]) for table in old]
            old = [table.filter(~is_other | pc.field("height").is_null()) for table in old]
        verdicts, _ = adopt(store, verdicts, old)
    lacking = verdicts.rows.if_usable(verdicts.rows.by_key(keys)) < 0
    if dry or not lacking.any():
        return chips

    wanted = dict(zip(ids.filter(lacking).to_pylist(), keys[lacking].tolist(), strict=True))
    # The authors' loaders resize every chip to this first.
    generation, side = verdicts.next_generation, dataset.side or RESIZED_SIDE
    for pack in _in_packs(_chips(store, dataset, set(wanted), unresized, len(bands))):
        own = [wanted[chip.facts["id"]] for chip in pack]
        for chip, chip_key in zip(pack, own, strict=True):
            chip.facts.update(key=chip_key, target=chip_key, settled=True)
        save_pack(
            store, scope, make_key(generation, own), generation, pack, bands=bands, copy_side=side
        )
    return chips


def _chips(
    store: Store, dataset: DatasetConfig, ids: set[str], stored: list[pa.Table], bands: int
) -> Iterator[Chip]:
    """The archive is read only for what the `stored` tables, each of one object, do not have."""
    for table in filter(len, stored):
        held = read_pack(store, table["chips"][0].as_py())
        for sample_id in sorted(ids.intersection(table["id"].to_pylist())):
            ids.remove(sample_id)
            yield _chip(sample_id, held[sample_id])
    reader, source = READERS[dataset.paper_name], source_of(dataset)
    for path, content in source.members(reader.chips) if ids else ():
        if (sample_id := reader.sample_id(path)) in ids:
            ids.remove(sample_id)
            yield _chip(sample_id, _pixels(content, f"{source}: {path.name}", bands))
    for sample_id in sorted(ids):
        yield Chip({"id": sample_id, "status": "missing", "reason": "not in the published archive"})


def _chip(sample_id: str, pixels: Pixels) -> Chip:
    _, height, width = pixels.shape
    facts = {"height": height, "width": width, "valid_ratio": pixels.any(axis=0).mean()}
    return Chip({"id": sample_id, "status": "ok", **facts}, pixels)


def _pixels(content: bytes, where: str, bands: int) -> Pixels:
    from rasterio.errors import NotGeoreferencedWarning, RasterioError
    from rasterio.io import MemoryFile

    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            MemoryFile(content) as file,
            file.open(driver="GTiff") as raster,
        ):
            values = np.maximum(raster.read(), 0)  # As in the authors' loaders.
    except RasterioError as error:
        raise InputError(f"{where} is not a readable GeoTIFF: {error}") from None
    pixels: Pixels = values[:bands].astype(np.uint16)
    if len(values) not in (bands, 8) or not np.array_equal(pixels, values[:bands]):
        raise InputError(
            f"{where} is not {bands} bands of Landsat numbers. Check `source` and `thermal`."
        )
    return pixels


def _in_packs(chips: Iterator[Chip]) -> Iterator[list[Chip]]:
    pack: list[Chip] = []
    size = 0
    for chip in chips:
        pack.append(chip)
        size += 0 if chip.pixels is None else chip.pixels.nbytes
        if size >= PACK_BYTES // 2:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack
