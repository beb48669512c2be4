"""A long-lived process, such as a notebook's, must see edits to what a factory imports."""

import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager

from landsat_bench.storage.digests import file_checksum

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# The user's modules that factories were the first to import, each with its file and that file's digest.
_imported: dict[str, tuple[str, str | None]] = {}


@contextmanager
def current_imports() -> Iterator[None]:
    """If any of those modules has changed, all are imported afresh, since they hold each other."""
    if any(_digest(file) != digest for file, digest in _imported.values()):
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
        importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
            is_own = file.endswith(".py") and not file.startswith(_LIBRARIES)
            if is_own and not name.startswith("landsat_bench") and (digest := _digest(file)):
                _imported[name] = (file, digest)


def _digest(file: str) -> str | None:
    return file_checksum(file) if os.path.isfile(file) else None
