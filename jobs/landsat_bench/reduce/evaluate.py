"""From a fitted probe's scores to rows of results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.arrays import Floats
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.reduce.standings import STANDING_COLUMNS, with_standings
from landsat_bench.report.findings import MODEL_COLUMNS, Scores
from landsat_bench.storage import parquet

COLUMNS = [
    *("edition", "dataset", "backbone", "protocol", "probe", "metric"),
    *("value", "ci_low", "ci_high", "n_train", "n_test", "n_missing", "solver", "converged"),
    *("k", "c", "status", "beats_prior", "collapsed", "simulated", "edition_name", "overlap"),
    *("squares", "square_km", *STANDING_COLUMNS, *MODEL_COLUMNS),
]
CLASS_COLUMNS = [*COLUMNS[:5], "class", "metric", "value", "overlap"]
TYPES = {
    **dict.fromkeys(("n_train", "n_test", "n_missing", "k", "squares"), "Int64"),
    **dict.fromkeys(("parameters", "flops", "feature_width", "input_size"), "Int64"),
    **dict.fromkeys(("converged", "collapsed", "simulated"), "boolean"),
    **dict.fromkeys(("ci_low", "ci_high", "square_km"), "float64"),
    **dict.fromkeys(("bands", "scaling"), "str"),
}


def summarise(
    held_out: HeldOut, scores: Floats, evaluation: Evaluation, **settings: Any
) -> pd.DataFrame:
    """A row for each metric with its interval and its `draws`, and then rows that name a `class`."""
    metrics, labelling = held_out.metrics(scores), held_out.labelling
    estimates = held_out.estimates(
        metrics, labelling.task.metrics, evaluation.bootstrap, evaluation.seed
    )
    overall = pd.DataFrame(
        [(one.metric, one.value, *one.interval(), one.draws) for one in estimates],
        columns=["metric", "value", "ci_low", "ci_high", "draws"],
    )
    by_class = pd.DataFrame({"class": labelling.classes, **metrics.per_class()}).melt(
        "class", var_name="metric"
    )
    return pd.concat([overall, by_class], ignore_index=True).assign(
        **settings
        | {
            "n_test": len(scores),
            "status": "ok",
            "squares": held_out.squares.count,
            "square_km": held_out.squares.km or np.nan,
        }
    )


def predictions_table(held_out: HeldOut, scores: Floats) -> pa.Table:
    names = {name: pa.array(held_out.units[name], pa.string()) for name in ("id", "location")}
    matrices = {"truth": parquet.from_matrix(held_out.truth), "scores": parquet.from_matrix(scores)}
    return pa.table(names | matrices)


def tabulate(
    parts: list[pd.DataFrame], held_out: Mapping[str, HeldOut], metric: str | None
) -> Scores:
    """`parts` are summaries that say whose they are, and `metric` is the headline that is asked for."""
    rows = pd.concat(parts, ignore_index=True).reindex(columns=[*COLUMNS, "class", "draws"])
    rows["overlap"] = rows["overlap"].astype(float)
    is_overall = rows["class"].isna()
    results, comparisons = with_standings(rows[is_overall].reset_index(drop=True), held_out, metric)
    per_class = rows[~is_overall][CLASS_COLUMNS].reset_index(drop=True)
    return Scores(results[COLUMNS].astype(TYPES), per_class, comparisons)
