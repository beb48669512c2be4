"""report.html: one file that opens offline."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from landsat_bench.formats.plan import PlannedDataset
from landsat_bench.report import gallery, plots, published, tables, text
from landsat_bench.report.findings import Findings, headline_rows
from landsat_bench.storage.keys import digest_of

LIBRARIES = ("landsat-bench", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow")
COLUMNS = [
    *("id", "lon", "lat", "labels", "status", "reason", "passed_over", "item_id", "pack", "row"),
    *("step", "days_from_target", "scene_cloud", "cloud_ratio"),
]
MISSING_SHOWN = 20


def render(findings: Findings, paper_tables: list[tables.Table]) -> dict[str, bytes]:
    """The page, and its plots as files."""
    plan, files = findings.plan, dict[str, bytes]()
    with plots.styled():
        sections = [
            _Section(findings, number, dataset, files).context()
            for number, dataset in enumerate(plan.datasets, 1)
        ]
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = text.percent

    def cell(row: Any) -> dict[str, Any]:
        interval = (
            f"{text.percent(row.ci_low)} to {text.percent(row.ci_high)}"
            if pd.notna(row.ci_low)
            else ""
        )
        return {
            "value": row.value if row.status == "ok" else -1,
            "text": text.score_cell(row),
            "interval": interval,
            "paper": tables.published_beside(findings, row),
        }

    ran = (
        findings.ran.assign(
            on=findings.ran["device"].astype(str) + ", " + findings.ran["precision"].astype(str)
        )
        .groupby("backbone")["on"]
        .agg("; ".join)
    )
    html = environment.get_template("report.html.jinja").render(
        plan=plan,
        simulated=(
            text.SIMULATED
            if any(manifest.simulated for manifest in findings.manifests.values())
            else None
        ),
        holes=findings.holes,
        notes=findings.notes,
        tables=paper_tables,
        leaderboard=text.wide(findings.results, cell),
        differences=published.differences(plan, tables.comparable(findings)),
        gains=tables.headline_gains(findings),
        sections=sections,
        drift=text.drift_table(findings.drift) if len(findings.drift) else None,
        probe_names=text.PROBE_NAMES,
        config=yaml.safe_dump(
            _without_none(plan.config_fields),
            sort_keys=False,
            allow_unicode=True,
        ),
        versions={"Python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        models=[
            (
                backbone,
                backbone.weights_object and digest_of(backbone.weights_object),
                ran.get(backbone.name, ""),
            )
            for backbone in plan.backbones
        ],
    )
    return files | {"report.html": html.encode()}


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


class _Section:
    """One dataset's part of the page."""

    def __init__(
        self, findings: Findings, number: int, dataset: PlannedDataset, files: dict[str, bytes]
    ) -> None:
        self._findings, self._number, self._dataset, self._files = findings, number, dataset, files
        self._manifest = findings.manifests[dataset.name]
        self._title = text.dataset_title(
            dataset.name, self._manifest, findings.plan.config.protocol
        )

    def context(self) -> dict[str, Any]:
        findings, dataset, classes = self._findings, self._dataset, self._dataset.labelling.classes
        table = self._manifest.read(findings.store, COLUMNS)
        chips, missing = table[table["status"] == "ok"], table[table["status"] != "ok"]
        probes = findings.plan.config.probes
        best = findings.best(dataset.name, "linear" if "linear" in probes else probes[0])
        examples, mistakes, confusion, per_class = gallery.examples(chips, classes), [], None, None
        if best is not None:
            predictions = findings.predictions(best)
            classes = list(predictions.classes)
            mistakes, confusion = gallery.mistakes(predictions), gallery.confusion(predictions)
            rows = self._own(findings.per_class)
            rows = rows[(rows["backbone"] == best.backbone) & (rows["probe"] == best.probe)]
            per_class = rows.pivot(index="class", columns="metric", values="value").loc[classes]
        shown = {
            *(mistake["id"] for mistake in mistakes),
            *(sample_id for ids in examples.values() for sample_id in ids),
        }
        acquisition = [self._plot("acquisition", plots.acquisition(chips, self._title))]
        if table["lon"].notna().all():
            acquisition.insert(0, self._plot("map", plots.sample_map(table, self._title)))
        return {
            "number": self._number,
            "dataset": dataset,
            "manifest": self._manifest,
            "scores": self._plot(
                "scores",
                plots.scores(self._own(headline_rows(findings.results)), self._title),
                pdf=True,
            ),
            "curves": self._by_probe("label-efficiency", plots.curves, findings.curves),
            "drift": self._by_probe("drift", plots.drift, findings.drift),
            "acquisition": acquisition,
            "chips": len(chips),
            "scenes": chips["item_id"].nunique(),
            "missing": missing.head(MISSING_SHOWN).fillna({"passed_over": ""}),
            "missing_count": len(missing),
            "pictures": gallery.pictures(
                findings.store, self._manifest, chips[chips["id"].isin(shown)]
            ),
            "examples": examples,
            "best": best,
            "scored_classes": classes,
            "mistakes": mistakes,
            "confusion": confusion,
            "per_class": per_class,
        }

    def _own(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["dataset"] == self._dataset.name] if len(rows) else rows

    def _by_probe(self, kind: str, draw: Any, rows: pd.DataFrame) -> list[str]:
        groups = self._own(rows).groupby("probe") if len(rows) else []
        return [
            self._plot(
                f"{kind}-{probe}", draw(part, f"{self._title}, {text.PROBE_NAMES[probe]}"), pdf=True
            )
            for probe, part in groups
        ]

    def _plot(self, kind: str, figure: Figure, *, pdf: bool = False) -> str:
        # Numbered, because a dataset's name is text and never a path.
        name = f"plots/{self._number}-{kind}"
        self._files[f"{name}.png"] = plots.encode(figure, "png")
        if pdf:
            self._files[f"{name}.pdf"] = plots.encode(figure, "pdf")
        return gallery.data_uri("png", self._files[f"{name}.png"])
