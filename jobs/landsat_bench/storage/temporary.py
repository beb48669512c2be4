"""Temporary folders that are removed even when the command line is told to stop at once."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_in_use: set[str] = set()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="landsat-bench-") as folder:
        _in_use.add(folder)
        try:
            yield Path(folder)
        finally:
            _in_use.discard(folder)


def remove_temporary_folders() -> None:
    for folder in list(_in_use):
        shutil.rmtree(folder, ignore_errors=True)
