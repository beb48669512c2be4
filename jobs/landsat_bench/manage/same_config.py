"""Whether a run was of a config: the same file, or a staged or moved copy of it."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landsat_bench.config.dataset import DATASET_LOCATIONS
from landsat_bench.config.schema import BackboneConfig, Config
from landsat_bench.domain.backbones import BUILT_IN
from landsat_bench.formats.run import Run
from landsat_bench.prepare.backbones import without_torchgeo
from landsat_bench.prepare.spatial import USUAL_KM
from landsat_bench.storage import files

# Beside its catalogue, datasets and backbones, these make a config another experiment.
SETTINGS = ("protocol", "solver", "seed", "thermal", "max_chip_cloud", "precision")
LOCATIONS = ("url", "weights", *DATASET_LOCATIONS)

Fields = dict[str, Any]


def is_run_of(run: Run, config: Config, backbones: Collection[str]) -> bool:
    """Options such as `--datasets` and `--edition` may have changed it. Only `backbones` matter."""
    ours, theirs = config.model_dump(mode="json"), run.config
    if not theirs or any(ours[key] != theirs.get(key) for key in SETTINGS):
        return False
    places = _Places(config.store, theirs["store"])
    if not places.agree(ours["catalog"], theirs["catalog"], ["url", "collection"]):
        return False

    datasets = {entry["name"]: entry for entry in ours["datasets"]}
    for entry in theirs["datasets"]:
        if (own_dataset := datasets.get(entry["name"])) is None:
            return False
        # `stage` turns a source with its split lists, or a map, into one table in the store.
        tables = f"{theirs['store']}/sources/"
        is_staged = any((entry.get(key) or "").startswith(tables) for key in DATASET_LOCATIONS)
        # Release 0.1.0 knew no `overlap`, and it changes no score.
        keys = own_dataset.keys() - {"overlap", *(DATASET_LOCATIONS if is_staged else ())}
        if not places.agree(own_dataset, entry, keys):
            return False

    defined = {name: BackboneConfig(name=name) for name in BUILT_IN}
    defined |= {entry.name: entry for entry in config.backbones}
    for entry in theirs["backbones"]:
        if entry["name"] in backbones:
            if (own := defined.get(entry["name"])) is None:
                return False
            # `stage` looks a torchgeo name up, and adds a factory's digest.
            fields = (own if entry["torchgeo"] else without_torchgeo(own)).model_dump(mode="json")
            if not places.agree(fields, entry, entry.keys() - {"code_sha256", "sha256"}):
                return False
    return True


@dataclass(frozen=True)
class _Places:
    """Compares our entries with a run's, each with the paths that it has beside its own store."""

    our_store: str
    their_store: str

    def agree(self, ours: Fields, theirs: Fields, keys: Iterable[str]) -> bool:
        return all(self._same(key, ours.get(key), theirs.get(key)) for key in keys)

    def _same(self, key: str, ours: Any, theirs: Any) -> bool:
        # Release 0.1.0 recorded the usual side where none was given.
        if key == "block_km":
            return bool((ours or USUAL_KM) == (theirs or USUAL_KM))
        if ours == theirs or not ours or not theirs:
            return bool(ours == theirs)
        if key == "factory":
            our_file, our_function = ours.rsplit(":", 1)
            their_file, their_function = theirs.rsplit(":", 1)
            return our_function == their_function and self._same("url", our_file, their_file)
        if key not in LOCATIONS:
            return False
        if staged := files.STAGED.search(theirs):
            return os.path.isfile(ours) and files.file_digest(Path(ours)) == staged[1]
        return files.is_same_place(ours, self.our_store, theirs, self.their_store)
