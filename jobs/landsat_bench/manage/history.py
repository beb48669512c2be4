"""What a store has been run for: its runs, and its editions."""

from collections import defaultdict

import pandas as pd

from landsat_bench.errors import first_few
from landsat_bench.formats.run import KINDS
from landsat_bench.readers.runs import all_runs
from landsat_bench.storage.store import Store


def list_runs(store: Store) -> pd.DataFrame:
    """Newest first."""
    rows = [
        (
            run.name,
            f"{run.finished:%Y-%m-%d %H:%M}",
            run.kind,
            run.edition,
            ", ".join(dataset.name for dataset in run.datasets),
            first_few({name: None for dataset in run.datasets for name in dataset.embeddings}),
        )
        for run in all_runs(store)
        if run.datasets or run.report
    ]
    return pd.DataFrame(
        rows, columns=["Run", "Finished, UTC", "Kind", "Edition", "Datasets", "Backbones"]
    )


def list_editions(store: Store) -> pd.DataFrame:
    datasets: dict[str, set[str]] = defaultdict(set)
    latest: dict[str, str] = {}
    for run in sorted(all_runs(store), key=lambda run: KINDS.index(run.kind)):
        if run.datasets or run.report:
            datasets[run.edition].update(dataset.name for dataset in run.datasets)
        if run.report:
            latest.setdefault(run.edition, f"{store.uri}/{run.report.folder}")
    rows = [
        (name, ", ".join(sorted(datasets[name])), latest.get(name, "none yet"))
        for name in sorted(datasets, key=lambda name: (name != "paper", name))
    ]
    return pd.DataFrame(rows, columns=["Edition", "Datasets", "Latest results"])
