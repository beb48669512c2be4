"""Files inside a .tar, read in place. Their paths go on past the bundle's: `scene.tar/SR_B4.TIF`."""

import errno
import os
import posixpath
import tarfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple


class Span(NamedTuple):
    """Where a file's bytes are on disk."""

    path: str
    offset: int
    size: int


def locate(path: str) -> Span:
    """For any local file, in a bundle or not. An absent one raises FileNotFoundError."""
    try:
        return Span(path, 0, os.stat(path).st_size)
    except FileNotFoundError, NotADirectoryError:
        return _member(path)


def stat(path: str) -> os.stat_result:
    """Of a file, or of the bundle that holds it."""
    try:
        return os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return os.stat(_member(path).path)


def _member(path: str) -> Span:
    bundle = next((folder for folder in Path(path).parents if folder.is_file()), None)
    with suppress(tarfile.TarError):
        if bundle and (span := members(str(bundle)).get(path)):
            return span
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None


def exists(path: str) -> bool:
    try:
        locate(path)
    except OSError:
        return False
    return True


def members(bundle: str) -> dict[str, Span]:
    """By path. A bundle that is compressed or cut short raises TarError."""
    state = os.stat(bundle)
    return _members(bundle, state.st_size, state.st_ctime_ns)


@lru_cache(4096)
def _members(bundle: str, _size: int, _changed: int) -> dict[str, Span]:
    with tarfile.open(bundle, "r:") as archive:
        return {
            os.path.normpath(bundle + posixpath.normpath(f"/{entry.name.lstrip('/')}")): Span(
                bundle, entry.offset_data, entry.size
            )
            for entry in archive
            if entry.isfile() and not entry.issparse()
        }


def read(path: str, start: int = 0, stop: int | None = None) -> tuple[bytes, int]:
    """The bytes from `start` to `stop` or the file's end, and the file's length."""
    span = locate(path)
    stop = span.size if stop is None else min(stop, span.size)
    with open(span.path, "rb") as file:
        file.seek(span.offset + start)
        return file.read(max(stop - start, 0)), span.size


def gdal_name(path: str) -> str:
    span = None if path.startswith("/vsi") else locate(path)
    return (
        path
        if span is None or span.path == path
        else f"/vsisubfile/{span.offset}_{span.size},{span.path}"
    )
