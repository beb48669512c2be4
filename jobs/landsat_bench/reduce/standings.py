"""How each score stands among the others: what it beats, its rank, and whether a lead is real."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from landsat_bench.domain.tasks import METRICS
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.probes.intervals import LEVEL, PAIR_COLUMNS, SAME_SCORE, Estimate, every_pair

STANDING_COLUMNS = [
    "headline",
    "best",
    "tied_with_best",
    "beats_location",
    "beats_zonal",
    "mean_rank",
]
CONTEST = ["dataset", "probe", "metric"]


def with_standings(
    results: pd.DataFrame, held_out: Mapping[str, HeldOut], metric: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """results.csv and comparisons.csv, from rows that have their `draws`."""
    tasks = {name: split.labelling.task for name, split in held_out.items()}
    headlines = {name: task.headline(metric) for name, task in tasks.items()}
    # `merit` is higher for the better score, and the same for two that differ only by rounding.
    signs = results["metric"].map(lambda name: METRICS[name].sign)
    results = results.assign(
        headline=results["metric"] == results["dataset"].map(headlines),
        merit=(signs * results["value"] / SAME_SCORE).round(),
    )
    priors = results["dataset"].map({name: task.baseline for name, task in tasks.items()})
    results["beats_prior"] = _beats(results, priors)
    results["beats_location"] = _beats(results, "location-only")
    results["beats_zonal"] = _beats(results, "zonal-stats")

    scored = results[results["headline"] & results["value"].notna()]
    comparisons, best, tied = [], [], []
    for (dataset, probe, name), rows in scored.groupby(CONTEST, sort=False):
        squares = held_out[dataset].squares
        pairs = every_pair(
            {
                row.backbone: Estimate(name, row.value, row.draws, squares)
                for row in rows.itertuples()
            }
        )
        comparisons.append(
            pairs.assign(dataset=dataset, probe=probe, metric=name, overlap=rows["overlap"].iloc[0])
        )
        is_best = rows["merit"] == rows["merit"].max()
        leads = pairs[pairs["first"].isin(rows["backbone"][is_best])]
        closest = rows["backbone"].map(leads.groupby("second")["p_adjusted"].max()).astype(float)
        best.append(is_best)
        is_tied = (closest >= LEVEL).astype("boolean").mask(closest.isna())
        tied.append(is_tied & ~is_best)
    results["best"] = pd.concat(best).astype("boolean")
    results["tied_with_best"] = pd.concat(tied)
    results["mean_rank"] = _mean_ranks(scored)
    columns = ["dataset", "probe", *PAIR_COLUMNS, "metric", "overlap"]
    return results, pd.concat(comparisons, ignore_index=True)[columns]


def _beats(results: pd.DataFrame, rival: str | pd.Series[str]) -> pd.Series[bool]:
    """Empty where either has no score."""
    theirs = results["merit"].where(results["backbone"] == rival)
    gap = results["merit"] - theirs.groupby([results[key] for key in CONTEST]).transform("max")
    return (gap > 0).astype("boolean").mask(gap.isna())


def _mean_ranks(scored: pd.DataFrame) -> pd.Series[float]:
    """For each probe, among the rows that have a score on every dataset."""
    datasets = scored.groupby("probe")["dataset"].transform("nunique")
    whole = scored[scored.groupby(["probe", "backbone"])["dataset"].transform("size") == datasets]
    ranks = whole.groupby(["dataset", "probe"])["merit"].rank(ascending=False)
    return ranks.groupby([whole["probe"], whole["backbone"]]).transform("mean").astype(np.float64)
