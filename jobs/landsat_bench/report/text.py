"""Tables as Markdown and LaTeX, in which users' names stay text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.protocols import Protocol
from landsat_bench.domain.split_rules import scored_overlap
from landsat_bench.formats.manifest import Manifest
from landsat_bench.report.findings import headline_rows

PROBE_NAMES = {"knn": "kNN", "linear": "LP"}
METRIC_NAMES = {"oa": "overall accuracy", "map_micro": "micro mAP"}
SIMULATED = "The imagery is SIMULATED: these scores say nothing about real Landsat data."
MARKS = {
    "†": "does not beat the label prior",
    "‡": "the features have collapsed",
    "§": "the solver stopped before converging",
    "¶": "some held-out chips overlap train chips on the ground",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# After a sign, such text calls nothing and refers to no cell: -88.00_+40.1, for one.
PLAIN_TEXT = re.compile(r"[+@-](?![A-Za-z]{1,3}\d+$)(?:[\w .,;-]|(?<=[_eE])\+)*")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
}


def dataset_title(name: str, manifest: Manifest, protocol: Protocol) -> str:
    warnings = ["simulated"] if manifest.simulated else []
    if scored_overlap(manifest.labelling, protocol):
        warnings.append("splits overlap")
    return f"{name} ({', '.join(warnings)})" if warnings else name


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def marks(row: Any) -> str:
    flagged = (
        not row.beats_prior and row.backbone not in BASELINES[:1],
        row.collapsed,
        not row.converged,
        row.overlap > 0,
    )
    return "".join(mark for mark, applies in zip(MARKS, flagged, strict=True) if applies)


def score_cell(row: Any, *, with_interval: bool = False) -> str:
    if row.status != "ok":
        return str(row.status)
    interval = (
        f" ({percent(row.ci_low)} to {percent(row.ci_high)})"
        if with_interval and pd.notna(row.ci_low)
        else ""
    )
    return percent(row.value) + marks(row) + interval


def wide(results: pd.DataFrame, cell: Callable[[Any], object]) -> pd.DataFrame:
    """The paper's Table 2: a row for each backbone, and a column for each dataset and probe."""
    rows: dict[str, dict[str, object]] = {}
    for row in headline_rows(results).itertuples():
        rows.setdefault(row.backbone, {"Backbone": row.backbone})[
            f"{row.dataset} {PROBE_NAMES[row.probe]}"
        ] = cell(row)
    return pd.DataFrame(rows.values())


def caption(results: pd.DataFrame) -> str:
    rows = headline_rows(results)
    metrics = "; ".join(
        f"{dataset}: {METRIC_NAMES[metric]}"
        for dataset, metric in rows.groupby("dataset", sort=False)["metric"].first().items()
    )
    used = "".join(marks(row) for row in rows.itertuples() if row.status == "ok")
    first = rows.iloc[0]
    edition = f", edition {first.edition_name}" if pd.notna(first.edition_name) else ""
    sentences = [f"Percent on the test split ({metrics}). Protocol {first.protocol}{edition}."]
    sentences += [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in used]
    if rows["simulated"].any():
        sentences.append(SIMULATED)
    return " ".join(sentences)


def is_formula(text: str) -> bool:
    return text.startswith(FORMULA_STARTS) and not PLAIN_TEXT.fullmatch(text)


def to_csv(table: pd.DataFrame) -> bytes:
    """CSV in which no text can start a spreadsheet formula."""
    table = table.copy()
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].map(
            lambda cell: f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell
        )
    return str(table.to_csv(index=False, lineterminator="\n")).encode()


def results_files(
    results: pd.DataFrame,
    per_class: pd.DataFrame,
    holes: Sequence[str] = (),
    drift: pd.DataFrame | None = None,
    notes: Sequence[str] = (),
) -> dict[str, bytes]:
    parts = [markdown(wide(results, score_cell)), escape_markdown(caption(results))]
    parts += map(escape_markdown, notes)
    parts += [f"Failed: {escape_markdown(hole)}" for hole in holes]
    if drift is not None and len(drift):
        parts += ["Drift, on the samples that both editions have:", markdown(drift_table(drift))]
    return {
        "results.csv": to_csv(results),
        "results.parquet": results.to_parquet(index=False),
        "results.md": ("\n\n".join(parts) + "\n").encode(),
        "per-class.csv": to_csv(per_class),
    }


def drift_table(drift: pd.DataFrame) -> pd.DataFrame:
    drift = drift.sort_values(["dataset", "backbone", "probe", "edition"])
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


def comparison(tests: pd.DataFrame, notes: Sequence[str]) -> str:
    rows = [
        {
            "Dataset": test.dataset,
            "Probe": PROBE_NAMES[test.probe],
            "Metric": METRIC_NAMES[test.metric],
            "First": percent(test.first_value),
            "Second": percent(test.second_value),
            "Difference": f"{100 * test.difference:+.1f}",
            "95% interval": f"{percent(test.ci_low)} to {percent(test.ci_high)}",
            "p": f"{test.p_value:.3f}",
            "Better": (
                test.first if test.ci_low > 0 else test.second if test.ci_high < 0 else "not shown"
            ),
        }
        for test in tests.itertuples()
    ]
    return "\n\n".join([markdown(pd.DataFrame(rows)), *map(escape_markdown, notes)])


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
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def latex(table: pd.DataFrame, title: str) -> str:
    """Needs the booktabs package."""

    def escape(text: object) -> str:
        return str(text).translate(str.maketrans(_LATEX))

    header, *body = (
        " & ".join(map(escape, row)) + r" \\" for row in (table.columns, *table.to_numpy())
    )
    columns = "l" + "r" * (len(table.columns) - 1)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(title)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
    ]
    return "\n".join(
        [
            *lines,
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )
