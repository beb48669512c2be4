"""The content of format 1's chips, which it never hashed.

Reading every pixel of a store to find out would take hours. A sample's id with the exact sums
and sums of squares of its bands stands in: two of its chips that agree in all those are one.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from landsat_bench.domain.arrays import Hashes
from landsat_bench.formats.chip_keys import hash_rows
from landsat_bench.formats.packs import MOMENTS
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import key_of
from landsat_bench.storage.objects import NAME
from landsat_bench.storage.store import Entry, Store


def contents_of(provenance: pa.Table) -> Hashes:
    """0 for a sample without a chip."""
    sums = [column for name in MOMENTS for column in parquet.to_matrix(provenance[name]).T]
    hashes = hash_rows("format 1", sums, [provenance["id"]])
    return np.where(provenance["status"].to_numpy() == "ok", hashes, np.uint64(0))


def flat_entries(store: Store, folder: str) -> list[Entry]:
    """Oldest first. Format 1 kept no plan, run or provenance in a folder below its own."""
    entries = [
        entry
        for entry in store.entries(folder)
        if NAME.fullmatch(entry.name) and entry.name.rpartition("/")[0] == folder
    ]
    return sorted(entries, key=lambda entry: (entry.modified, entry.name))


def oldest_copies(store: Store, folder: str) -> dict[str, str]:
    """Key to name, as release 0.1.0 chose between two copies."""
    return {key_of(entry.name): entry.name for entry in reversed(flat_entries(store, folder))}


class OldContents:
    """Which chips an embeddings object of format 1 holds. It has its block's provenance's key."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _provenance(self) -> dict[str, str]:
        return oldest_copies(self._store, "provenance")

    def of(self, embeddings: str) -> Hashes:
        """In the order of its rows. Empty if the provenance is gone."""
        if (name := self._provenance.get(key_of(embeddings))) is None:
            return np.zeros(0, np.uint64)
        contents = contents_of(parquet.load_table(self._store, name, ["id", "status", *MOMENTS]))
        return np.asarray(contents[contents != 0])


def provenance_behind(store: Store, names: Iterable[str]) -> set[str]:
    """The provenance that `OldContents` needs for these objects."""
    provenance = oldest_copies(store, "provenance")
    keys = {key_of(name) for name in names if name.startswith("embeddings/")}
    return {provenance[key] for key in keys & provenance.keys()}
