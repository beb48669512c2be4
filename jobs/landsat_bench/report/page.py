"""report.html: one file that opens offline."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from landsat_bench.domain.tasks import METRICS
from landsat_bench.report import published, tables, text
from landsat_bench.report.findings import Findings
from landsat_bench.report.pictures import plot_uri
from landsat_bench.report.quality import Quality
from landsat_bench.report.repeat import CONFIG_FILE, versions_text
from landsat_bench.report.summary import summary


def render(
    findings: Findings,
    paper_tables: list[tables.Table],
    files: Mapping[str, bytes],
    explorers: list[dict[str, Any]],
    qualities: list[Quality],
) -> bytes:
    """`files` has the plots. A merged report has no `qualities`."""
    record, rows = findings.record, findings.scores.headlines
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": text.percent,
        "interval": text.interval,
        "versions": versions_text,
        "thousands": "{:,}".format,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

    def plots(*starts: str) -> list[str]:
        """Those whose names start with one of these, after the dataset's number."""
        names = [name for name in files if name.endswith(".png")]
        return [
            plot_uri(files[name]) for name in names if name.partition("-")[2].startswith(starts)
        ]

    def own_plots(number: int) -> list[str]:
        names = (f"plots/{number}-{kind}.png" for kind in ("map", "acquisition"))
        return [plot_uri(files[name]) for name in names if name in files]

    causes = defaultdict(list)
    for hole in record.holes:
        causes[hole.backbone, hole.cause].append(hole.dataset)
    html = environment.get_template("report.html.jinja").render(
        record=record,
        simulated=text.SIMULATED if rows["simulated"].any() else None,
        causes=causes,
        summary=summary(findings.scores),
        notes=[*findings.notes, *published.differences(record)],
        tables=paper_tables,
        leaderboard=_leaderboard(findings),
        is_tested=findings.scores.comparisons["p"].notna().any(),
        gains=tables.headline_gains(findings),
        drift=text.drift_table(findings.drift) if len(findings.drift) else None,
        plots=plots,
        own_plots=own_plots,
        qualities=[quality.shown for quality in qualities],
        probe_names=text.PROBE_NAMES,
        config_file=CONFIG_FILE,
        data={
            "probes": text.PROBE_NAMES,
            "datasets": [one | _standing(findings, one["dataset"]) for one in explorers],
        },
    )
    return html.encode()


def _leaderboard(findings: Findings) -> pd.DataFrame:
    def cell(row: Any) -> dict[str, Any]:
        return {
            "value": row.value if row.status == "ok" else None,
            "text": text.score_cell(row),
            "interval": text.interval(row),
            "is_best": text.is_true(row.best),
            "is_tied": text.is_true(row.tied_with_best),
            "paper": published.published_score(
                findings.record, row.dataset, row.backbone, row.probe
            ),
        }

    return text.wide(findings.scores.headlines, cell, absent=None)


def _standing(findings: Findings, dataset: str) -> dict[str, Any]:
    """For the page's script: each score in words, the best first, and each pair's test."""
    scores = findings.scores
    probes = sorted(findings.record.evaluation.probes, key=lambda probe: probe != "linear")
    pairs = scores.comparisons[scores.comparisons["dataset"] == dataset]
    return {
        "scores": [
            (
                row.backbone,
                probe,
                METRICS[row.metric].title,
                text.percent(row.value),
                text.interval(row),
            )
            for probe in probes
            for row in scores.ranked(dataset, probe).itertuples()
        ],
        "leads": [
            (
                *(
                    pair.probe,
                    pair.first,
                    pair.second,
                    text.percent(pair.difference),
                    text.interval(pair),
                ),
                text.p_value(pair.p_adjusted) if pd.notna(pair.p) else "",
            )
            for pair in pairs.itertuples()
        ],
    }
