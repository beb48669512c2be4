"""Finding a dataset in a store by its name, for readers that have no plan."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.labels import SPLITS
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.chips import read_block
from landsat_bench.formats.manifest import Manifest, Manifests
from landsat_bench.formats.plan import Plan, PlannedDataset, plans
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Found:
    manifests: Manifests
    plan: Plan
    dataset: PlannedDataset
    manifest: Manifest


def find_dataset(store: Store, name: str, edition: str, backbone: str | None = None) -> Found:
    """The dataset as it was last run. `landsat-9` means the latest of those editions."""
    held = [plan for plan in plans(store).values() if plan.edition.startswith(edition)]
    names = {dataset.name: None for plan in held for dataset in plan.datasets}
    if name not in names:
        hint = did_you_mean(name, names) if names else "Run `landsat-bench run` first."
        raise InputError(f"{store.uri} has no dataset {name!r} in edition {edition}. {hint}")
    held = [plan for plan in held if any(dataset.name == name for dataset in plan.datasets)]
    if backbone:
        names = {known.name: None for plan in held for known in plan.backbones}
        if backbone not in names:
            raise InputError(
                f"{backbone!r} has not been run on {name!r}. {did_you_mean(backbone, names)}"
            )
        held = [plan for plan in held if any(known.name == backbone for known in plan.backbones)]
    plan, manifests = max(held, key=lambda plan: plan.edition), Manifests(store)
    return Found(manifests, plan, plan.dataset(name), manifests.require(plan.dataset(name)))


def with_chips(table: pd.DataFrame, split: str | None) -> pd.DataFrame:
    if split is not None and split not in SPLITS:
        raise InputError(f"Unknown split {split!r}. {did_you_mean(split, SPLITS)}")
    table = table[table["status"] == "ok"]
    return (table if split is None else table[table["split"] == split]).reset_index(drop=True)


def native_chips(
    store: Store, manifest: Manifest, table: pd.DataFrame
) -> Iterator[tuple[int, Pixels]]:
    """The pixels of a manifest's rows, each with its position in `table`, one block at a time."""
    ids = table["id"].to_numpy()
    for block, rows in table.groupby("block").indices.items():
        chips = read_block(store, manifest.blocks[block].chips)
        yield from ((row, chips[ids[row]]) for row in rows)
