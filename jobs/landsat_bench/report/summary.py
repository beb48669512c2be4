"""The findings in a few plain sentences."""

from typing import Any

import pandas as pd

from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.tasks import METRICS
from landsat_bench.errors import first_few
from landsat_bench.report.findings import Scores
from landsat_bench.report.text import PROBE_NAMES, interval, percent, rivals_not_beaten


def summary(scores: Scores) -> list[str]:
    """A short paragraph for each dataset and probe, and one for the datasets together."""
    scored = scores.headlines.dropna(subset="value")
    contests = scored[["dataset", "probe"]].drop_duplicates().itertuples(index=False)
    paragraphs = []
    for dataset, probe in contests:
        rows = scores.ranked(dataset, probe)
        sentences = [_winner(rows), _lead(scores, rows), *_baselines(rows)]
        paragraphs.append(" ".join(filter(None, sentences)))
    if scored["dataset"].nunique() > 1:
        paragraphs.append(_overall(scored))
    return paragraphs


def _winner(rows: pd.DataFrame) -> str:
    top, best = rows.iloc[0], rows["backbone"][rows["best"]]
    return (
        f"On {top.dataset} with {_with(top.probe)}, {_listed(best)}"
        f" {'has' if len(best) == 1 else 'share'} the best {METRICS[top.metric].title},"
        f" {percent(top.value)}{METRICS[top.metric].unit}."
    )


def _lead(scores: Scores, rows: pd.DataFrame) -> str:
    others = rows[~rows["best"]]
    if others.empty:
        return ""
    top, next_best = rows.iloc[0], others.iloc[0]
    pair = scores.lead(top.dataset, top.probe, top.backbone, next_best.backbone)
    lead = f"That is {percent(abs(pair.difference))} points ahead of {next_best.backbone}"
    if pd.isna(pair.p):
        return f"{lead}, which was not tested."
    lead += f" (95% interval {interval(pair)})."
    tied = others["backbone"][others["tied_with_best"].fillna(False)]
    if tied.empty:
        return f"{lead} Its lead over every other row holds up in a paired test."
    return (
        f"{lead} Allowing for the number of comparisons, a paired test cannot tell it from"
        f" {_listed(tied, 'or')}."
    )


def _baselines(rows: pd.DataFrame) -> list[str]:
    sentences = []
    for rival in ("location-only", "zonal-stats"):
        models = rows[~rows["backbone"].isin([*BASELINES, rival])]
        losers = [row.backbone for row in models.itertuples() if rival in rivals_not_beaten(row)]
        if len(losers) == len(models) > 1:
            sentences.append(f"No model beats {rival}.")
        elif losers:
            verb = "does" if len(losers) == 1 else "do"
            sentences.append(f"{_listed(losers)} {verb} not beat {rival}.")
    return sentences


def _overall(scored: pd.DataFrame) -> str:
    parts = []
    for probe, rows in scored.dropna(subset="mean_rank").groupby("probe", sort=False):
        rank = rows["mean_rank"].min()
        names = rows["backbone"][rows["mean_rank"] == rank].unique()
        parts.append(f"{_listed(names)} with {_with(probe)} ({rank:.2f})")
    count = scored["dataset"].nunique()
    return f"Over the {count} datasets, the best mean rank goes to {', and to '.join(parts)}."


def _with(probe: Any) -> str:
    return "kNN" if probe == "knn" else f"the {PROBE_NAMES[probe]}"


def _listed(names: Any, word: str = "and") -> str:
    *others, last = names
    if len(others) > 3:
        return first_few(names)
    return f"{', '.join(others)} {word} {last}" if others else str(last)
