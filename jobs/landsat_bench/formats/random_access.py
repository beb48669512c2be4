"""Single chips in any order, as a DataLoader asks for them. Both kinds survive fork and pickle."""

import os
import tempfile
from pathlib import Path
from typing import Any
from weakref import finalize

import numpy as np
import pandas as pd

from landsat_bench.formats.chips import Pixels, read_rows
from landsat_bench.formats.lookup import native_chips
from landsat_bench.formats.manifest import Manifest
from landsat_bench.store import Store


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
        start, (height, width) = self._starts[row], self._shapes[row].tolist()
        return self._values[start : start + self._bands * height * width].reshape(-1, height, width)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


class InStore:
    """Large chips, each read from the store when it is asked for."""

    def __init__(
        self, store: Store, manifest: Manifest, table: pd.DataFrame, layers: list[int]
    ) -> None:
        self._uri, self._layers = store.uri, layers
        self._places = [
            (sample_id, manifest.blocks[block].chips, row)
            for sample_id, block, row in table[["id", "block", "row"]].to_numpy()
        ]
        # A connection belongs to the process that made it.
        self._stores = {os.getpid(): store}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stores": {}}

    def __getitem__(self, row: int) -> Pixels:
        if os.getpid() not in self._stores:
            self._stores[os.getpid()] = Store(self._uri)
        sample_id, name, row_in_block = self._places[row]
        return read_rows(self._stores[os.getpid()], name, [row_in_block])[sample_id][self._layers]
