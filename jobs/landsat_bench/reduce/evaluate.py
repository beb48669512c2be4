"""From a fitted probe's scores to rows of results."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.domain.arrays import Floats
from landsat_bench.probes.metrics import interval
from landsat_bench.reduce.problem import Problem
from landsat_bench.storage import parquet

COLUMNS = [
    *("edition", "dataset", "backbone", "protocol", "probe", "metric"),
    *("value", "ci_low", "ci_high", "n_train", "n_test", "n_missing", "solver", "converged"),
    *("k", "c", "status", "beats_prior", "collapsed", "simulated", "edition_name", "overlap"),
]
CLASS_COLUMNS = [*COLUMNS[:5], "class", "metric", "value", "overlap"]


def summarise(problem: Problem, scores: Floats, **settings: Any) -> pd.DataFrame:
    """A row for each metric with its interval, and then rows that name a `class`."""
    metrics, evaluation = problem.metrics(scores), problem.evaluation
    names = problem.task.metrics
    rows = pd.DataFrame({"metric": names, "value": metrics.values(names)})
    rows["ci_low"] = rows["ci_high"] = np.nan
    if evaluation.bootstrap:
        draws = metrics.resample(
            names,
            evaluation.bootstrap,
            evaluation.seed,
        )
        rows["ci_low"], rows["ci_high"] = interval(draws)
    by_class = pd.DataFrame({"class": problem.labelling.classes, **metrics.per_class()}).melt(
        "class", var_name="metric"
    )
    sizes = problem.units["split"].value_counts()
    return pd.concat([rows, by_class], ignore_index=True).assign(
        n_train=sizes["train"], n_test=sizes["test"], status="ok", **settings
    )


def predictions_table(problem: Problem, scores: Floats) -> pa.Table:
    test = problem.rows("test")
    names = {name: pa.array(problem.units[name][test], pa.string()) for name in ("id", "location")}
    return pa.table(
        {
            **names,
            "truth": parquet.from_matrix(problem.truth[test]),
            "scores": parquet.from_matrix(scores),
        }
    )


def results_tables(parts: list[pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """results.csv and per-class.csv."""
    rows = pd.concat(parts, ignore_index=True).reindex(columns=[*COLUMNS, "class"])
    rows["overlap"] = rows["overlap"].astype(float)
    overall = rows[rows["class"].isna()].reset_index(drop=True)
    keys = ["dataset", "probe", "metric"]
    prior = overall[keys].merge(overall[overall["backbone"] == "label-prior"], on=keys, how="left")[
        "value"
    ]
    overall["beats_prior"] = (
        (overall["value"] > prior + 1e-12).astype("boolean").mask(overall["value"].isna())
    )
    types = dict.fromkeys(("n_train", "n_test", "n_missing", "k"), "Int64") | dict.fromkeys(
        ("converged", "collapsed", "simulated"), "boolean"
    )
    return overall[COLUMNS].astype(types), rows[rows["class"].notna()][CLASS_COLUMNS].reset_index(
        drop=True
    )
