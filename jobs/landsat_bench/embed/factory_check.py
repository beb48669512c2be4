"""Whether a factory still gives the model that some embeddings were made with.

Its key has its own file, but not the modules that it imports or the files that it loads. Its
weights and its features for a few chips show those.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Features, Hashes, Pixels
from landsat_bench.domain.backbones import Backbone
from landsat_bench.embed.checkpoints import state_digest
from landsat_bench.embed.inference import Network
from landsat_bench.embed.models import build
from landsat_bench.formats.embeddings import Reference
from landsat_bench.formats.format1.contents import OldContents
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.chips import model_inputs, with_chips
from landsat_bench.readers.embeddings import load_features
from landsat_bench.storage import objects
from landsat_bench.storage.keys import key_of, make_key
from landsat_bench.storage.store import Store

REFERENCE_CHIPS = 4
# A share of a chip's norm. Rounding stays below it, and a false alarm only costs time.
SAME = 1e-5
# Stored embeddings come from a rewritten model, and perhaps from half precision.
SAME_AS_STORED = {"float32": 2e-4, "float16": 2e-2, "bfloat16": 5e-2}


class Factory:
    """A factory's model, held against what the store has seen of it."""

    def __init__(
        self, store: Store, backbone: Backbone, config: Config, manifests: Sequence[Manifest]
    ) -> None:
        self._store, self._backbone, self._manifests = store, backbone, manifests
        self._old = OldContents(store)
        model = build(backbone, store)
        self._state = state_digest(model)
        self._key = identity.model(backbone, config.precision)
        self.network = Network(model, backbone, config)

    def references(self) -> list[str]:
        """The stored references that it matches, or else a new one."""
        matching = []
        for name in objects.listing(self._store, Reference.folder(self._key)):
            if key_of(name) == make_key(self._state):
                reference = Reference.load(self._store, name)
                if _agree(self.network.exactly(reference.chips), reference.features, SAME):
                    matching.append(name)
        if matching:
            return matching
        chips = self._reference_chips()
        return [
            Reference(self._state, chips, self.network.exactly(chips)).save(self._store, self._key)
        ]

    def made(self, embeddings: str, contents: Hashes) -> bool:
        """Whether it gives what an object that has no reference holds, for one of its chips."""
        stored, ran = load_features(self._store, [embeddings], contents[:1], self._old)
        if ran.get("state") != [self._state]:
            return False
        for manifest, table in zip(self._manifests, self._tables, strict=True):
            for chip in self._read(manifest, table[table["content"] == contents[0]].head(1)):
                return _agree(
                    self.network.exactly(chip[None]), stored, SAME_AS_STORED[ran["precision"][0]]
                )
        return False

    @cached_property
    def _tables(self) -> list[pd.DataFrame]:
        columns = ["id", "status", "pack", "row", "content"]
        return [
            with_chips(manifest.read(self._store, columns), None) for manifest in self._manifests
        ]

    def _read(self, manifest: Manifest, rows: pd.DataFrame) -> list[Pixels]:
        layers = [manifest.bands.index(band) for band in self._backbone.bands]
        return [chip[layers] for chip in model_inputs(self._store, manifest, rows).values()]

    def _reference_chips(self) -> Pixels:
        """A few of the dataset's, and one that runs from fill to saturation, as few real ones do."""
        table = self._tables[0]
        chips = self._read(self._manifests[0], table.sort_values("content").head(REFERENCE_CHIPS))
        height, width = (min(chip.shape[axis] for chip in chips) for axis in (1, 2))
        real = np.array([chip[:, :height, :width] for chip in chips])
        ramp = np.linspace(0, 0xFFFF, height * width).reshape(height, width).astype(np.uint16)
        return np.concatenate([real, np.broadcast_to(ramp, real[:1].shape)])


def _agree(features: Features, expected: Features, tolerance: float) -> bool:
    if features.shape != expected.shape or (np.isfinite(features) != np.isfinite(expected)).any():
        return False
    ours, theirs = (
        np.where(np.isfinite(both), both, 0).astype(np.float64) for both in (features, expected)
    )
    errors = np.linalg.norm(ours - theirs, axis=1)
    return bool((errors <= tolerance * np.linalg.norm(theirs, axis=1)).all())
