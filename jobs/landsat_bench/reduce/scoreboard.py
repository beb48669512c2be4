"""Gathering a plan's result objects into tables."""

from collections import defaultdict

import pandas as pd

from landsat_bench.formats.plan import Plan
from landsat_bench.formats.results import Scored, runs
from landsat_bench.reduce.evaluate import results_tables
from landsat_bench.reduce.experiment import Experiment, Method, Results
from landsat_bench.reduce.task import scored_splits
from landsat_bench.report.findings import Findings
from landsat_bench.storage import objects

Labels = dict[str, object]


class Scoreboard:
    """The names of a plan's result objects, each with the columns that say whose it is."""

    def __init__(self, plan: Plan, results: Results) -> None:
        self._plan, self._results = plan, results
        self._scores: list[tuple[str | None, Labels]] = []
        self._curves: list[tuple[str, Labels]] = []
        self.drift: dict[str, tuple[str, list[Labels]]] = {}
        self.scored: list[Scored] = []
        self.holes: list[str] = []

    def add(self, experiment: Experiment, method: Method) -> None:
        config, dataset, manifest = self._plan.config, experiment.dataset.name, experiment.manifest
        if method.hole:
            self.holes.append(f"{method.name} on {dataset}: {method.hole}")
        scores = experiment.scores(method)
        for probe in config.probes:
            whose: Labels = {
                "edition": config.edition,
                "dataset": dataset,
                "backbone": method.name,
                "protocol": config.protocol,
                "probe": probe,
            }
            about = whose | {
                "n_missing": sum(manifest.splits[split].missing for split in scored_splits(config)),
                "simulated": manifest.simulated,
                "edition_name": self._plan.edition,
            }
            if probe not in scores:
                self._scores.append(
                    (
                        None,
                        about
                        | {
                            "metric": experiment.metric,
                            "status": "failed" if method.hole else "no coordinates",
                        },
                    )
                )
                continue
            self._scores.append((scores[probe][0], about))
            self.scored.append(
                Scored(
                    dataset=dataset, backbone=method.name, probe=probe, predictions=scores[probe][1]
                )
            )
            if curve := experiment.curve(method, probe):
                self._curves.append((curve, whose))
            if lineage := experiment.lineage(method, probe):
                self.drift.setdefault(lineage, (experiment.drift(method, probe), []))[1].append(
                    whose
                )

    def drift_history(self) -> dict[str, dict[str, str]]:
        """Edition to lineage to drift object, for this edition and the earlier ones in the store."""
        history: dict[str, dict[str, str]] = defaultdict(dict)
        if self.drift:
            held = set(objects.newest_first(self._results.store, "drift"))
            for run in reversed(list(runs(self._results.store))):
                if run.edition < self._plan.edition:
                    history[run.edition] |= {
                        lineage: name
                        for lineage, name in run.drift.items()
                        if lineage in self.drift and name in held
                    }
            history[self._plan.edition] = {
                lineage: name for lineage, (name, _) in self.drift.items()
            }
        return dict(sorted(history.items()))

    def findings(
        self, experiments: list[Experiment], history: dict[str, dict[str, str]]
    ) -> Findings:
        def rows(name: str | None, labels: Labels) -> pd.DataFrame:
            table = self._results.read(name).assign(**labels) if name else pd.DataFrame([labels])
            return table[[*labels, *table.columns.drop(list(labels))]]

        def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
            return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

        parts = [rows(*entry) for entry in self._scores]
        results, per_class = results_tables(parts)
        curves = joined([rows(*entry) for entry in self._curves])
        if len(curves):
            # The whole train split is the main result, and needs no seeds.
            whole = results.merge(
                curves[["dataset", "backbone", "probe", "metric"]].drop_duplicates()
            )
            curves = joined([curves, whole.assign(fraction=1.0, seed=0)[curves.columns]])
        drift = [
            rows(name, whose | {"edition": edition})
            for edition, names in history.items()
            for lineage, name in names.items()
            for whose in self.drift[lineage][1]
        ]
        ran = (
            joined(parts)
            .reindex(columns=["backbone", "device", "precision"])
            .dropna()
            .drop_duplicates()
        )
        manifests = {experiment.dataset.name: experiment.manifest for experiment in experiments}
        return Findings(
            self._results.store,
            self._plan,
            manifests,
            results,
            per_class,
            curves,
            joined(drift),
            ran,
            self.scored,
            self.holes,
        )
