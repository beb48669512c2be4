"""The results as CSV and Markdown, in which users' names stay text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from landsat_bench.domain.tasks import METRICS
from landsat_bench.formats.csv_text import to_csv
from landsat_bench.probes.intervals import LEVEL
from landsat_bench.report import text
from landsat_bench.report.findings import Findings, Scores
from landsat_bench.report.summary import summary
from landsat_bench.report.tables import models_table
from landsat_bench.report.text import escape_markdown, markdown, percent


def results_files(scores: Scores, findings: Findings | None = None) -> dict[str, bytes]:
    """Finished features give scores alone, and no `findings`."""
    rows = scores.headlines
    parts = [markdown(text.wide(rows, text.score_cell)), escape_markdown(text.caption(rows))]
    parts.append("\n".join(f"- {escape_markdown(line)}" for line in summary(scores)))
    if findings:
        parts += map(escape_markdown, findings.notes)
        parts += [f"Failed: {escape_markdown(str(hole))}" for hole in findings.record.holes]
        models = models_table(findings)
        parts += [markdown(models.shown), escape_markdown(models.caption)]
        if len(findings.drift):
            drift = markdown(text.drift_table(findings.drift))
            parts += ["Drift, on the samples that both editions have:", drift]
    return {
        "results.csv": to_csv(scores.results),
        "results.parquet": scores.results.to_parquet(index=False),
        "results.md": ("\n\n".join(parts) + "\n").encode(),
        "per-class.csv": to_csv(scores.per_class),
        "comparisons.csv": to_csv(scores.comparisons),
    }


def comparison(tests: pd.DataFrame, notes: Sequence[str]) -> str:
    rows = [
        {
            "Dataset": test.dataset,
            "Probe": text.PROBE_NAMES[test.probe],
            "Metric": METRICS[test.metric].title,
            "First": percent(test.first_value),
            "Second": percent(test.second_value),
            "Difference": f"{100 * test.difference:+.1f}",
            "95% interval": text.interval(test) or "none",
            "p": f"{test.p:.3f}" if pd.notna(test.p) else "none",
            "Better": _better(test) if test.p < LEVEL else "not shown",
        }
        for test in tests.itertuples()
    ]
    notes = [text.what_is_drawn(tests), *notes]
    return "\n\n".join([markdown(pd.DataFrame(rows)), *map(escape_markdown, notes)])


def _better(test: Any) -> str:
    return str(test.first if METRICS[test.metric].sign * test.difference > 0 else test.second)
