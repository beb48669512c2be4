"""Single chips in any order, as a DataLoader asks for them. Both kinds survive fork and pickle."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Listener
from pathlib import Path
from threading import Thread
from typing import Any
from weakref import finalize

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Pixels
from landsat_bench.formats.chips import read_rows
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.lookup import native_chips
from landsat_bench.storage.store import Store, is_forked


class Unpacked:
    """Small chips, copied once into a temporary file that every worker maps."""

    def __init__(
        self, store: Store, manifest: Manifest, table: pd.DataFrame, layers: list[int]
    ) -> None:
        self._shapes = table[["height", "width"]].to_numpy(np.int64)
        self._starts = np.zeros(len(table), np.int64)
        self._bands = len(layers)
        self._values: Pixels | None = None
        with tempfile.NamedTemporaryFile(prefix="landsat-bench-", delete=False) as file:
            self._path = Path(file.name)
            finalize(self, _remove, self._path, os.getpid())
            for row, chip in native_chips(store, manifest, table):
                self._starts[row] = file.tell() // 2
                file.write(chip[layers].tobytes())

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_values": None}

    def __getitem__(self, row: int) -> Pixels:
        if self._values is None:
            self._values = np.asarray(np.memmap(self._path, np.uint16, "r"))
        start, (height, width) = self._starts.item(row), self._shapes[row].tolist()
        return self._values[start : start + self._bands * height * width].reshape(-1, height, width)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


class InStore:
    """Large chips, each read from the store when it is asked for.

    obstore does not survive a fork, so a forked worker asks the process that holds the dataset.
    """

    def __init__(
        self, store: Store, manifest: Manifest, table: pd.DataFrame, layers: list[int]
    ) -> None:
        self._layers = layers
        self._places = [
            (store.uri, manifest.blocks[block].chips, row)
            for block, row in table[["block", "row"]].to_numpy().tolist()
        ]
        self._owner, self._address = os.getpid(), _serve_forks(os.getpid())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        if not is_forked():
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
