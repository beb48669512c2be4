"""Manifests: a dataset whose chips are all stored, with every sample's labels and provenance."""

from functools import cached_property

import pandas as pd

from landsat_bench.domain.backbones import Scaling
from landsat_bench.domain.labels import Labelling
from landsat_bench.errors import DamagedError
from landsat_bench.formats.blocks import BlockIndex, StoredBlock
from landsat_bench.formats.plan import Layout, PlannedDataset
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import Record, digest_of, make_key
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store


class SplitCount(Record):
    """What a split is scored on: samples, or locations in the time-series mode."""

    present: int
    missing: int


class Manifest(Document):
    table: str
    labelling: Labelling
    bands: tuple[str, ...]
    blocks: list[StoredBlock]
    # How many samples of each block have a chip.
    chip_counts: list[int]
    splits: dict[str, SplitCount]
    reasons: dict[str, int]
    train_mean: list[float]
    train_std: list[float]
    simulated: bool

    def z_score(self, bands: tuple[str, ...]) -> Scaling:
        columns = [self.bands.index(band) for band in bands]
        # A constant band has nothing to scale.
        return Scaling(
            mean=[self.train_mean[i] for i in columns],
            std=[self.train_std[i] or 1 for i in columns],
        )

    def read(self, store: Store, columns: list[str] | None = None) -> pd.DataFrame:
        """One row a sample, in the order of ids. `block` and `row` say where its chip is."""
        return parquet.load_table(store, self.table, columns).to_pandas()


class Manifests:
    """Finds the manifest of a planned dataset from listings of the store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._blocks = BlockIndex(store)

    def stored_blocks(self, layout: str) -> list[StoredBlock | None]:
        return [
            self._blocks.find(block.key, large=block.large)
            for block in Layout.load(self.store, layout).blocks
        ]

    def key(self, dataset: PlannedDataset, layout: str) -> str | None:
        """None while any block is missing."""
        blocks = self.stored_blocks(layout)
        if None in blocks:
            return None
        return make_key(digest_of(dataset.samples), blocks)

    def name(self, dataset: PlannedDataset, layout: str) -> str | None:
        return self._manifests.get(self.key(dataset, layout) or "")

    def find(self, dataset: PlannedDataset, layout: str | None) -> Manifest | None:
        name = layout and self.name(dataset, layout)
        manifest = Manifest.load(self.store, name) if name else None
        return manifest if manifest and manifest.table in self._tables else None

    def require(self, dataset: PlannedDataset) -> Manifest:
        if manifest := self.find(dataset, dataset.layout):
            return manifest
        raise DamagedError(
            f"{dataset.name} is not acquired and sealed in {self.store.uri}. Run the whole job"
            " again."
        )

    @cached_property
    def _manifests(self) -> dict[str, str]:
        return objects.index(self.store, "manifests")

    @cached_property
    def _tables(self) -> set[str]:
        return set(objects.newest_first(self.store, "manifest-tables"))
