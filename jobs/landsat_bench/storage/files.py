"""Input files, wherever a config says that they are: a path, object storage, a URL or the Hub."""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from landsat_bench.errors import InputError, ServiceError
from landsat_bench.storage.network import (
    TransientError,
    check_status,
    redact,
    retried,
    timeout_seconds,
)
from landsat_bench.storage.store import CLOUD_SCHEMES, Store
from landsat_bench.storage.temporary import temporary_folder

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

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
        yield _from_hub(location)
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
        return _from_hub(location).resolve().name  # The Hub's cache names files by their hash.
    with WebFile(location) as file:
        file.read(1)
        return file.version


def _from_store(uri: str, target: Path) -> None:
    folder, _, name = uri.rpartition("/")
    try:
        Store(folder).download(name, target)
    except FileNotFoundError:
        raise InputError(f"{uri} does not exist. Fix the address.") from None


def _from_web(url: str, target: Path) -> None:
    with WebFile(url) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)


class WebFile(io.RawIOBase):
    """A download that resumes where a failure cut it, because source archives are large."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(
                f"{redact(url)}: use a path, or http(s)://, hf://, s3://, gs:// or az://."
            )
        self._url, self._position = url, 0
        self._body: BaseHTTPResponse | None = None
        self.version: list[str | None] = []

    def close(self) -> None:
        if body := getattr(self, "_body", None):
            body.close()
        super().close()

    def readable(self) -> bool:
        return True

    @retried
    def readinto(self, buffer: Any) -> int:
        import requests
        import urllib3

        try:
            if self._body is None:
                headers = {"Accept-Encoding": "identity"}
                if self._position:
                    headers["Range"] = f"bytes={self._position}-"
                reply = requests.get(
                    self._url, headers=headers, stream=True, timeout=timeout_seconds()
                )
                check_status(self._url, reply.status_code, reply.headers)
                self._body = reply.raw
                self.version = self.version or [
                    reply.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")
                ]
                # A server without ranges starts again from the first byte.
                for done in range(0, self._position if reply.status_code == 200 else 0, 1 << 20):
                    reply.raw.read(min(1 << 20, self._position - done))
            count = self._body.readinto(buffer)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            self._body = None
            raise TransientError(f"{redact(self._url)}: {type(error).__name__}") from None
        self._position += count
        return count


def _from_hub(uri: str) -> Path:
    """Fetch hf://owner/repository[@revision]/file through the Hub's own cache."""
    from huggingface_hub import errors, hf_hub_download

    try:
        owner, repository, name = uri.removeprefix("hf://").split("/", 2)
        repository, _, revision = repository.partition("@")
        repository = f"{owner}/{repository}"
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except (
        ValueError,
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.RemoteEntryNotFoundError,
    ):
        raise InputError(
            f"{uri} is not on the Hub, or needs HF_TOKEN. Write"
            " hf://owner/repository[@revision]/file."
        ) from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise ServiceError(f"Cannot download {uri}: {type(error).__name__}.") from None
