"""The paper's three tables and its headline, for the datasets as built, and a table of the models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from landsat_bench.domain.backbones import PAPER_BACKBONES
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.report import published, text
from landsat_bench.report.findings import MODEL_COLUMNS, Findings

SSL4EO, IMAGENET = ("-moco", "-simclr"), ("-imagenet",)


@dataclass(frozen=True)
class Table:
    """`values` has numbers, with scores as fractions; `shown` is the same for people."""

    name: str
    caption: str
    values: pd.DataFrame
    shown: pd.DataFrame


def paper_tables(findings: Findings) -> list[Table]:
    return [
        _datasets(findings),
        _scores(findings),
        _original_sensor(findings),
        models_table(findings),
    ]


def _datasets(findings: Findings) -> Table:
    values = pd.DataFrame({"Dataset": one.name} | one.facts for one in findings.record.datasets)
    caption = "The datasets as built. Size is the median chip, in pixels."
    return Table("table1", caption, values, values.map(_fact_text))


def _fact_text(cell: object) -> object:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return f"{cell:,}" if isinstance(cell, int) else cell


def _scores(findings: Findings) -> Table:
    def cell(row: Any) -> str:
        figure = published.published_score(findings.record, row.dataset, row.backbone, row.probe)
        interval = f" ({text.interval(row)})" if text.interval(row) else ""
        return text.score_cell(row) + interval + (f"; paper {figure}" if figure else "")

    rows = findings.scores.headlines
    caption = text.caption(rows)
    if rows["ci_low"].notna().any():
        caption += " Ranges are 95% intervals."
    values = text.wide(rows, lambda row: row.value, absent=np.nan)
    return Table("table2", caption, values, text.wide(rows, cell))


def _original_sensor(findings: Findings) -> Table:
    rows = []
    for dataset in findings.record.datasets:
        if (best := findings.scores.best(dataset.name, "linear")) is None:
            continue
        rows.append(
            {
                "Dataset": text.dataset_title(dataset, findings.record),
                "Best method": best.backbone,
                "Score": best.value,
            }
        )
        if paper_name := published.comparable_name(findings.record, dataset):
            original, method, score, landsat = published.ORIGINAL_SENSOR[paper_name]
            rows[-1] |= {
                "Paper's best": landsat / 100,
                "Original": original,
                "Its method": method,
                "Its score": score / 100,
            }
    values = pd.DataFrame(rows, columns=None if rows else ["Dataset", "Best method", "Score"])
    shown = values.map(
        lambda cell: (
            "" if pd.isna(cell) else text.percent(cell) if isinstance(cell, float) else cell
        )
    )
    caption = (
        "The best linear probe among the models that see the chips."
        f" {text.metrics_sentence(findings.scores.headlines)} Published scores on the original"
        " sensor are shown only for the paper's own datasets, protocol and metric."
    )
    return Table("table3", caption, values, shown)


def models_table(findings: Findings) -> Table:
    rows = findings.scores.headlines
    values = rows.groupby("backbone", sort=False)[MODEL_COLUMNS].first()
    values.columns = ["Params", "FLOPs", "Features", "Input, px", "Bands", "Scaling"]
    ranks = pd.DataFrame(
        {
            f"Mean rank, {text.PROBE_NAMES[probe]}": own.groupby("backbone")["mean_rank"].first()
            for probe, own in rows.groupby("probe", sort=False)
        },
        values.index,
    )
    values = ranks.join(values).rename_axis("Model").reset_index()
    formats = dict.fromkeys(ranks, "{:.2f}".format) | {
        "Params": short_count,
        "FLOPs": short_count,
        "Features": "{:,}".format,
        "Bands": lambda bands: bands.replace(
            " ".join(SR_BANDS), f"{SR_BANDS[0]} to {SR_BANDS[-1]}"
        ),
    }
    shown = pd.DataFrame(
        {
            name: [formats.get(name, str)(cell) if pd.notna(cell) else "" for cell in values[name]]
            for name in values
        }
    )
    caption = (
        "The models. A mean rank is over the datasets, among the rows that have a score on each,"
        " and 1 is the best. Params counts the weights, and Features the numbers that a chip"
        " becomes. FLOPs are for one chip, and a multiply-add counts as two."
    )
    return Table("table4", caption, values, shown)


def short_count(count: int) -> str:
    for letter, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {letter}"
    return str(count)


def headline_gains(findings: Findings) -> list[dict[str, Any]]:
    """The best SSL4EO-L backbone minus the best ImageNet one, by kNN as in the paper."""
    record, scores, gains = findings.record, findings.scores, []
    probe = "knn" if "knn" in record.evaluation.probes else "linear"
    networks = [name for name in PAPER_BACKBONES if name.endswith((*SSL4EO, *IMAGENET))]
    is_papers = probe == "knn" and set(networks) <= {
        one.name for one in record.models if one.is_published
    }
    for dataset in record.datasets:
        ssl4eo, imagenet = (
            scores.best(dataset.name, probe, [name for name in networks if name.endswith(kind)])
            for kind in (SSL4EO, IMAGENET)
        )
        if ssl4eo is not None and imagenet is not None:
            figure = published.HEADLINE_GAIN.get(published.comparable_name(record, dataset) or "")
            pair = scores.lead(dataset.name, probe, ssl4eo.backbone, imagenet.backbone)
            gains.append({"pair": pair, "published": figure if is_papers else None})
    return gains
