"""Single chips in any order, as a DataLoader asks for them. Both kinds survive copy, fork and pickle."""

import mmap
import os
import secrets
import sys
import tempfile
from contextlib import suppress
from functools import cache
from multiprocessing import AuthenticationError, current_process, reduction
from multiprocessing.connection import Client, Listener
from multiprocessing.context import get_spawning_popen
from threading import Thread
from typing import IO, Any, Self
from weakref import WeakValueDictionary, finalize

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Pixels
from landsat_bench.formats.chips import read_rows
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.chips import native_chips
from landsat_bench.storage.store import Store, is_forked


class Unpacked:
    """Small chips, copied once into a temporary file that every worker maps.

    The file has no name, so the system frees it with its last user, however that one ends.
    """

    def __init__(
        self, store: Store, manifest: Manifest, table: pd.DataFrame, layers: list[int]
    ) -> None:
        self._origin = (store.uri, manifest, table[["id", "pack", "height", "width"]], layers)
        self._token = secrets.token_hex(16)
        self._shapes = table[["height", "width"]].to_numpy(np.int64)
        self._starts = np.zeros(len(table), np.int64)
        self._bands = len(layers)
        file = tempfile.TemporaryFile(prefix="landsat-bench-")  # noqa: SIM115
        for row, chip in native_chips(store, manifest, table):
            self._starts[row] = file.tell() // 2
            file.write(chip[layers].tobytes())
        file.flush()
        self._map(file)

    def _map(self, file: IO[bytes]) -> None:
        self._file, self._values = file, np.zeros(0, np.uint16)
        if len(self._starts):
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._values = np.frombuffer(mapped, np.uint16)
        finalize(self, file.close)
        _unpacked[self._token] = self

    def __getitem__(self, row: int) -> Pixels:
        start, (height, width) = self._starts.item(row), self._shapes[row].tolist()
        return self._values[start : start + self._bands * height * width].reshape(-1, height, width)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack_again, (self._token, *self._origin)


_unpacked: WeakValueDictionary[str, Unpacked] = WeakValueDictionary()


def _unpack_again(token: str, uri: str, *origin: Any) -> Unpacked:
    """A pickle shares its original's file while that is open here, and else reads the store."""
    return _unpacked.get(token) or Unpacked(Store(uri), *origin)


def _send(chips: Unpacked) -> tuple[Any, ...]:
    """A spawned worker is handed the open file."""
    fields = {
        name: value for name, value in vars(chips).items() if name not in ("_file", "_values")
    }
    return _receive, (reduction.DupFd(chips._file.fileno()), fields)


def _receive(descriptor: Any, fields: dict[str, Any]) -> Unpacked:
    chips = Unpacked.__new__(Unpacked)
    vars(chips).update(fields)
    chips._map(os.fdopen(descriptor.detach(), "rb"))
    return chips


if sys.platform != "win32":
    reduction.register(Unpacked, _send)


class InStore:
    """Large chips, each read from the store when it is asked for.

    obstore does not survive a fork, so a forked worker asks the process that holds the dataset.
    So does a fork server's child, whose environment, with its credentials, may be out of date.
    """

    def __init__(
        self, store: Store, manifest: Manifest, table: pd.DataFrame, layers: list[int]
    ) -> None:
        self._layers = layers
        self._places = [
            (store.uri, manifest.packs[pack].chips, row)
            for pack, row in table[["pack", "row"]].to_numpy().tolist()
        ]
        self._owner, self._address = os.getpid(), _serve_forks(os.getpid())

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        return vars(self), getattr(get_spawning_popen(), "method", None) == "forkserver"

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        fields, is_from_fork_server = state
        vars(self).update(fields)
        if not is_from_fork_server and not is_forked():
            self._owner, self._address = os.getpid(), _serve_forks(os.getpid())

    def __getitem__(self, row: int) -> Pixels:
        if os.getpid() == self._owner:
            return _read(*self._places[row])[self._layers]
        with Client(self._address, authkey=current_process().authkey) as owner:
            owner.send(self._places[row])
            reply: Pixels | Exception = owner.recv()
        if isinstance(reply, Exception):
            raise reply
        return reply[self._layers]


_store = cache(Store)


def _read(uri: str, name: str, row: int) -> Pixels:
    [chip] = read_rows(_store(uri), name, [row]).values()
    return chip


@cache
def _serve_forks(process: int) -> Any:
    """The address of a private socket, on which this process reads chips for its children."""
    listener = Listener(backlog=128, authkey=current_process().authkey)

    def answer(child: Any) -> None:
        with child, suppress(EOFError, OSError):  # A DataLoader may stop its worker at any time.
            place = child.recv()
            try:
                reply: object = _read(*place)
            except Exception as error:
                reply = error
            child.send(reply)

    def accept() -> None:
        while True:
            with suppress(EOFError, ConnectionError, AuthenticationError):
                Thread(target=answer, args=(listener.accept(),), daemon=True).start()

    Thread(target=accept, daemon=True).start()
    return listener.address
