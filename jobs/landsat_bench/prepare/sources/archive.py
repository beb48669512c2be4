"""Reading chosen files from a folder, a zip or a tar stream. Nothing is ever unpacked to disk."""

import gzip
import hashlib
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from landsat_bench.errors import InputError
from landsat_bench.formats.format1.keys import old_source_fingerprint
from landsat_bench.progress import log
from landsat_bench.storage import files
from landsat_bench.storage.digests import content_digest
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.web import WebFile

Member = tuple[PurePosixPath, bytes]
# Given some of an archive's names and what to call it, raises if it is another dataset's.
NameCheck = Callable[[Iterable[str], str], None]
LARGEST_MEMBER = 512 << 20
LOG_BYTES = 10**9
# The wrong archive shows within these, long before its end.
FIRST_BYTES = 1 << 20


@dataclass(frozen=True)
class Download:
    url: str
    md5: str | None

    def check(self, location: str, md5: str) -> None:
        """A file with the official name must be the official file."""
        if self.md5 and md5 != self.md5 and files.file_name(location) == files.file_name(self.url):
            raise InputError(
                f"{redact(location)} has MD5 {md5}, and the official file has {self.md5}. Download"
                " it again."
            )


class Source:
    """`wanted` matches the names of the files that a reader may ask for."""

    def __init__(
        self,
        location: str,
        official: Download | None,
        wanted: str,
        check_names: NameCheck | None = None,
    ) -> None:
        self._check_names = check_names
        self.location, self._official, self._wanted = location, official, re.compile(wanted)
        # torchgeo leaves its archive in the dataset's folder.
        if official and os.path.isdir(location) and not self._paths:
            archive = os.path.join(location, files.file_name(official.url))
            self.location = archive if os.path.exists(archive) else location

    def __str__(self) -> str:
        return redact(self.location)

    @property
    def is_table(self) -> bool:
        return files.file_name(self.location).endswith(".parquet")

    @property
    def is_pinned_or_local(self) -> bool:
        """An official download has a known MD5, so its address says what it holds."""
        return files.is_local(self.location) or self.location == getattr(
            self._official, "url", None
        )

    def fingerprint(self) -> object:
        """Tells one source from another, without downloading a large one or reading it twice."""
        if not self.is_pinned_or_local:
            return [str(self), files.remote_version(self.location)]
        if not files.is_local(self.location):
            return str(self)
        with files.local_copy(self.location):
            names = [path.removeprefix(self.location) for path in self._files]
            return [make_key(names), content_digest(*self._files)]

    def old_fingerprint(self) -> object:
        return old_source_fingerprint(self.location, self._files)

    @property
    def _files(self) -> list[str]:
        return self._paths if os.path.isdir(self.location) else [self.location]

    def members(self, pattern: str) -> Iterator[Member]:
        """Each file whose own name matches, in the source's order."""
        matches = re.compile(pattern).fullmatch
        members: Iterator[Member]
        if os.path.isdir(self.location):
            paths = (Path(name) for name in self._paths)
            members = (
                (PurePosixPath(path.as_posix()), path.read_bytes())
                for path in paths
                if matches(path.name)
            )
        else:
            members = (self._zip if files.file_name(self.location).endswith(".zip") else self._tar)(
                matches
            )
        found = False
        try:
            for member in members:
                found = True
                yield member
        except (
            tarfile.TarError,
            zipfile.BadZipFile,
            gzip.BadGzipFile,
            zlib.error,
            EOFError,
        ) as error:
            raise InputError(
                f"{self} is not a whole zip or tar archive ({error}). Download it again."
            ) from None
        if not found:
            raise InputError(f"{self} holds no file named like {pattern}. Check `source`.")

    @cached_property
    def _paths(self) -> list[str]:
        walk = os.walk(self.location, followlinks=True)
        return sorted(
            os.path.join(folder, name)
            for folder, _, names in walk
            for name in names
            if self._wanted.fullmatch(name)
        )

    def _zip(self, matches: Any) -> Iterator[Member]:
        with files.local_copy(self.location) as path:
            if self._official:
                self._official.check(self.location, files.file_digest(path, "md5"))
            with zipfile.ZipFile(path) as archive:
                if self._check_names:
                    self._check_names(archive.namelist(), str(self))
                for entry in archive.infolist():
                    if matches((name := PurePosixPath(entry.filename)).name):
                        self._check_size(name, entry.file_size)
                        yield name, archive.read(entry)

    def _tar(self, matches: Any) -> Iterator[Member]:
        with ExitStack() as stack:
            if self.location.startswith(("http://", "https://")):
                raw: Any = WebFile(self.location)
            else:
                raw = stack.enter_context(
                    stack.enter_context(files.local_copy(self.location)).open("rb")
                )
            hashed = _Hashed(raw)
            stream: Any = io.BufferedReader(hashed, 1 << 20)
            if files.file_name(self.location).endswith("gz"):
                stream = gzip.GzipFile(fileobj=stream)  # Unlike tarfile's own, this checks the CRC.
            archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r|*"))
            while entry := archive.next():
                if self._check_names and archive.offset < FIRST_BYTES:
                    self._check_names([entry.name], str(self))
                archive.members.clear()  # type: ignore[attr-defined]  # BigEarthNet has 8 million.
                if (
                    entry.isfile()
                    and matches(entry.name.rpartition("/")[2])
                    and (file := archive.extractfile(entry))
                ):
                    self._check_size(entry.name, entry.size)
                    yield PurePosixPath(entry.name), file.read()
            while stream.read(1 << 20):
                pass
        if self._official:
            self._official.check(self.location, hashed.md5.hexdigest())

    def _check_size(self, name: object, size: int) -> None:
        if size > LARGEST_MEMBER:
            raise InputError(f"{self}: {name} has {size:,} bytes, which is no chip or label file.")


class _Hashed(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase) -> None:
        self._raw, self.md5 = raw, hashlib.md5(usedforsecurity=False)
        self._done = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._raw.readinto(buffer) or 0
        self.md5.update(buffer[:count])
        if (self._done + count) // LOG_BYTES > self._done // LOG_BYTES:
            log.info("Read %.0f GB of the archive", (self._done + count) / 1e9)
        self._done += count
        return count
