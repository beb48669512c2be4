"""Scores in words, marks and Markdown, in which users' names stay text."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.split_rules import scored_overlap
from landsat_bench.domain.tasks import METRICS
from landsat_bench.formats.run_record import DatasetRecord, RunRecord

PROBE_NAMES = {"knn": "kNN", "linear": "linear probe"}
PROBE_MEANINGS = {
    "knn": "kNN is a vote of the nearest train samples.",
    "linear": "The linear probe is logistic regression on a model's features.",
}
SIMULATED = "The imagery is SIMULATED: these scores say nothing about real Landsat data."
MARKS = {
    "★": "the best score of its column",
    "≈": "a paired test cannot tell it from the best",
    "↓": "does not beat location-only or does not beat zonal-stats",
    "†": "does not beat the label prior",
    "‡": "the features have collapsed",
    "§": "the solver stopped before converging",
    "¶": "some held-out chips overlap train chips on the ground",
}


def dataset_title(dataset: DatasetRecord, record: RunRecord) -> str:
    warnings = ["simulated"] if dataset.simulated else []
    if scored_overlap(dataset.labelling, record.evaluation.protocol):
        warnings.append("splits overlap")
    return f"{dataset.name} ({', '.join(warnings)})" if warnings else dataset.name


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def interval(row: Any) -> str:
    return f"{percent(row.ci_low)} to {percent(row.ci_high)}" if pd.notna(row.ci_low) else ""


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def rivals_not_beaten(row: Any) -> list[str]:
    """Of the two rows that a model is worth nothing without beating."""
    verdicts = {"location-only": row.beats_location, "zonal-stats": row.beats_zonal}
    if row.backbone in BASELINES:
        return []
    return [
        name
        for name, beats in verdicts.items()
        if name != row.backbone and pd.notna(beats) and not beats
    ]


def marks(row: Any) -> str:
    flagged = (
        row.best,
        row.tied_with_best,
        bool(rivals_not_beaten(row)),
        not row.beats_prior and row.backbone != BASELINES[0],
        row.collapsed,
        not row.converged,
        row.overlap > 0,
    )
    return "".join(mark for mark, flag in zip(MARKS, flagged, strict=True) if is_true(flag))


def is_true(flag: Any) -> bool:
    """A cell of a column that may be empty."""
    return bool(pd.notna(flag) and flag)


def score_cell(row: Any) -> str:
    return percent(row.value) + marks(row) if row.status == "ok" else str(row.status)


def wide(
    headlines: pd.DataFrame, cell: Callable[[Any], object], absent: object = "not run"
) -> pd.DataFrame:
    """The paper's Table 2: a row for each backbone, and a column for each dataset and probe."""
    cells = {(row.backbone, row.dataset, row.probe): cell(row) for row in headlines.itertuples()}
    names = headlines["backbone"].unique()
    columns = {
        f"{dataset} {PROBE_NAMES[probe]}": [
            cells.get((name, dataset, probe), absent) for name in names
        ]
        for dataset in headlines["dataset"].unique()
        for probe in headlines["probe"].unique()
    }
    return pd.DataFrame({"Backbone": names} | columns)


def metrics_sentence(headlines: pd.DataFrame) -> str:
    metrics = "; ".join(
        f"{row.dataset}: {METRICS[row.metric].title}"
        for row in headlines.drop_duplicates("dataset").itertuples()
    )
    return f"Percent on the test split ({metrics})."


def caption(headlines: pd.DataFrame) -> str:
    used = "".join(marks(row) for row in headlines.itertuples() if row.status == "ok")
    first = headlines.iloc[0]
    edition = f", edition {first.edition_name}" if pd.notna(first.edition_name) else ""
    sentences = [metrics_sentence(headlines), f"Protocol {first.protocol}{edition}."]
    sentences += [PROBE_MEANINGS[probe] for probe in headlines["probe"].unique()]
    sentences += [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in used]
    if headlines["ci_low"].notna().any():
        sentences.append(what_is_drawn(headlines))
    if headlines["simulated"].any():
        sentences.append(SIMULATED)
    return " ".join(sentences)


def what_is_drawn(rows: pd.DataFrame) -> str:
    def drawn(row: Any) -> str:
        if pd.isna(row.square_km):
            return f"{row.squares:,} locations, whose places are unknown"
        if row.squares == 1:
            return "one square, which allows none"
        return f"{row.squares:,} squares of {row.square_km:g} km"

    datasets = rows.dropna(subset="squares").drop_duplicates("dataset").itertuples()
    counts = "; ".join(f"{row.dataset}: {drawn(row)}" for row in datasets)
    return f"Intervals and paired tests resample the ground of the test split ({counts})."


def drift_table(drift: pd.DataFrame) -> pd.DataFrame:
    """In the config's order, and then by edition."""
    order = drift.groupby(["dataset", "backbone", "probe"], sort=False).ngroup()
    drift = drift.assign(order=order, probe=drift["probe"].map(PROBE_NAMES))
    drift = drift.sort_values(["order", "edition"])
    names = {
        "paper": "Paper edition",
        "value": "This edition",
        "paper_probe": "Paper's probe, this imagery",
    }
    labels = drift[["dataset", "backbone", "probe", "edition"]].rename(columns=str.capitalize)
    mark = (drift["overlap"].astype(float) > 0).map({True: "¶", False: ""})
    return labels.assign(
        **{title: drift[column].map(percent) + mark for column, title in names.items()}
    )


def escape_markdown(text: str) -> str:
    # An underscore inside a word is already plain text.
    escaped = re.sub(r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads well on a terminal too."""
    lines = [
        [escape_markdown(str(cell)) for cell in row] for row in (table.columns, *table.to_numpy())
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines
    )
