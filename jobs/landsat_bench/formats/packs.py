"""Packs: many chips that are stored together, and a small table with a verdict for each.

A chip's key is its own, so a pack is only a container. A verdict says what the scene rules
found and where the pixels are, which may be an earlier pack. Of several verdicts for one key,
the highest generation wins, and then the lowest digest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Hashes, Indices, Integers, Pixels
from landsat_bench.domain.editions import target_dates
from landsat_bench.domain.pixels import RESIZED_SIDE, moments, resize
from landsat_bench.domain.rules import Rules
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
HASHED_AT_ONCE = 1 << 18


class Pack(Record):
    """Chips to acquire together. `key` names its table, so a listing shows whether it is done."""

    key: str
    samples: int
    large: bool
    # Whether its samples have earlier verdicts, so that most will need no tile.
    recheck: bool
    pixel_bytes: int
    fetch_bytes: int


class ChipKeys(Record):
    """The chips that a dataset wants in one edition: a table of `key` and `target` by sample."""

    scope: str
    table: str

    def read(self, store: Store) -> tuple[Hashes, Hashes]:
        table = parquet.load_table(store, self.table)
        return table["key"].to_numpy(), table["target"].to_numpy()


@dataclass(frozen=True)
class Chip:
    """A sample's verdict and provenance, and its pixels if they are not stored yet."""

    facts: dict[str, Any]
    pixels: Pixels | None = None


def save_chip_keys(
    store: Store, scope: str, key: str | None, keys: Hashes, targets: Hashes
) -> ChipKeys:
    """Without a `key` that finds it again, the table is named by its content."""
    table = pa.table({"key": keys, "target": targets})
    name = parquet.save_table(store, "chip-keys", key or make_key(keys.tobytes()), table)
    return ChipKeys(scope=scope, table=name)


def first_positions(wanted: Hashes, held: Hashes) -> Integers:
    """Where each wanted hash first occurs among those held, or -1."""
    return np.asarray(pc.index_in(wanted, pa.array(held)).fill_null(-1), np.int64)


def verdict_folder(scope: str) -> str:
    return f"provenance/{scope}"


def hash_rows(
    seed: str, numbers: Sequence[NDArray[Any]], texts: Sequence[pa.ChunkedArray]
) -> Hashes:
    """A hash for each row of these columns. Numbers have eight bytes each."""
    start, count = short_hash(seed.encode()), len(texts[0])
    hashes = np.empty(count, np.uint64)
    for first in range(0, count, HASHED_AT_ONCE):
        rows = slice(first, first + HASHED_AT_ONCE)
        parts = [text[rows].cast(pa.large_binary()) for text in texts]
        if numbers:
            matrix = np.column_stack([column[rows].view(np.uint64) for column in numbers])
            fixed = pa.binary(8 * matrix.shape[1])
            values = pa.py_buffer(np.ascontiguousarray(matrix))
            packed = pa.Array.from_buffers(fixed, len(matrix), [None, values])
            parts.insert(0, packed.cast(pa.large_binary()))
        joined = pc.binary_join_element_wise(*parts, pa.scalar(b"\0", pa.large_binary()))
        hashes[rows] = [short_hash(row, start) for row in joined.to_numpy()]
    return hashes


def read_targets(store: Store, samples: str, rules: Rules, as_of: date) -> pa.Table:
    """Where and when each sample is in an edition. A chip of a fixed size needs no footprint."""
    columns = ["id", "lon", "lat", "start", "end"]
    table = parquet.load_table(
        store, samples, columns if rules.chip_size else [*columns, "geometry"]
    )
    days = (table["start"].to_numpy(), table["end"].to_numpy())
    start, end = target_dates(rules.edition, as_of, *days)
    return pa.table(
        {name: table[name] for name in table.column_names} | {"start": start, "end": end}
    )


def target_keys(targets: pa.Table, scope: str) -> Hashes:
    numbers = [targets[name].to_numpy() for name in ("lon", "lat", "start", "end")]
    texts = [targets[name] for name in ("id", "geometry") if name in targets.column_names]
    return hash_rows(scope, numbers, texts)


def save_pack(
    store: Store,
    scope: str,
    key: str,
    generation: int,
    chips: Sequence[Chip],
    *,
    bands: Sequence[str],
    large: bool,
) -> None:
    """Write a pack. It counts as stored only once its verdicts, written last, are there."""
    native = [chip.pixels for chip in chips]
    inputs = [None if chip is None else resize(chip) for chip in native] if large else native
    sums = moments(inputs, len(bands))
    facts = [chip.facts for chip in chips]
    for row, chip in enumerate(chips):
        if MOMENTS[0] in chip.facts:
            for name, values in sums.items():
                values[row] = chip.facts[name]

    provenance = pa.Table.from_pylist(facts, PROVENANCE)
    if fresh := [row for row, chip in enumerate(native) if chip is not None]:
        pixels = [chip for chip in native if chip is not None]
        copies = [chip for chip in inputs if chip is not None] if large else None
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
        sides = [RESIZED_SIDE] * len(copies)
        sizes = pa.table({"id": provenance["id"], "height": sides, "width": sides})
        resized = save_pixels(store, "resized", derived_key(chips), sizes, copies, bands)
        # Models read the copy, so it is part of the content.
        contents = [
            content ^ _content(copy) for content, copy in zip(contents, copies, strict=True)
        ]
    return [
        {"content": content, "chips": chips, "resized": resized, "row": row}
        for row, content in enumerate(contents)
    ]


def _content(chip: Pixels) -> int:
    _, height, width = chip.shape
    return short_hash(np.ascontiguousarray(chip).data, height << 32 | width)


def read_verdicts(
    store: Store, names: Sequence[str], tables: Integers, rows: Integers, *, without: Sequence[str]
) -> pa.Table:
    """These rows of these tables, in the order given. `tables` are positions in `names`."""
    order = np.argsort(tables, kind="stable")

    def read(members: Indices) -> pa.Table:
        file = parquet.open_file(store, names[tables[members[0]]])
        columns = [name for name in file.schema_arrow.names if name not in without]
        return file.read(columns, use_threads=False).take(rows[members]).replace_schema_metadata()

    parts = objects.in_threads(read, np.split(order, np.flatnonzero(np.diff(tables[order])) + 1))
    return pa.concat_tables(parts).take(np.argsort(order))
