"""Drift: how a backbone fares on newer imagery of the same samples."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.labels import with_primaries
from landsat_bench.domain.protocols import Probe
from landsat_bench.probes.fit import Fitted
from landsat_bench.probes.metrics import headline
from landsat_bench.reduce.task import Inputs, Task


def in_both(paper: pa.Table, newer: pa.Table) -> list[pa.Table]:
    """Two manifests' rows for the samples that have a chip in both, with the same primary dates."""
    has_chips = pc.and_(*(pc.equal(table["status"], "ok") for table in (paper, newer)))
    paper = with_primaries(paper.filter(has_chips))
    return [
        paper,
        newer.filter(has_chips).drop_columns("primary").append_column("primary", paper["primary"]),
    ]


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
