"""Chips' keys: 64-bit hashes, so that a dataset's are one array."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Hashes, Integers
from landsat_bench.domain.editions import target_dates
from landsat_bench.domain.rules import Rules
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import Record, make_key, short_hash
from landsat_bench.storage.store import Store

HASHED_AT_ONCE = 1 << 18


class ChipKeys(Record):
    """The chips that a dataset wants in one edition: a table of `key` and `target` by sample."""

    scope: str
    table: str

    def read(self, store: Store) -> tuple[Hashes, Hashes]:
        table = parquet.load_table(store, self.table)
        return table["key"].to_numpy(), table["target"].to_numpy()


def save_chip_keys(
    store: Store, scope: str, key: str | None, keys: Hashes, targets: Hashes
) -> ChipKeys:
    """Without a `key` that finds it again, the table is named by its content."""
    table = pa.table({"key": keys, "target": targets})
    name = parquet.save_table(store, "chip-keys", key or make_key(keys.tobytes()), table)
    return ChipKeys(scope=scope, table=name)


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


def first_positions(wanted: Hashes, held: Hashes) -> Integers:
    """Where each wanted hash first occurs among those held, or -1."""
    return np.asarray(pc.index_in(wanted, pa.array(held)).fill_null(-1), np.int64)
