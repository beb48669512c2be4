"""Manifests: a dataset whose chips are all stored, with every sample's labels and provenance."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pydantic import Field

from landsat_bench.domain.arrays import Hashes
from landsat_bench.domain.backbones import Scaling
from landsat_bench.domain.labels import Labelling
from landsat_bench.formats.chips import ChipFiles
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import Record, make_key
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store

# The columns that say how a chip is stored, and that users are not shown.
STORAGE_COLUMNS = ["pack", "row", "content"]
IDENTITY_COLUMNS = ["id", "location", "lon", "lat", "labels", "split", "primary", "content"]


class SplitCount(Record):
    """What a split is scored on: samples, or locations in the time-series mode."""

    present: int
    missing: int


class Manifest(Document):
    table: str
    labelling: Labelling
    bands: tuple[str, ...]
    packs: list[ChipFiles]
    # The tables that its verdicts are from, and how many of those verdicts are in doubt.
    verdicts: list[str]
    in_doubt: int
    # All that a score depends on, and the chips' content alone. See `dataset_identity`.
    identity: str
    contents: str
    splits: dict[str, SplitCount]
    reasons: dict[str, int]
    train_mean: list[float]
    train_std: list[float]
    simulated: bool
    # By scene, the chips whose numbers cannot be those of Collection 2.
    unscaled: dict[str, int] = Field(default_factory=dict)
    # The side that published chips are resized to for every method.
    copy_side: int | None = None

    @property
    def has_large_chips(self) -> bool:
        return not self.copy_side and any(pack.resized for pack in self.packs)

    @property
    def names(self) -> list[str]:
        """The objects that it needs."""
        return [self.table, *self.verdicts, *(name for pack in self.packs for name in pack.names)]

    def z_score(self, bands: tuple[str, ...]) -> Scaling:
        columns = [self.bands.index(band) for band in bands]
        # A constant band has nothing to scale.
        return Scaling(
            mean=[self.train_mean[i] for i in columns],
            std=[self.train_std[i] or 1 for i in columns],
        )

    def read(self, store: Store, columns: list[str] | None = None) -> pd.DataFrame:
        """One row a sample, in the order of ids. `pack` and `row` say where its chip is."""
        return self.read_arrow(store, columns).to_pandas()

    def read_contents(self, store: Store) -> Hashes:
        """Those of the samples that have a chip."""
        contents = self.read_arrow(store, ["content"])["content"].to_numpy()
        return np.asarray(contents[contents != 0])

    def read_arrow(self, store: Store, columns: list[str] | None = None) -> pa.Table:
        return parquet.load_table(store, self.table, columns)


def dataset_identity(table: pa.Table, labelling: Labelling) -> str:
    """The same for the same samples, labels, splits and pixels, however they are packed."""
    digest = columns_digest(table.select(IDENTITY_COLUMNS).columns)
    return make_key(digest, labelling.classes, labelling.task_name, labelling.mode)


def columns_digest(columns: Iterable[pa.ChunkedArray]) -> str:
    """Of a manifest's texts, lists and numbers."""
    digest = xxhash.xxh3_128()
    for column in columns:
        values = column.combine_chunks()
        if pa.types.is_large_string(values.type):
            texts = pa.LargeListArray.from_arrays([0, len(values)], values.fill_null(""))
            digest.update(pc.binary_join(texts, pa.scalar("\0", pa.large_string()))[0].as_buffer())
        elif pa.types.is_list(values.type):
            digest.update(np.asarray(values.value_lengths()).tobytes())
            digest.update(np.asarray(values.flatten()).tobytes())
        else:
            digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()
