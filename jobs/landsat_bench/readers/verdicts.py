"""Which verdict holds for each chip of one scope."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Hashes, Integers
from landsat_bench.formats.chip_keys import first_positions
from landsat_bench.formats.packs import Pack, read_verdicts, verdict_folder
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, key_of
from landsat_bench.storage.store import Store


def verdict_scopes(store: Store) -> list[str]:
    return sorted({name.split("/")[1] for name in objects.nested_listing(store, "provenance")})


class Verdicts:
    """A listing of a scope's tables, whose key columns are read only when they are asked for."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store, self.scope = store, scope
        self.names = objects.listing(store, verdict_folder(scope))

    def is_stored(self, pack: Pack) -> bool:
        return pack.key in self._pack_keys

    @cached_property
    def _pack_keys(self) -> set[str]:
        return set(map(key_of, self.names))

    @cached_property
    def rows(self) -> Rows:
        pixels = {
            name for folder in ("chips", "resized") for name in objects.listing(self._store, folder)
        }

        def read(position: int) -> tuple[int, pa.Table]:
            file = parquet.open_file(self._store, self.names[position])
            table = file.read(["key", "target", "settled", "chips", "resized"], use_threads=False)
            usable = np.ones(len(table), bool)
            for column in (table["chips"], table["resized"]):
                if gone := set(column.unique().drop_null().to_pylist()) - pixels:
                    usable &= ~pc.is_in(column, pa.array(gone)).to_numpy()
            generation = parquet.about(file.schema_arrow)["generation"]
            places = {"table": np.full(len(table), position), "row": np.arange(len(table))}
            kept = {name: table[name] for name in ("key", "target", "settled")}
            return generation, pa.table(
                kept | places | {"usable": usable, "missing": table["chips"].is_null()}
            )

        read_tables = objects.in_threads(read, range(len(self.names)))
        generations = [generation for generation, _ in read_tables]
        order = sorted(
            range(len(self.names)), key=lambda n: (-generations[n], digest_of(self.names[n]))
        )
        table = pa.concat_tables([_NO_ROWS, *(read_tables[position][1] for position in order)])
        return Rows(generations, **{name: table[name].to_numpy() for name in table.column_names})

    @property
    def next_generation(self) -> int:
        """Generation 0 is for chips that were adopted from format 1."""
        return max(self.rows.generations, default=0) + 1

    def read(self, positions: Integers, columns: list[str] | None = None) -> pa.Table:
        """The verdicts at these positions in `rows`."""
        tables, rows = self.rows.table[positions], self.rows.row[positions]
        return read_verdicts(self._store, self.names, tables, rows, columns)


@dataclass(frozen=True)
class Rows:
    """Every verdict of a scope. One that wins comes before those that it replaces."""

    # By table. The rest are by verdict.
    generations: list[int]
    key: Hashes
    target: Hashes
    settled: NDArray[np.bool_]
    # False where its pixels were damaged or removed.
    usable: NDArray[np.bool_]
    missing: NDArray[np.bool_]
    table: Integers
    row: Integers

    def by_key(self, keys: Hashes) -> Integers:
        """The position of each key's winning verdict, or -1."""
        return first_positions(keys, self.key)

    def by_target(self, targets: Hashes) -> Integers:
        return first_positions(targets, self.target)

    def if_usable(self, positions: Integers) -> Integers:
        return np.where(np.append(self.usable, False)[positions], positions, -1)


_NO_ROWS = pa.schema(
    {
        "key": pa.uint64(),
        "target": pa.uint64(),
        "settled": pa.bool_(),
        "table": pa.int64(),
        "row": pa.int64(),
        "usable": pa.bool_(),
        "missing": pa.bool_(),
    }
).empty_table()
