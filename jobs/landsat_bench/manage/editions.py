"""`editions`: what a store has been run for."""

import pandas as pd

from landsat_bench.formats.plan import plans
from landsat_bench.formats.results import runs
from landsat_bench.storage.store import Store


def list_editions(store: Store) -> pd.DataFrame:
    datasets: dict[str, set[str]] = {}
    for plan in plans(store).values():
        datasets.setdefault(plan.edition, set()).update(dataset.name for dataset in plan.datasets)
    latest = {run.edition: f"{store.uri}/{run.folder}" for run in reversed(list(runs(store)))}
    rows = [
        (name, ", ".join(sorted(datasets[name])), latest.get(name, "none yet"))
        for name in sorted(datasets, key=lambda name: (name != "paper", name))
    ]
    return pd.DataFrame(rows, columns=["Edition", "Datasets", "Latest results"])
