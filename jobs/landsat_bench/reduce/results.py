"""A plan's result objects, each with the columns that say whose it is, and the tables that they make."""

from collections import defaultdict
from functools import cached_property

import pandas as pd

from landsat_bench.domain.protocols import scored_splits
from landsat_bench.domain.split_rules import scored_overlap
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Scored
from landsat_bench.readers.runs import all_runs
from landsat_bench.reduce.cache import ResultCache
from landsat_bench.reduce.evaluate import results_tables
from landsat_bench.reduce.experiment import Experiment
from landsat_bench.reduce.methods import Method
from landsat_bench.report.findings import Findings
from landsat_bench.storage import objects

Labels = dict[str, object]


class Results:
    def __init__(self, plan: Plan, cache: ResultCache) -> None:
        self._plan, self._cache = plan, cache
        self._scores: list[tuple[str | None, Labels]] = []
        self._curves: list[tuple[str, Labels]] = []
        # By lineage: this edition's object, and the rows that share it.
        self.drift: dict[str, str] = {}
        self._drift_rows: dict[str, list[Labels]] = defaultdict(list)
        self.scored: list[Scored] = []
        self.holes: list[str] = []

    @property
    def names(self) -> list[str]:
        """Every result object, in the order of the table."""
        scores = [name for name, _ in (*self._scores, *self._curves) if name]
        return [*scores, *(scored.predictions for scored in self.scored), *self.drift.values()]

    def add(self, experiment: Experiment, method: Method) -> None:
        config, dataset, manifest = self._plan.config, experiment.dataset.name, experiment.manifest
        if method.hole:
            self.holes.append(f"{method.name} on {dataset}: {method.hole}")
        predictions = experiment.predictions(method)
        for probe in config.probes:
            whose: Labels = {
                "edition": config.edition,
                "dataset": dataset,
                "backbone": method.name,
                "protocol": config.protocol,
                "probe": probe,
                "overlap": scored_overlap(manifest.labelling, config.protocol),
            }
            about = whose | {
                "n_missing": sum(
                    manifest.splits[split].missing for split in scored_splits(config.protocol)
                ),
                "simulated": manifest.simulated,
                "edition_name": self._plan.edition,
            }
            if probe not in predictions:
                status = "failed" if method.hole else "no coordinates"
                self._scores.append((None, about | {"metric": experiment.metric, "status": status}))
                continue
            self._scores.append((experiment.scores(predictions[probe]), about))
            self.scored.append(
                Scored(
                    dataset=dataset,
                    backbone=method.name,
                    probe=probe,
                    predictions=predictions[probe],
                )
            )
            if curve := experiment.curve(method, probe):
                self._curves.append((curve, whose))
            if found := experiment.drift(method, probe):
                lineage, name = found
                self.drift[lineage] = name
                self._drift_rows[lineage].append(whose)

    @cached_property
    def drift_history(self) -> dict[str, dict[str, str]]:
        """Edition to lineage to drift object, for this edition and the earlier ones in the store."""
        if not self.drift:
            return {}
        store, history = self._cache.store, {self._plan.edition: self.drift}
        held = set(objects.listing(store, "drift"))
        for run in all_runs(store):
            if run.edition < self._plan.edition:
                for lineage, name in run.drift_objects(store).items():
                    if lineage in self.drift and name in held:
                        history.setdefault(run.edition, {}).setdefault(lineage, name)
        return dict(sorted(history.items()))

    def findings(self, manifests: dict[str, Manifest]) -> Findings:
        parts = [self._rows(*entry) for entry in self._scores]
        results, per_class = results_tables(parts)
        curves = _joined([self._rows(*entry) for entry in self._curves])
        if len(curves):
            # The whole train split is the main result, and needs no seeds.
            whole = results.merge(
                curves[["dataset", "backbone", "probe", "metric"]].drop_duplicates()
            )
            curves = _joined([curves, whole.assign(fraction=1.0, seed=0)[curves.columns]])
        drift = [
            self._rows(names[lineage], whose | {"edition": edition})
            for edition, names in self.drift_history.items()
            for lineage, rows in self._drift_rows.items()
            if lineage in names
            for whose in rows
        ]
        ran = _joined(parts).reindex(columns=["backbone", "device", "precision"])
        return Findings(
            store=self._cache.store,
            plan=self._plan,
            manifests=manifests,
            results=results,
            per_class=per_class,
            curves=curves,
            drift=_joined(drift),
            ran=ran.dropna().drop_duplicates(),
            scored=self.scored,
            holes=self.holes,
        )

    def _rows(self, name: str | None, labels: Labels) -> pd.DataFrame:
        table = self._cache.read(name).assign(**labels) if name else pd.DataFrame([labels])
        first = [column for column in labels if column != "overlap"]
        return table[[*first, *table.columns.drop(first)]]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
