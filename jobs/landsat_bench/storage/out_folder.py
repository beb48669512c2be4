"""A folder that a command shares with the user, in which it touches only what it wrote itself."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from landsat_bench.errors import InputError, first_few
from landsat_bench.storage.digests import file_checksum
from landsat_bench.storage.keys import checksum


class OutFolder:
    """A hidden file lists what was written, with digests. A file that was edited is the user's.

    Each `kind` of command has a list of its own, so results never replace a demo's inputs.
    `unlisted` finds our files in a folder that has no list.
    """

    def __init__(self, path: Path, kind: str, unlisted: Callable[[Path], Iterable[str]]) -> None:
        self.path, self._list = path, path / f".landsat-bench-{kind}"
        self._digests: dict[str, set[str]] = defaultdict(set)
        # The files that were found to be ours, each with its state at that moment.
        self._checked: dict[str, tuple[int, int]] = {}
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Choose another folder."
            ) from None
        if self._list.exists():
            self._read_list()
        else:
            for name in unlisted(path):
                self._digests[name].add(file_checksum(path / name))

    def claim(self, names: Iterable[str]) -> None:
        """Fail before the work, and not after it, if one of these names is taken."""
        if taken := sorted({other for name in names if (other := self._in_the_way(name))}):
            raise InputError(
                f"This command would overwrite {first_few(self.path / name for name in taken)},"
                " which it did not write or which was edited since. Move that away, or choose"
                " another folder."
            )

    def write(self, contents: Iterable[tuple[str, bytes]]) -> None:
        """Leave exactly these files, beside the user's own."""
        self._write_list()
        written = {}
        with self._list.open("a", buffering=1) as listed:
            for name, content in contents:
                self.claim([name])
                written[name] = {digest := checksum(content)}
                if self._digests.get(name) != written[name] or not self._is_ours(name):
                    # Listed first, so that a kill leaves no file that we would not know again.
                    listed.write(json.dumps([name, digest]) + "\n")
                    self._replace(self.path / name, content)
        for name in self._digests.keys() - written.keys():
            if self._is_ours(name):
                self._remove(name)
        self._digests = defaultdict(set, written)
        self._write_list()

    def _in_the_way(self, name: str) -> str | None:
        if os.path.lexists(self.path / name):
            return None if self._is_ours(name) else name
        for folder in PurePosixPath(name).parents[:-1]:
            if os.path.lexists(self.path / folder) and not (self.path / folder).is_dir():
                return str(folder)
        return None

    def _is_ours(self, name: str) -> bool:
        file = self.path / name
        if name not in self._digests or file.is_symlink() or not file.is_file():
            return False
        state = file.stat()
        if self._checked.get(name) != (state.st_size, state.st_ctime_ns):
            if file_checksum(file) not in self._digests[name]:
                return False
            self._checked[name] = (state.st_size, state.st_ctime_ns)
        return True

    def _replace(self, file: Path, content: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial_file = file.with_name(f"{self._list.name}-{os.getpid()}.part")
        try:
            partial_file.write_bytes(content)
            partial_file.replace(file)
        finally:
            partial_file.unlink(missing_ok=True)

    def _remove(self, name: str) -> None:
        (self.path / name).unlink()
        with suppress(OSError):  # The folder holds more.
            for folder in PurePosixPath(name).parents[:-1]:
                (self.path / folder).rmdir()

    def _read_list(self) -> None:
        for line in self._list.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A kill may have cut the last line short.
                name, digest = json.loads(line)
                if not Path(name).is_absolute() and ".." not in Path(name).parts:
                    self._digests[name].add(digest)

    def _write_list(self) -> None:
        lines = (
            json.dumps([name, digest]) + "\n"
            for name, digests in sorted(self._digests.items())
            for digest in sorted(digests)
        )
        self._replace(self._list, "".join(lines).encode())
