"""Embeddings: features by the chips' content, in a folder for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from landsat_bench.domain.arrays import Features, Hashes, Pixels
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store


class EmbeddingSet(Document):
    """The objects that together hold one model's features for all of a manifest's chips."""

    objects: list[str]


class ModelSize(Document):
    """`flops` are for one chip, and are None for a model whose operations cannot be followed."""

    parameters: int
    flops: int | None


def size_folder(model: str) -> str:
    return f"model-sizes/{model}"


def embedding_folder(model: str) -> str:
    return f"embeddings/{model}"


def set_folder(model: str) -> str:
    return f"embedding-sets/{model}"


def reference_key(reference: str) -> str:
    """What stands for the model's key, for the embeddings that go with a factory's reference."""
    return make_key(reference)


def save_embeddings(
    store: Store,
    model_key: str,
    ids: Sequence[str],
    contents: Hashes,
    features: Features,
    **about: Any,
) -> str:
    columns = {"id": pa.array(ids, pa.string()), "content": contents}
    table = pa.table(columns | {"embedding": parquet.from_matrix(features)})
    key = make_key(contents.tobytes())
    return parquet.save_table(store, embedding_folder(model_key), key, table, **about)


@dataclass(frozen=True)
class Reference:
    """How a factory's model behaved when some embeddings were made: its weights, and a few chips."""

    state: str
    chips: Pixels
    features: Features

    @staticmethod
    def folder(model: str) -> str:
        return f"references/{model}"

    def save(self, store: Store, model: str) -> str:
        table = pa.table(
            {
                "pixels": [chip.tobytes() for chip in self.chips],
                "embedding": parquet.from_matrix(self.features),
            }
        )
        about = {"state": self.state, "shape": self.chips.shape}
        return parquet.save_table(store, self.folder(model), make_key(self.state), table, **about)

    @classmethod
    def load(cls, store: Store, name: str) -> Self:
        table = parquet.load_table(store, name)
        about = parquet.about(table.schema)
        chips = np.frombuffer(bytearray().join(table["pixels"].to_pylist()), "<u2")
        features = parquet.to_matrix(table["embedding"])
        return cls(about["state"], chips.reshape(about["shape"]), features)
