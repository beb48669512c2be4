"""The paper's three tables and its headline, for the datasets as built."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from landsat_bench.domain.backbones import PAPER_BACKBONES
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.report import published, text
from landsat_bench.report.findings import Findings

SSL4EO, IMAGENET = ("-moco", "-simclr"), ("-imagenet",)


@dataclass(frozen=True)
class Table:
    """`values` has numbers, with scores as fractions; `shown` is the same for people."""

    name: str
    caption: str
    values: pd.DataFrame
    shown: pd.DataFrame


def comparable(findings: Findings) -> dict[str, str]:
    """Our name to the paper's, for each dataset that may be compared with it."""
    names = (
        (
            dataset.name,
            published.papers_own(findings.plan, dataset, findings.manifests[dataset.name]),
        )
        for dataset in findings.plan.datasets
    )
    return {ours: theirs for ours, theirs in names if theirs}


def paper_tables(findings: Findings) -> list[Table]:
    return [_datasets(findings), _scores(findings), _original_sensor(findings)]


def _datasets(findings: Findings) -> Table:
    rows = []
    sensor = "Landsat 8" if findings.plan.edition == "paper" else "Landsat 9"
    for dataset in findings.plan.datasets:
        manifest = findings.manifests[dataset.name]
        table = manifest.read(findings.store, ["location", "height", "width"])
        chips = table.dropna()
        rows.append(
            {
                "Dataset": dataset.name,
                "Sensor": "Simulated" if manifest.simulated else sensor,
                "Samples": len(chips),
                "Missing": len(table) - len(chips),
                "Bands": len(manifest.bands),
                "m/px": PIXEL_METRES,
                "Size": f"{chips['height'].median():.0f} x {chips['width'].median():.0f}",
                "Classes": len(dataset.labelling.classes),
                "Multi-label": not dataset.labelling.task.is_exclusive,
                "Multi-temporal": not chips["location"].is_unique,
            }
        )
    values = pd.DataFrame(rows)
    shown = values.map(_fact_text)
    return Table(
        "table1", "The datasets as built. Size is the median chip, in pixels.", values, shown
    )


def _fact_text(cell: object) -> object:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return f"{cell:,}" if isinstance(cell, int) else cell


def published_beside(findings: Findings, row: Any) -> float | None:
    return published.published_score(
        findings.plan, comparable(findings).get(row.dataset), row.backbone, row.probe
    )


def _scores(findings: Findings) -> Table:
    def cell(row: Any) -> str:
        figure = published_beside(findings, row)
        return text.score_cell(row, with_interval=True) + (f"; paper {figure}" if figure else "")

    caption = (
        f"{text.caption(findings.results)} Ranges are 95% intervals that resample test locations."
    )
    return Table(
        "table2",
        caption,
        text.wide(findings.results, lambda row: row.value),
        text.wide(findings.results, cell),
    )


def _original_sensor(findings: Findings) -> Table:
    rows = []
    for name, manifest in findings.manifests.items():
        if (best := findings.best(name, "linear")) is None:
            continue
        rows.append(
            {
                "Dataset": text.dataset_title(name, manifest, findings.plan.config.protocol),
                "Best method": best.backbone,
                "Score": best.value,
            }
        )
        if paper_name := comparable(findings).get(name):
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
        "The best linear probe, in percent. The original sensor's stands beside it only for the"
        " paper's own datasets and protocol."
    )
    return Table("table3", caption, values, shown)


def headline_gains(findings: Findings) -> list[dict[str, Any]]:
    """The best SSL4EO-L backbone minus the best ImageNet one, by kNN as in the paper."""
    config, gains = findings.plan.config, []
    probe = "knn" if "knn" in config.probes else "linear"
    paper_rows = [
        backbone.name for backbone in findings.plan.backbones if backbone.name in PAPER_BACKBONES
    ]
    for name in findings.manifests:
        ssl4eo, imagenet = (
            findings.best(name, probe, [row for row in paper_rows if row.endswith(kind)])
            for kind in (SSL4EO, IMAGENET)
        )
        if ssl4eo is not None and imagenet is not None:
            test = findings.predictions(ssl4eo).against(findings.predictions(imagenet), config.seed)
            whole_table = (
                probe == "knn"
                and sum(
                    backbone.is_published
                    for backbone in findings.plan.backbones
                    if backbone.family != "zonal"
                )
                == 9
            )
            figure = (
                published.HEADLINE_GAIN.get(comparable(findings).get(name, ""))
                if whole_table
                else None
            )
            gains.append(
                {
                    "dataset": name,
                    "probe": probe,
                    "first": ssl4eo.backbone,
                    "second": imagenet.backbone,
                    "published": figure,
                    **test,
                }
            )
    return gains
