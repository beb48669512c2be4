"""Which blocks a store holds."""

from collections import defaultdict

from landsat_bench.storage import objects
from landsat_bench.storage.keys import Record, derived_key, key_of
from landsat_bench.storage.store import Store


class StoredBlock(Record):
    """The objects of one block. Their rows are in the same order."""

    chips: str
    provenance: str
    resized: str | None

    @property
    def model_input(self) -> str:
        return self.resized or self.chips


class BlockIndex:
    """Which blocks a store holds whole, from three listings."""

    def __init__(self, store: Store) -> None:
        self._copies = defaultdict(list)
        for name in reversed(objects.newest_first(store, "chips")):
            self._copies[key_of(name)].append(name)
        self._provenance = objects.index(store, "provenance")
        self._resized = objects.index(store, "resized")

    def find(self, key: str, *, large: bool) -> StoredBlock | None:
        for chips in self._copies.get(key, []):
            provenance = self._provenance.get(derived_key(chips))
            resized = self._resized.get(derived_key(chips)) if large else None
            if provenance and (resized or not large):
                return StoredBlock(chips=chips, provenance=provenance, resized=resized)
        return None
