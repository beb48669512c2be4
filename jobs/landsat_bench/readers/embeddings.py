"""Finding a model's embeddings by the chips' content, and reading them."""

import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Features, Hashes
from landsat_bench.domain.backbones import Backbone, Precision
from landsat_bench.domain.pixels import RESIZED_SIDE
from landsat_bench.errors import BenchError, DamagedError
from landsat_bench.formats.embeddings import (
    EmbeddingSet,
    ModelSize,
    embedding_folder,
    reference_key,
    set_folder,
    size_folder,
)
from landsat_bench.formats.format1.contents import OldContents
from landsat_bench.formats.format1.keys import old_embedding_folder
from landsat_bench.formats.manifest import Manifest
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import key_of
from landsat_bench.storage.store import Store

ROWS_AT_ONCE = 2048


def scaled(backbone: Backbone, manifests: Sequence[Manifest]) -> Backbone:
    """With what a dataset settles: the pixels that it reads, and the statistics that it takes.

    Those are the train statistics of the paper edition, which is a dataset's last.
    """
    is_wide = backbone.family != "zonal" and backbone.input_size > RESIZED_SIDE
    if is_wide and any(manifest.has_large_chips for manifest in manifests):
        backbone = backbone.model_copy(update={"reads_native": True})
    if not backbone.needs_statistics:
        return backbone
    return backbone.model_copy(update={"scaling": manifests[-1].z_score(backbone.bands)})


class Embeddings:
    """One model's embeddings in a store.

    A factory's are kept apart for each reference that it has matched. New ones go with the first.
    """

    def __init__(
        self, store: Store, backbone: Backbone, precision: Precision, references: Sequence[str] = ()
    ) -> None:
        self._store, self._old_contents = store, OldContents(store)
        model = identity.model(backbone, precision)
        self._keys = [reference_key(name) for name in references] or [model]
        self.key = self._keys[0]
        self._old_folder = old_embedding_folder(backbone, precision)

    def find_set(self, manifest: Manifest) -> str | None:
        """The name of a stored set that covers a manifest, and whose objects are all there."""
        for name in objects.listing(self._store, set_folder(self.key)):
            if key_of(name) == manifest.contents and objects.all_held(
                self._store, EmbeddingSet.load(self._store, name).objects
            ):
                return name
        return None

    def save_set(self, manifest: Manifest, names: Iterable[str]) -> str:
        found = EmbeddingSet(objects=sorted(names))
        return found.save(self._store, set_folder(self.key), manifest.contents)

    def find_size(self) -> str | None:
        return objects.index(self._store, size_folder(self.key)).get(identity.key("size"))

    def save_size(self, size: ModelSize) -> None:
        size.save(self._store, size_folder(self.key), identity.key("size"))

    def survey(
        self, contents: Hashes, *, trust_old: Callable[[str, Hashes], bool] | None = None
    ) -> tuple[list[str], Hashes]:
        """The objects that hold some of these chips, and the chips that none holds.

        `trust_old` is asked of each object of format 1, with the wanted chips in it.
        """
        own = [
            name
            for key in self._keys
            for name in objects.listing(self._store, embedding_folder(key))
        ]
        old = objects.listing(self._store, self._old_folder) if self._old_folder else []
        wanted = pd.Index(pd.unique(contents))
        lacking = np.ones(len(wanted), bool)
        used = []
        for names, read in ((own, self._own_contents), (old, self._old_contents.of)):
            if not lacking.any():
                break
            for name, held in zip(names, objects.in_threads(read, names), strict=True):
                positions = wanted.get_indexer(held)
                positions = positions[(positions >= 0) & lacking[positions]]
                if not len(positions):
                    continue
                if names is old and trust_old and not trust_old(name, wanted.to_numpy()[positions]):
                    continue
                used.append(name)
                lacking[positions] = False
        return used, wanted.to_numpy()[lacking]

    def _own_contents(self, name: str) -> Hashes:
        column = parquet.read_part(
            self._store, name, lambda file: file.read(["content"], use_threads=False)
        )
        return np.asarray(column["content"].to_numpy())


def load_features(
    store: Store, names: Sequence[str], contents: Hashes, old: OldContents | None = None
) -> tuple[Features, dict[str, list[str]]]:
    """The features of these chips, in that order, and a record of what computed them.

    A caller that asks many times gives `old`, so that format 1 is listed only once.
    """
    # Two samples may have the same chip. The first of them is filled, and then copied.
    distinct, firsts, which = np.unique(contents, return_index=True, return_inverse=True)
    rows = pd.Index(distinct)
    rows.get_indexer(rows[:1])  # Builds the lookup table before the threads race to.
    width = parquet.read_part(
        store, names[0], lambda file: file.schema_arrow.field("embedding").type.list_size
    )
    features = np.zeros((len(contents), width), np.float32)
    # Of two objects that hold a chip the first counts, whichever thread is faster.
    source, lock = np.full(len(distinct), len(names)), threading.Lock()
    old_contents = old or OldContents(store)

    def place(number: int) -> dict[str, str]:
        file = parquet.open_file(store, names[number])
        if "content" in file.schema_arrow.names:
            held = file.read(["content"], use_threads=False)["content"].to_numpy()
        else:
            held = old_contents.of(names[number])
        if len(held) != file.metadata.num_rows:
            raise DamagedError(
                f"The provenance of {names[number]} is gone. Run again to rebuild it."
            )
        everywhere = rows.get_indexer(held)
        batches = file.iter_batches(ROWS_AT_ONCE, columns=["embedding"], use_threads=False)
        for batch in batches:
            positions, everywhere = np.split(everywhere, [len(batch)])
            values = parquet.to_matrix(pa.chunked_array([batch["embedding"]]))
            with lock:
                wanted = positions >= 0
                wanted[wanted] = source[positions[wanted]] > number
                source[positions[wanted]] = number
                features[firsts[positions[wanted]]] = values[wanted]
        return dict(parquet.about(file.schema_arrow)["ran"])

    records = objects.in_threads(place, range(len(names)), threads=4)
    if absent := np.count_nonzero(source == len(names)):
        raise BenchError(f"{names[0].rpartition('/')[0]} has no embedding for {absent:,} chips.")
    repeats = np.flatnonzero(firsts[which] != np.arange(len(contents)))
    features[repeats] = features[firsts[which[repeats]]]
    keys = dict.fromkeys(key for ran in records for key in ran)
    return features, {key: sorted({ran.get(key, "unknown") for ran in records}) for key in keys}
