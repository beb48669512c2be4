"""Drift: how a backbone fares on newer imagery of the same samples."""

import pandas as pd

from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.protocols import Probe
from landsat_bench.probes.fit import Fitted
from landsat_bench.probes.metrics import headline
from landsat_bench.reduce.task import Inputs, Task


def in_both(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """A manifest's samples that have a chip in another edition."""
    return table[table["id"].isin(other["id"][other["status"] == "ok"])]


def drift(
    task: Task, paper: Matrix, newer: Matrix, probe: Probe, *, standardise: bool
) -> pd.DataFrame:
    def score(fitted: Fitted, features: Matrix) -> float:
        return float(task.metrics(fitted.predict(features)).headline()[0])

    before = Inputs(task, paper, standardise=standardise)
    fitted = before.fit(probe)
    row = {
        "paper": score(fitted, before.test),
        "paper_probe": score(fitted, before.transform(newer[task.rows("test")].copy())),
    }
    after = Inputs(task, newer, standardise=standardise)
    sizes = task.units["split"].value_counts()
    return pd.DataFrame([row]).assign(
        value=score(after.fit(probe), after.test),
        metric=headline(task.labelling.multi_label),
        n_train=sizes["train"],
        n_test=sizes["test"],
    )
