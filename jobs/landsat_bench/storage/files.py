"""Input files, wherever a config says that they are: a path, object storage, a URL or the Hub."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from landsat_bench.errors import InputError
from landsat_bench.storage import hub
from landsat_bench.storage.network import (
    redact,
)
from landsat_bench.storage.store import CLOUD_SCHEMES, Store
from landsat_bench.storage.temporary import temporary_folder
from landsat_bench.storage.web import WebFile

# A staged file lies in a folder named for its SHA-256.
STAGED = re.compile(r"(?:^|/)staged/([0-9a-f]{64})/[^/]+$")


def is_local(location: str) -> bool:
    return "://" not in location


def resolve(location: str, folder: str) -> str:
    """Make a location absolute. `folder` is a local folder or a URL prefix."""
    if not is_local(location):
        return location
    location = os.path.expanduser(location)
    if is_local(folder) or os.path.isabs(location):
        return os.path.abspath(os.path.join(folder, location))
    return f"{folder}/{location.removeprefix('./')}"


def folder_of(location: str) -> str:
    if is_local(location):
        return str(Path(location).absolute().parent)
    return redact(location).rpartition("/")[0]


def is_same_place(first: str, first_root: str, second: str, second_root: str) -> bool:
    """Whether two locations are one, or were one before a folder that holds its root was copied."""
    if redact(first) == redact(second):
        return True
    if not all(map(is_local, (first, first_root, second, second_root))):
        return False
    return os.path.relpath(first, first_root) == os.path.relpath(second, second_root)


def file_name(location: str) -> str:
    return Path(location if is_local(location) else urlsplit(location).path).name


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@contextmanager
def local_copy(location: str) -> Iterator[Path]:
    """Yield a path to the file, which is temporary if it had to be downloaded."""
    if is_local(location):
        if not os.access(location, os.R_OK):
            raise InputError(
                f"{location} does not exist or cannot be read. Fix the path; "
                "on a cluster, copy local files into the store with `landsat-bench stage`."
            )
        yield _checked(location, Path(location))
    elif location.startswith("hf://"):
        yield hub.download(location)
    else:
        with temporary_folder() as folder:
            target = Path(folder, file_name(location) or "download")
            (_from_store if location.startswith(CLOUD_SCHEMES) else _from_web)(location, target)
            yield _checked(location, target)


def _checked(location: str, path: Path) -> Path:
    if (staged := STAGED.search(location)) and file_digest(path) != staged[1]:
        raise InputError(f"{location} is damaged or was edited. Run `landsat-bench stage` again.")
    return path


def remote_version(location: str) -> object:
    """What a server says of a file that is too large to download only to see if it has changed."""
    if location.startswith(CLOUD_SCHEMES):
        folder, _, name = location.rpartition("/")
        try:
            return Store(folder).version(name)
        except FileNotFoundError:
            raise InputError(f"{location} does not exist. Fix the address.") from None
    if location.startswith("hf://"):
        return hub.download(location).resolve().name  # The Hub's cache names files by their hash.
    with WebFile(location) as file:
        file.read(1)
        return file.version


def ask_for(location: str) -> None:
    """Raise if a file cannot be had, without downloading it."""
    if is_local(location):
        with local_copy(location):
            return
    (hub.ask_for if location.startswith("hf://") else remote_version)(location)


def _from_store(uri: str, target: Path) -> None:
    folder, _, name = uri.rpartition("/")
    try:
        Store(folder).download(name, target)
    except FileNotFoundError:
        raise InputError(f"{uri} does not exist. Fix the address.") from None


def _from_web(url: str, target: Path) -> None:
    with WebFile(url) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)
