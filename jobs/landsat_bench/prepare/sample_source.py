"""Sample sources: whatever gives a dataset its whole table, before any split or subset."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

import pyarrow as pa

from landsat_bench.config.dataset import READING_KEYS, DatasetConfig
from landsat_bench.config.schema import Config
from landsat_bench.domain import identity
from landsat_bench.domain.labels import Labelling
from landsat_bench.errors import InputError
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare import sources
from landsat_bench.prepare.imagery import open_imagery
from landsat_bench.prepare.own.table_file import open_table
from landsat_bench.prepare.own.user_table import read_samples
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store


class SampleSource(Protocol):
    # What messages call it.
    name: str

    def fingerprint(self) -> object:
        """Changes whenever the files do. With `read_as`, it says what the table would be."""

    def read(self) -> tuple[pa.Table, Labelling]:
        """The table, in the samples format."""


@contextmanager
def open_source(store: Store, dataset: DatasetConfig, config: Config) -> Iterator[SampleSource]:
    """Files that had to be downloaded last until the end of the block."""
    with ExitStack() as stack:
        if not dataset.is_own:
            yield _PaperSource(store, dataset)
        elif is_staged_table(location := dataset.samples or str(dataset.labels_from)):
            yield _StagedSource(location, dataset, config)
        elif dataset.labels_from:
            # Here, because it loads GDAL.
            from landsat_bench.prepare.maps.source import MapSource

            imagery = open_imagery(store, config) if dataset.is_drawn else None
            yield MapSource(dataset, config, imagery, stack)
        else:
            yield _TableSource(dataset, stack)


def read_as(dataset: DatasetConfig, config: Config) -> str:
    """The options that change what a source's files are read as."""
    fields = dataset.model_dump(include={*READING_KEYS, "chip_size", "split"}, exclude_none=True)
    return make_key(fields, [dataset.limit, config.seed] if dataset.is_drawn else None)


def stage_table(store: Store, dataset: DatasetConfig, config: Config) -> str:
    """Store the whole table, so that pods need none of the files. Return its URI."""
    options = read_as(dataset, config)
    with open_source(store, dataset, config) as source:
        key = identity.key("samples", origin=source.fingerprint(), read_as=options)
        if not (name := objects.index(store, "sources").get(key)):
            table, labelling = source.read()
            about = {"labelling": labelling.model_dump(), "read_as": options}
            name = parquet.save_table(store, "sources", key, table, **about)
    return f"{store.uri}/{name}"


def is_staged_table(location: str) -> bool:
    found = re.search(r"/(sources/[^/]+)$", location)
    return bool(found and objects.NAME.fullmatch(found[1]))


class _TableSource:
    def __init__(self, dataset: DatasetConfig, stack: ExitStack) -> None:
        self._dataset = dataset
        self._file = open_table(str(dataset.samples), dataset.layer, stack)
        self.name = self._file.name

    def fingerprint(self) -> object:
        return self._file.fingerprint()

    def read(self) -> tuple[pa.Table, Labelling]:
        return read_samples(self._file, self._dataset).to_table(self.name)


class _PaperSource:
    def __init__(self, store: Store, dataset: DatasetConfig) -> None:
        self.name = redact(dataset.source or dataset.name)
        self._store, self._paper_name = store, dataset.paper_name
        self._table = sources.stored_table(store, dataset)

    def fingerprint(self) -> object:
        return [self._paper_name, digest_of(self._table)]

    def read(self) -> tuple[pa.Table, Labelling]:
        table = parquet.load_table(self._store, self._table)
        return table, labelling_of(table.schema)


class _StagedSource:
    def __init__(self, location: str, dataset: DatasetConfig, config: Config) -> None:
        self.name, self._read_as = location, read_as(dataset, config)
        self._root, _, self._table = location.rpartition("/sources/")

    def fingerprint(self) -> object:
        return digest_of(self._table)

    def read(self) -> tuple[pa.Table, Labelling]:
        table = parquet.load_table(objects.open_store(self._root), f"sources/{self._table}")
        if parquet.about(table.schema).get("read_as") != self._read_as:
            raise InputError(
                f"{self.name} was made by `stage` for other options than this dataset has now. Change"
                " the first config, and stage that again."
            )
        return table, labelling_of(table.schema)
