"""`compare`: which run is meant, and the paired test of two of its backbones."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.run import Run
from landsat_bench.prepare.backbones import without_torchgeo
from landsat_bench.readers.predictions import Predictions
from landsat_bench.readers.runs import all_runs, find_results, newest_run
from landsat_bench.storage import files
from landsat_bench.storage.store import Store

# Beside its catalogue, datasets and backbones, these make a config another experiment.
SETTINGS = ("protocol", "solver", "seed", "thermal", "max_chip_cloud", "precision")
LOCATIONS = ("url", "samples", "source", "splits", "weights")


def compare(store: Store, run: Run, first: str, second: str, seed: int) -> pd.DataFrame:
    """A row for each dataset and probe that both backbones were scored on."""
    kept = {
        (scored.dataset, scored.probe, scored.backbone): scored.predictions for scored in run.scored
    }
    names = dict.fromkeys(scored.backbone for scored in run.scored)
    for name in (first, second):
        if name not in names:
            hint = did_you_mean(name, names) if names else "It has none."
            raise InputError(f"Run {run.name} has no scores for {name!r}. {hint}")
    rows = []
    for (dataset, probe, backbone), predictions in kept.items():
        if backbone == first and (other := kept.get((dataset, probe, second))):
            test = Predictions.load(store, predictions).against(
                Predictions.load(store, other), seed
            )
            rows.append(
                {"dataset": dataset, "probe": probe, "first": first, "second": second, **test}
            )
    return pd.DataFrame(rows)


def run_to_compare(
    store: Store, config: Config | None, backbones: Sequence[str], edition: str | None
) -> Run:
    """The newest run, of this config if there is one. An `evaluate` counts if only it has both."""

    def has_both(run: Run) -> bool:
        return set(backbones) <= {scored.backbone for scored in run.scored}

    if config is None:
        newest = find_results(store, edition, None)
        if has_both(newest):
            return newest
        other = newest_run(store, edition, has_both)
        return other if other and other.kind == "evaluate" else newest

    runs = [run for run in all_runs(store) if run.report and run.edition.startswith(edition or "")]
    runs = [run for run in runs if _is_of(run, config)]
    if not runs:
        raise InputError(
            f"{store.uri} has no finished run of this config. Run it first, or give `--run` a name"
            " that `landsat-bench status` lists."
        )

    def unlikeness(run: Run) -> tuple[object, ...]:
        """Options such as `--datasets` give a run less than its config has."""
        return (
            not has_both(run),
            run.kind != "run",
            run.config["edition"] != config.edition,
            len(run.datasets) != len(config.datasets),
            run.config["probes"] != config.probes,
        )

    if edition:
        runs.sort(key=lambda run: run.edition, reverse=True)
    return min(runs, key=unlikeness)


def _is_of(run: Run, config: Config) -> bool:
    """Whether a run was of this config, or of its staged or moved copy."""
    ours, theirs = config.model_dump(mode="json"), run.config
    if not theirs or any(ours[key] != theirs[key] for key in SETTINGS):
        return False

    def same_place(one: str, other: str) -> bool:
        if staged := files.STAGED.search(other):
            return one == other or (
                os.path.isfile(one) and files.file_digest(Path(one)) == staged[1]
            )
        # `stage` turns a local source into a table in the store.
        if other.startswith(f"{theirs['store']}/sources/"):
            return True
        return files.is_same_place(one, config.store, other, theirs["store"])

    def same(one: dict[str, Any], other: dict[str, Any], keys: Iterable[str]) -> bool:
        for key in keys:
            first, second = one.get(key), other.get(key)
            if key == "factory" and first and second:
                (first, function), (second, their_function) = (
                    text.rsplit(":", 1) for text in (first, second)
                )
                if function != their_function or not same_place(first, second):
                    return False
            elif key in LOCATIONS and first and second:
                if not same_place(first, second):
                    return False
            elif first != second:
                return False
        return True

    if not same(ours["catalog"], theirs["catalog"], ("url", "collection")):
        return False
    datasets = {entry["name"]: entry for entry in ours["datasets"]}
    for entry in theirs["datasets"]:
        own = datasets.get(entry["name"])
        if own is None:
            return False
        was_staged = (entry["source"] or "").startswith(f"{theirs['store']}/sources/")
        if not same(own, entry, entry.keys() - ({"splits"} if was_staged else set())):
            return False
    backbones = {entry.name: entry for entry in config.backbones}
    for entry in theirs["backbones"]:
        if own_entry := backbones.get(entry["name"]):
            if not entry["torchgeo"]:
                own_entry = without_torchgeo(own_entry)
            if not same(own_entry.model_dump(mode="json"), entry, entry.keys() - {"code_sha256"}):
                return False
    return True
