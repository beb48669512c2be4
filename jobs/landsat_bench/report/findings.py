"""Everything that a run found, as the report's input."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.labels import label_cells
from landsat_bench.domain.split_rules import split_notes
from landsat_bench.domain.tasks import METRICS
from landsat_bench.formats.inspection import Inspection
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.run import Scored
from landsat_bench.formats.run_record import RunRecord
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.storage.store import Store

MODEL_COLUMNS = ["parameters", "flops", "feature_width", "input_size", "bands", "scaling"]
SAMPLE_COLUMNS = [
    *("id", "location", "lon", "lat", "labels", "split", "status", "reason", "passed_over"),
    *("item_id", "pack", "row", "step", "days_from_target", "scene_cloud", "cloud_ratio"),
    "valid_ratio",
]


@dataclass(frozen=True)
class Scores:
    """results.csv, per-class.csv and comparisons.csv."""

    results: pd.DataFrame
    per_class: pd.DataFrame
    comparisons: pd.DataFrame

    @cached_property
    def headlines(self) -> pd.DataFrame:
        """One row for each dataset, backbone and probe."""
        return self.results[self.results["headline"]]

    def ranked(self, dataset: str, probe: str) -> pd.DataFrame:
        """The headline rows that have a score, the best first."""
        rows = self.headlines.dropna(subset="value")
        rows = rows[(rows["dataset"] == dataset) & (rows["probe"] == probe)]
        is_loss = any(METRICS[name].sign < 0 for name in rows["metric"])
        return rows.sort_values("value", ascending=is_loss, kind="stable")

    def best(self, dataset: str, probe: str, among: list[str] | None = None) -> pd.Series | None:
        """The headline row of the best backbone of these, or of all."""
        rows = self.ranked(dataset, probe)
        rows = rows[
            rows["backbone"].isin(among) if among is not None else ~rows["backbone"].isin(BASELINES)
        ]
        return rows.iloc[0] if len(rows) else None

    def lead(self, dataset: str, probe: str, first: str, second: str) -> pd.Series:
        """The row of comparisons.csv for a pair, turned if need be to read first minus second."""
        pairs = self.comparisons
        pairs = pairs[(pairs["dataset"] == dataset) & (pairs["probe"] == probe)]
        row = pairs[pairs[["first", "second"]].isin([first, second]).all(axis=1)].iloc[0].copy()
        if row["first"] != first:
            row[["first", "second"]] = first, second
            row[["difference", "ci_low", "ci_high"]] = -row.difference, -row.ci_high, -row.ci_low
        return row


@dataclass(frozen=True)
class Findings:
    """All that the tables and plots need. `merge` makes one without a store."""

    record: RunRecord
    scores: Scores
    curves: pd.DataFrame
    drift: pd.DataFrame

    @property
    def notes(self) -> list[str]:
        notes = []
        for dataset in self.record.datasets:
            notes += split_notes(dataset.name, dataset.labelling, self.record.evaluation.protocol)
            if dataset.cloud_unknown:
                notes.append(
                    f"{dataset.name}: {dataset.cloud_unknown:,} chips are from scenes whose cloud"
                    " cover is unknown, and which count as clear."
                )
        return notes


@dataclass(frozen=True)
class Evidence:
    """One dataset's chips and predictions, in the store."""

    store: Store
    dataset: str
    manifest: Manifest
    held_out: HeldOut
    scored: list[Scored]
    # By backbone.
    inspections: dict[str, Inspection]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """By id, with each one's classes as a `label` to show."""
        table = self.manifest.read(self.store, SAMPLE_COLUMNS).set_index("id")
        return table.assign(label=label_cells(table["labels"], self.manifest.labelling))
