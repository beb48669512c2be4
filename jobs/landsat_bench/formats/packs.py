"""Packs: many chips that are stored together, and a small table with a verdict for each.

A chip's key is its own, so a pack is only a container. A verdict says what the scene rules
found and where the pixels are, which may be an earlier pack. Of several verdicts for one key,
the highest generation wins, and then the lowest digest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from landsat_bench.domain.arrays import Indices, Integers, Pixels
from landsat_bench.domain.pixels import moments, resize
from landsat_bench.formats.chips import PROVENANCE, save_pixels
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import Record, derived_key, make_key, short_hash
from landsat_bench.storage.store import Store

VERDICT = pa.schema(
    {
        "key": pa.uint64(),
        # The key without a catalogue file's candidates: the same place, time, size and bands.
        "target": pa.uint64(),
        # False while the chip is in doubt.
        "settled": pa.bool_(),
        # The winner's fingerprint and, in the first row that has it, its STAC item.
        "scene": pa.string(),
        "item": pa.string(),
        "qa_broken": pa.bool_(),
        # JSON: the fingerprint of each better candidate that was firmly rejected, and why.
        "rejected": pa.string(),
        "content": pa.uint64(),
        "chips": pa.string(),
        "resized": pa.string(),
        "row": pa.int32(),
    }
)
MOMENTS = ["band_count", "band_sum", "band_squares"]
# What a verdict takes over from an earlier one whose pixels it keeps.
PIXEL_FIELDS = ["content", "chips", "resized", "row", *MOMENTS]


class Pack(Record):
    """Chips to acquire together. `key` names its table, so a listing shows whether it is done."""

    key: str
    samples: int
    large: bool
    # Whether its samples have earlier verdicts, so that most will need no tile.
    recheck: bool
    pixel_bytes: int
    fetch_bytes: int


@dataclass(frozen=True)
class Chip:
    """A sample's verdict and provenance, and its pixels if they are not stored yet."""

    facts: dict[str, Any]
    pixels: Pixels | None = None


def verdict_folder(scope: str) -> str:
    return f"provenance/{scope}"


def save_pack(
    store: Store,
    scope: str,
    key: str,
    generation: int,
    chips: Sequence[Chip],
    *,
    bands: Sequence[str],
    copy_side: int | None,
) -> None:
    """Write a pack. It counts as stored only once its verdicts, written last, are there.

    With `copy_side`, each chip also gets a copy of that size, which is what the models read.
    """
    inputs = native = [chip.pixels for chip in chips]
    if copy_side:
        inputs = [None if chip is None else resize(chip, copy_side) for chip in native]
    sums = moments(inputs, len(bands))
    facts = [chip.facts for chip in chips]
    for row, chip in enumerate(chips):
        if MOMENTS[0] in chip.facts:
            for name, values in sums.items():
                values[row] = chip.facts[name]

    provenance = pa.Table.from_pylist(facts, PROVENANCE)
    if fresh := [row for row, chip in enumerate(native) if chip is not None]:
        pixels = [chip for chip in native if chip is not None]
        copies = [chip for chip in inputs if chip is not None] if copy_side else None
        places = _save_chips(store, provenance.take(fresh), pixels, copies, bands)
        for row, place in zip(fresh, places, strict=True):
            facts[row].update(place)

    verdicts = pa.Table.from_pylist(facts, VERDICT)
    columns = {name: table[name] for table in (provenance, verdicts) for name in table.column_names}
    table = pa.table(columns | {name: parquet.from_matrix(sums[name]) for name in MOMENTS})
    save_verdicts(store, scope, key, generation, table)


def save_verdicts(store: Store, scope: str, key: str, generation: int, table: pa.Table) -> None:
    parquet.save_table(store, verdict_folder(scope), key, table, generation=generation)


def _save_chips(
    store: Store,
    provenance: pa.Table,
    pixels: list[Pixels],
    copies: list[Pixels] | None,
    bands: Sequence[str],
) -> list[dict[str, Any]]:
    """Return each chip's content digest, and where it now is."""
    contents = [_content(chip) for chip in pixels]
    # Named by content alone, so that rebuilding a damaged object mends the runs that name it.
    chips = save_pixels(store, "chips", make_key(contents), provenance, pixels, bands)
    resized = None
    if copies:
        sides = [copy.shape[1] for copy in copies]
        sizes = pa.table({"id": provenance["id"], "height": sides, "width": sides})
        resized = save_pixels(store, "resized", derived_key(chips), sizes, copies, bands)
        # Models read the copy, so it is part of the content.
        contents = [_content(copy, content) for content, copy in zip(contents, copies, strict=True)]
    return [
        {"content": content, "chips": chips, "resized": resized, "row": row}
        for row, content in enumerate(contents)
    ]


def _content(chip: Pixels, seed: int = 0) -> int:
    _, height, width = chip.shape
    return short_hash(np.ascontiguousarray(chip).data, seed ^ (height << 32 | width))


def read_verdicts(
    store: Store,
    names: Sequence[str],
    tables: Integers,
    rows: Integers,
    columns: list[str] | None = None,
) -> pa.Table:
    """These rows of these tables, in the order given. `tables` are positions in `names`."""
    order = np.argsort(tables, kind="stable")

    def read(members: Indices) -> dict[str, pa.ChunkedArray]:
        table = parquet.open_file(store, names[tables[members[0]]]).read(columns, use_threads=False)
        if not np.array_equal(rows[members], np.arange(len(table))):
            table = table.take(rows[members])
        return {name: table[name] for name in table.column_names}

    parts = objects.in_threads(
        read, np.split(order, np.flatnonzero(np.diff(tables[order])) + 1), threads=4
    )
    back, joined = pa.array(np.argsort(order)), {}
    # A column at a time, so that the whole table is never in memory twice.
    for name in list(parts[0]):
        joined[name] = pa.concat_arrays(
            [chunk for part in parts for chunk in part.pop(name).chunks]
        ).take(back)
    return pa.table(joined)
