"""`compare`: which run is meant, and the paired test of two of its backbones."""

from collections.abc import Sequence

import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.domain.protocols import USUAL_DRAWS
from landsat_bench.domain.split_rules import split_notes
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.run import Run
from landsat_bench.manage.same_config import is_run_of
from landsat_bench.probes.intervals import paired
from landsat_bench.readers.predictions import load_held_out, load_scores
from landsat_bench.readers.runs import all_runs, find_results, newest_run
from landsat_bench.storage.store import Store


def compare(
    store: Store, run: Run, first: str, second: str, metric: str | None, seed: int | None
) -> pd.DataFrame:
    """A row for each dataset and probe that both backbones were scored on.

    The draws are the run's own unless `seed` asks for others, so a row equals that of comparisons.csv.
    """
    kept = {
        (scored.dataset, scored.probe, scored.backbone): scored.predictions for scored in run.scored
    }
    names = dict.fromkeys(scored.backbone for scored in run.scored)
    for name in (first, second):
        if name not in names:
            hint = did_you_mean(name, names) if names else "It has none."
            raise InputError(f"Run {run.name} has no scores for {name!r}. {hint}")
    draws = run.config.get("bootstrap", 0)
    draws = draws if draws > 1 else USUAL_DRAWS
    seed = run.config.get("seed", 0) if seed is None else seed
    rows = []
    for (dataset, probe, backbone), predictions in kept.items():
        if backbone == first and (other := kept.get((dataset, probe, second))):
            found = run.dataset(dataset)
            held_out = load_held_out(
                store, predictions, found.load_manifest(store) if found else None
            )
            headline = held_out.labelling.task.headline(metric)
            ours, theirs = (
                held_out.estimates(
                    held_out.metrics(load_scores(store, name)), [headline], draws, seed
                )[0]
                for name in (predictions, other)
            )
            rows.append(
                {"dataset": dataset, "probe": probe, "first": first, "second": second}
                | {"metric": headline, "first_value": ours.value, "second_value": theirs.value}
                | {"squares": held_out.squares.count, "square_km": held_out.squares.km}
                | paired(ours, theirs)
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

    runs = [run for run in all_runs(store) if run.report and run.is_of(edition)]
    runs = [run for run in runs if is_run_of(run, config, backbones)]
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


def notes_of(store: Store, run: Run) -> list[str]:
    return [
        note
        for dataset in run.datasets
        for note in split_notes(
            dataset.name, dataset.load_manifest(store).labelling, run.config["protocol"]
        )
    ]
