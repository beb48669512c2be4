"""Everything that a run found, as the report's input."""

from dataclasses import dataclass

import pandas as pd

from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.split_rules import split_notes
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Scored
from landsat_bench.readers.predictions import Predictions
from landsat_bench.storage.store import Store


def headline_rows(results: pd.DataFrame) -> pd.DataFrame:
    """Overall accuracy where a dataset has it, and otherwise micro mAP."""
    single = results["dataset"].isin(results["dataset"][results["metric"] == "oa"])
    return results[results["metric"] == single.map({True: "oa", False: "map_micro"})]


@dataclass(frozen=True)
class Findings:
    store: Store
    plan: Plan
    manifests: dict[str, Manifest]
    results: pd.DataFrame
    per_class: pd.DataFrame
    curves: pd.DataFrame
    drift: pd.DataFrame
    # The device and precision that each backbone ran with.
    ran: pd.DataFrame
    scored: list[Scored]
    holes: list[str]

    @property
    def notes(self) -> list[str]:
        return [
            note
            for name, manifest in self.manifests.items()
            for note in split_notes(name, manifest.labelling, self.plan.config.protocol)
        ]

    def best(self, dataset: str, probe: str, among: list[str] | None = None) -> "pd.Series | None":
        """The headline row of the best backbone of these, or of all."""
        rows = headline_rows(self.results).dropna(subset="value")
        rows = rows[
            (rows["dataset"] == dataset)
            & (rows["probe"] == probe)
            & ~rows["backbone"].isin(BASELINES)
        ]
        if among is not None:
            rows = rows[rows["backbone"].isin(among)]
        return rows.loc[rows["value"].idxmax()] if len(rows) else None

    def predictions(self, row: "pd.Series") -> Predictions:
        wanted = (row["dataset"], row["backbone"], row["probe"])
        name = next(
            scored.predictions
            for scored in self.scored
            if (scored.dataset, scored.backbone, scored.probe) == wanted
        )
        return Predictions.load(self.store, name)
