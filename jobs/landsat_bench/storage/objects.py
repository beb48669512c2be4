"""Stored objects are named `folder/<key>.<digest>.<suffix>`.

The key is a hash of the inputs, so a listing shows which work is done. The digest is that
of the content, so every read is checked and two writers never overwrite different bytes. It is
XXH128, which keeps up with any disk, or SHA-256 for a file that came from outside.
"""

import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Self, TypeVar

from landsat_bench.errors import DamagedError, InputError
from landsat_bench.progress import log
from landsat_bench.storage.files import file_digest
from landsat_bench.storage.keys import KEY_LENGTH, Record, checksum, digest_of, key_of, sha256
from landsat_bench.storage.store import Store

T = TypeVar("T")
R = TypeVar("R")

FORMAT = 1
MARKER = "landsat-bench.json"
NAME = re.compile(rf".+/[0-9a-f]{{{KEY_LENGTH}}}\.([0-9a-f]{{32}}){{1,2}}\.\w+")


def open_store(uri: str, *, create: bool = False) -> Store:
    """Open a store whose format this release knows."""
    absent = InputError(f"{uri} is not a landsat-bench store. Check the path or bucket.")
    if not create and "://" not in uri and not Path(uri).exists():
        raise absent
    store = Store(uri)
    try:
        check_format(json.loads(bytes(store.get(MARKER)))["format"], uri)
    except FileNotFoundError:
        if not create:
            raise absent from None
        try:
            store.put(MARKER, json.dumps({"format": FORMAT}).encode())
        except FileNotFoundError:
            raise InputError(f"The bucket of {uri} does not exist. Create it first.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{uri}/{MARKER} is damaged. Delete it; a run writes it again.") from None
    return store


def check_format(version: int, where: str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{where} has store format {version}, and this release reads up to format {FORMAT}. "
            "Upgrade landsat-bench."
        )


def index(store: Store, folder: str) -> dict[str, str]:
    """Key to name. The oldest of two copies wins, so a slower writer changes nothing."""
    return {key_of(name): name for name in newest_first(store, folder)}


def newest_first(store: Store, folder: str) -> list[str]:
    return [entry.name for entry in reversed(store.entries(folder)) if NAME.fullmatch(entry.name)]


def save(store: Store, folder: str, key: str, suffix: str, data: bytes | memoryview | Path) -> str:
    digest = file_digest(data) if isinstance(data, Path) else checksum(data)
    name = f"{folder}/{key}.{digest}.{suffix}"
    store.put(name, data)
    return name


def load(store: Store, name: str, digest: str | None = None) -> memoryview:
    """Read an object and check it against the digest in its name, or the one given."""
    try:
        data = store.get(name)
    except FileNotFoundError:
        raise DamagedError(f"{store.uri}/{name} is gone. Run again to rebuild it.") from None
    digest = digest or digest_of(name)
    if digest != (sha256 if len(digest) == 64 else checksum)(data):
        set_aside(store, name)
    return data


def set_aside(store: Store, name: str) -> NoReturn:
    """Move a damaged object out of the listings, so that it counts as missing work."""
    with suppress(FileNotFoundError, InputError):  # Another reader was first, or we may only read.
        store.move(name, f"damaged/{name}")
    raise DamagedError(f"{store.uri}/{name} is damaged. Run again to rebuild it.")


def rebuilding(attempt: Callable[[], T]) -> T:
    """A damaged object is set aside when it is found, so another attempt rebuilds it."""
    seen = set()
    while True:
        try:
            return attempt()
        except DamagedError as error:
            if str(error) in seen:
                raise
            seen.add(str(error))
            log.warning("%s Doing that now.", error)


def in_threads(function: Callable[[T], R], items: Iterable[T], *, threads: int = 8) -> list[R]:
    """Map over many objects without paying the store's latency for each in turn."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


class Document(Record):
    """A small JSON object in the store."""

    format: int = FORMAT

    def save(self, store: Store, folder: str, key: str) -> str:
        return save(store, folder, key, "json", self.model_dump_json().encode())

    def save_as_newest(self, store: Store, folder: str, key: str) -> str:
        """Save, unless the same document is already the folder's latest."""
        digest = checksum(self.model_dump_json().encode())
        for name in newest_first(store, folder)[:1]:
            if digest_of(name) == digest:
                load(store, name)
                return name
        return self.save(store, folder, key)

    @classmethod
    def load(cls, store: Store, name: str) -> Self:
        fields = json.loads(bytes(load(store, name)))
        check_format(fields["format"], name)
        return cls.model_validate(fields)
