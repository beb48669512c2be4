"""A view of a store that takes writes which the store itself must not, or cannot, keep."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from landsat_bench.errors import InputError
from landsat_bench.storage.store import Entry, Store
from landsat_bench.storage.temporary import temporary_folder

if TYPE_CHECKING:
    from obstore import ReadableFile


@contextmanager
def scratch(store: Store, *, only_if_refused: bool = False) -> Iterator[Store]:
    """Writes go to a temporary folder: all of them, or those from the store's first refusal on."""
    with temporary_folder() as folder:
        yield _Scratch(store, folder, writes_through=only_if_refused)


class _Scratch(Store):
    def __init__(self, store: Store, folder: Path, *, writes_through: bool) -> None:
        super().__init__(str(folder))
        self.uri, self._store, self._writes_through = store.uri, store, writes_through

    def get(self, name: str) -> memoryview:
        try:
            return super().get(name)
        except FileNotFoundError:
            return self._store.get(name)

    def read_part[T](self, name: str, read: Callable[[ReadableFile], T]) -> T:
        try:
            return super().read_part(name, read)
        except FileNotFoundError:
            return self._store.read_part(name, read)

    def entries(self, folder: str) -> list[Entry]:
        both = self._store.entries(folder) + super().entries(folder)
        return sorted({entry.name: entry for entry in both}.values(), key=lambda entry: entry.name)

    def put(self, name: str, data: bytes | memoryview | Path) -> None:
        if self._writes_through:
            try:
                self._store.put(name, data)
                return
            except InputError:
                self._writes_through = False
        super().put(name, data)

    def move(self, name: str, new_name: str) -> None:
        self._store.move(name, new_name)
