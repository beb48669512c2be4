"""The result objects of a store, so that each is computed once."""

from typing import Any

import pandas as pd
import pyarrow as pa

from landsat_bench.storage import objects, parquet
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store

FOLDERS = ("scores", "predictions", "curves", "drift", "inspections")


class ResultCache:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._held = {folder: objects.index(store, folder) for folder in FOLDERS}

    def find(self, folder: str, key: str) -> str | None:
        return self._held[folder].get(key)

    def save(self, folder: str, key: str, table: pa.Table | pd.DataFrame, **about: Any) -> str:
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False)
        self._held[folder][key] = parquet.save_table(self.store, folder, key, table, **about)
        return self._held[folder][key]

    def save_document(self, folder: str, key: str, document: Document) -> str:
        self._held[folder][key] = document.save(self.store, folder, key)
        return self._held[folder][key]

    def read(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(parquet.load_table(self.store, name).to_pandas())
