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
from typing import NoReturn, Self

from landsat_bench.errors import DamagedError, InputError, ServiceError
from landsat_bench.progress import log
from landsat_bench.storage.files import file_digest
from landsat_bench.storage.keys import KEY_LENGTH, Record, checksum, digest_of, key_of, sha256
from landsat_bench.storage.store import Store

FORMAT = 2
MARKER = "landsat-bench.json"
KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
# Strict, so that the objects of another store below one of our folders never pass for ours.
NAME = re.compile(rf"[a-z-]+/({KEY}/)?{KEY}\.([0-9a-f]{{32}}){{1,2}}\.\w+")
READS = 4


def open_store(uri: str, *, create: bool = False) -> Store:
    """Open a store whose format this release knows."""
    absent = InputError(f"{uri} is not a landsat-bench store. Check the path or bucket.")
    if not create and "://" not in uri and not Path(uri).exists():
        raise absent
    store = Store(uri)
    try:
        check_format(_stored_format(store), uri)
    except FileNotFoundError:
        if not create:
            raise absent from None
        try:
            _write_marker(store)
        except FileNotFoundError:
            raise InputError(f"The bucket of {uri} does not exist. Create it first.") from None
    except ValueError, KeyError, TypeError:
        raise InputError(f"{uri}/{MARKER} is damaged. Delete it; a run writes it again.") from None
    return store


def upgrade(store: Store) -> None:
    """Make earlier releases refuse the store, because their `prune` cannot see what we use."""
    if _stored_format(store) < FORMAT:
        _write_marker(store)


def _stored_format(store: Store) -> int:
    return int(json.loads(bytes(store.get(MARKER)))["format"])


def _write_marker(store: Store) -> None:
    store.put(MARKER, json.dumps({"format": FORMAT}).encode())


def check_format(version: int, where: str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{where} has store format {version}, and this release reads up to format {FORMAT}. "
            "Upgrade landsat-bench."
        )


def index(store: Store, folder: str) -> dict[str, str]:
    """Key to name. Of two copies the lowest digest wins, wherever and whenever the store is read."""
    return {key_of(name): name for name in reversed(listing(store, folder))}


def listing(store: Store, folder: str) -> list[str]:
    """The names of the objects below a folder, sorted."""
    return [entry.name for entry in store.entries(folder) if NAME.fullmatch(entry.name)]


def nested_listing(store: Store, folder: str) -> list[str]:
    """Only those in a folder that is named for a key. Format 1's lie directly in `folder`."""
    return [name for name in listing(store, folder) if name.count("/") == 2]


def all_held(store: Store, names: Iterable[str]) -> bool:
    """Whether none of these objects was removed or set aside."""
    wanted = set(names)
    for folder in {name.rpartition("/")[0] for name in wanted}:
        wanted.difference_update(listing(store, folder))
    return not wanted


def save(store: Store, folder: str, key: str, suffix: str, data: bytes | memoryview | Path) -> str:
    digest = file_digest(data) if isinstance(data, Path) else checksum(data)
    name = f"{folder}/{key}.{digest}.{suffix}"
    store.put(name, data)
    return name


def load(store: Store, name: str, digest: str | None = None) -> memoryview:
    """Read an object and check it against the digest in its name, or the one given.

    A bad read may be the network's doing. The object is at fault only if two reads agree.
    """
    digest = digest or digest_of(name)
    bad_reads: set[str | None] = set()
    for _ in range(READS):
        try:
            data = store.get(name)
            found = sha256(data) if len(digest) == 64 else checksum(data)
        except FileNotFoundError:
            found = None
        if found == digest:
            return data
        if found not in bad_reads:
            bad_reads.add(found)
        elif found is None:
            raise DamagedError(f"{store.uri}/{name} is gone. Run again to rebuild it.")
        else:
            set_aside(store, name)
    raise ServiceError(
        f"{store.uri}/{name} arrived with other bytes each time. Check the connection or the disk."
    )


def set_aside(store: Store, name: str) -> NoReturn:
    """Move a damaged object out of the listings, so that it counts as missing work."""
    with suppress(FileNotFoundError, InputError):  # Another reader was first, or we may only read.
        store.move(name, f"damaged/{name}")
    raise DamagedError(f"{store.uri}/{name} is damaged. Run again to rebuild it.")


def rebuilding[T](attempt: Callable[[], T]) -> T:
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


def in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], *, threads: int = 8
) -> list[R]:
    """Map over many objects without paying the store's latency for each in turn."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


class Document(Record):
    """A small JSON object in the store."""

    format: int = FORMAT

    def save(self, store: Store, folder: str, key: str) -> str:
        return save(store, folder, key, "json", self.model_dump_json().encode())

    @classmethod
    def load(cls, store: Store, name: str) -> Self:
        fields = json.loads(bytes(load(store, name)))
        check_format(fields["format"], name)
        return cls.model_validate(fields)
