"""Manifests: a dataset whose chips are all stored, with every sample's labels and provenance."""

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
    """The same for the same samples, labels, splits and pixels, however they are packed.

    `table` has the IDENTITY_COLUMNS.
    """
    digest = xxhash.xxh3_128()
    labels = table["labels"].combine_chunks()
    for column in (
        *table.select(["lon", "lat", "primary", "content"]),
        labels.value_lengths(),
        labels.flatten(),
    ):
        digest.update(np.asarray(column).tobytes())
    for name in ("id", "location", "split"):
        texts = pa.LargeListArray.from_arrays(
            [0, len(table)], table[name].fill_null("").combine_chunks()
        )
        digest.update(pc.binary_join(texts, pa.scalar("\0", pa.large_string()))[0].as_buffer())
    return make_key(digest.hexdigest(), labelling.classes, labelling.task_name, labelling.mode)
