"""Drift: how a backbone fares on newer imagery of the same samples."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.labels import with_primaries
from landsat_bench.domain.protocols import Probe
from landsat_bench.reduce.problem import Inputs, Problem


def in_both(paper: pa.Table, newer: pa.Table) -> list[pa.Table]:
    """Two manifests' rows for the samples that have a chip in both, with the same primary dates."""
    has_chips = pc.and_(*(pc.equal(table["status"], "ok") for table in (paper, newer)))
    paper = with_primaries(paper.filter(has_chips))
    return [
        paper,
        newer.filter(has_chips).drop_columns("primary").append_column("primary", paper["primary"]),
    ]


def drift(
    problem: Problem, paper: Matrix, newer: Matrix, probe: Probe, *, standardise: bool
) -> pd.DataFrame:
    """A row for each metric."""
    before = Inputs(problem, paper, standardise=standardise)
    fitted = before.fit(probe)
    on_newer = before.transform(newer[problem.rows("test")].copy())
    after = Inputs(problem, newer, standardise=standardise)
    sizes = problem.units["split"].value_counts()
    return pd.DataFrame(
        {
            "paper": problem.values(fitted.predict(before.test)),
            "paper_probe": problem.values(fitted.predict(on_newer)),
            "value": problem.values(after.fit(probe).predict(after.test)),
            "metric": problem.task.metrics,
            "n_train": sizes["train"],
            "n_test": sizes["test"],
        }
    )
