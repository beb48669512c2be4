"""Embeddings: one object for each block and model, in a folder for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.domain.arrays import Features
from landsat_bench.domain.backbones import Backbone, Precision
from landsat_bench.errors import BenchError
from landsat_bench.formats.blocks import StoredBlock
from landsat_bench.formats.manifest import Manifest, Manifests
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import derived_key, make_key
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Embeddings:
    """One backbone's embeddings of one dataset: what is stored and what is still to make."""

    # With the dataset's statistics as its scaling, where it takes them.
    backbone: Backbone
    folder: str
    stored: dict[str, str]
    manifest: Manifest
    paper_manifest: Manifest | None

    def missing(self) -> dict[StoredBlock, int]:
        """The blocks still to embed, and how many chips each has."""
        wanted = _filled(self.manifest) | (
            _filled(self.paper_manifest) if self.paper_manifest else {}
        )
        return {block: count for block, count in wanted.items() if _key(block) not in self.stored}

    def names(self, manifest: Manifest) -> list[str] | None:
        """The objects that cover a manifest, or None while any is missing."""
        keys = [_key(block) for block in _filled(manifest)]
        return (
            [self.stored[key] for key in keys] if all(key in self.stored for key in keys) else None
        )

    def save(
        self,
        store: Store,
        block: StoredBlock,
        ids: Sequence[str],
        features: Features,
        ran: dict[str, str],
    ) -> None:
        table = pa.table(
            {"id": pa.array(ids, pa.string()), "embedding": parquet.from_matrix(features)}
        )
        parquet.save_table(
            store, self.folder, _key(block), table, model=self.backbone.identity(), ran=ran
        )


def find_embeddings(
    manifests: Manifests, plan: Plan, dataset: PlannedDataset, backbones: Sequence[Backbone]
) -> list[Embeddings]:
    manifest = manifests.require(dataset)
    paper = manifests.find(dataset, dataset.paper_layout)
    found = []
    for backbone in backbones:
        if backbone.needs_statistics:
            if dataset.paper_layout and paper is None:
                raise BenchError(
                    f"The paper edition of {dataset.name} is not sealed. Run the whole job again."
                )
            backbone = backbone.model_copy(
                update={"scaling": (paper or manifest).z_score(backbone.bands)}
            )
        precision: Precision = "auto" if backbone.family == "zonal" else plan.config.precision
        folder = f"embeddings/{make_key(backbone.identity(), precision)}"
        found.append(
            Embeddings(backbone, folder, objects.index(manifests.store, folder), manifest, paper)
        )
    return found


def load_features(
    store: Store, names: Sequence[str], ids: "pd.Series[str]"
) -> tuple[Features, dict[str, Any]]:
    """The features of `ids`, in that order, and a record of what computed them."""
    rows = pd.Index(ids, dtype=object)
    rows.get_indexer(rows[:1])  # Builds the lookup table before the threads race to.
    width = parquet.open_file(store, names[0]).schema_arrow.field("embedding").type.list_size
    features = np.zeros((len(rows), width), np.float32)
    found = np.zeros(len(rows), bool)

    def place(name: str) -> dict[str, str]:
        file = parquet.open_file(store, name)
        for batch in file.iter_batches(batch_size=2048, use_threads=False):
            positions = rows.get_indexer(pd.Index(batch["id"].to_pylist(), dtype=object))
            wanted = positions >= 0
            features[positions[wanted]] = parquet.to_matrix(pa.chunked_array([batch["embedding"]]))[
                wanted
            ]
            found[positions[wanted]] = True
        return dict(parquet.about(file.schema_arrow)["ran"])

    records = objects.in_threads(place, names, threads=4)
    ran = {key: sorted({record[key] for record in records}) for key in records[0]}
    if not found.all():
        raise BenchError(
            f"{names[0].rpartition('/')[0]} has no embedding for sample {rows[~found][0]!r}."
        )
    if len(ran.get("state", ())) > 1:
        raise BenchError(
            "The factory gave different weights for different blocks. Raise the backbone's"
            " `version`."
        )
    return features, ran


def _filled(manifest: Manifest) -> dict[StoredBlock, int]:
    return {
        block: count
        for block, count in zip(manifest.blocks, manifest.chip_counts, strict=True)
        if count
    }


def _key(block: StoredBlock) -> str:
    return derived_key(block.chips)
