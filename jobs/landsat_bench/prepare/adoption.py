"""Saving verdicts for an earlier format's chips, so that no later step needs to know that format."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from landsat_bench.domain.arrays import Hashes
from landsat_bench.formats.packs import save_verdicts
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.store import Store

# Format 1 had a block for each scattered sample, so many are joined into one table.
ROWS_AT_ONCE = 16_384


def adopt(store: Store, verdicts: Verdicts, tables: Iterable[pa.Table]) -> tuple[Verdicts, Hashes]:
    """Return the scope's verdicts as they are afterwards, and the keys that are new among them."""
    adopted = []
    for table in _joined(tables):
        table = table.filter(verdicts.rows.by_key(table["key"].to_numpy()) < 0)
        if len(table):
            adopted.append(table["key"].to_numpy())
            save_verdicts(store, verdicts.scope, make_key(0, adopted[-1].tobytes()), 0, table)
    if not adopted:
        return verdicts, np.zeros(0, np.uint64)
    return Verdicts(store, verdicts.scope), np.concatenate(adopted)


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
        waiting.append(table)
        rows += len(table)
        if rows >= ROWS_AT_ONCE:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, rows = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
