"""A plan's result objects, each with the columns that say whose it is, and the tables that they make."""

from collections import defaultdict
from functools import cached_property

import pandas as pd

from landsat_bench.domain.backbones import scaling_name
from landsat_bench.domain.protocols import scored_splits
from landsat_bench.domain.split_rules import scored_overlap
from landsat_bench.formats.embeddings import ModelSize
from landsat_bench.formats.inspection import Inspection
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Scored
from landsat_bench.formats.run_record import Hole
from landsat_bench.readers.predictions import load_held_out
from landsat_bench.readers.runs import all_runs
from landsat_bench.reduce.cache import ResultCache
from landsat_bench.reduce.evaluate import tabulate
from landsat_bench.reduce.experiment import Experiment
from landsat_bench.reduce.methods import Method
from landsat_bench.reduce.record import describe
from landsat_bench.report.findings import Evidence, Findings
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
        self.holes: list[Hole] = []
        # By dataset and backbone.
        self._inspections: dict[tuple[str, str], str] = {}
        self._methods: dict[tuple[str, str], Method] = {}

    @property
    def names(self) -> list[str]:
        """Every result object, in the order of the table."""
        scores = [name for name, _ in (*self._scores, *self._curves) if name]
        predictions = [scored.predictions for scored in self.scored]
        sizes = [method.size for method in self._methods.values() if method.size]
        return [*scores, *predictions, *self.drift.values(), *self._inspections.values(), *sizes]

    def add(self, experiment: Experiment, method: Method) -> None:
        config, dataset, manifest = self._plan.config, experiment.dataset.name, experiment.manifest
        if method.hole:
            self.holes.append(Hole(dataset=dataset, backbone=method.name, cause=method.hole))
        self._methods[dataset, method.name] = method
        predictions = experiment.predictions(method)
        if inspection := experiment.inspection(method, predictions):
            self._inspections[dataset, method.name] = inspection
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

    def findings(self, manifests: dict[str, Manifest]) -> tuple[Findings, list[Evidence]]:
        store, plan = self._cache.store, self._plan
        evidence = {name: self._evidence(name, manifest) for name, manifest in manifests.items()}
        held_out = {name: found.held_out for name, found in evidence.items()}
        parts = [
            self._rows(name, whose).assign(
                **self._model_columns(evidence[str(whose["dataset"])], str(whose["backbone"]))
            )
            for name, whose in self._scores
        ]
        scores = tabulate(parts, held_out, plan.config.metric)
        headlines = scores.headlines[["dataset", "backbone", "probe", "metric"]]

        curves = _of(headlines, [self._rows(*entry) for entry in self._curves])
        if len(curves):
            # The whole train split is the main result, and needs no seeds.
            whole = scores.results.merge(curves[headlines.columns].drop_duplicates())
            whole = whole.assign(fraction=1.0, seed=0)[curves.columns]
            curves = pd.concat([curves, whole], ignore_index=True)
        drift = [
            self._rows(names[lineage], whose | {"edition": edition})
            for edition, names in self.drift_history.items()
            for lineage, rows in self._drift_rows.items()
            if lineage in names
            for whose in rows
        ]
        rows = pd.concat([part.head(1) for part in parts])
        record = describe(store, plan, manifests, held_out, rows, self.holes)
        return Findings(record, scores, curves, _of(headlines, drift)), list(evidence.values())

    def _evidence(self, dataset: str, manifest: Manifest) -> Evidence:
        store = self._cache.store
        scored = [one for one in self.scored if one.dataset == dataset]
        inspections = {
            backbone: Inspection.load(store, name)
            for (owner, backbone), name in self._inspections.items()
            if owner == dataset
        }
        held_out = load_held_out(store, scored[0].predictions, manifest)
        return Evidence(store, dataset, manifest, held_out, scored, inspections)

    def _model_columns(self, evidence: Evidence, name: str) -> Labels:
        # The plan's has the scaling as it was asked for, without one dataset's statistics.
        backbone = next((one for one in self._plan.backbones if one.name == name), None)
        if backbone is None:
            return {}
        columns: Labels = {"bands": " ".join(backbone.bands)}
        if inspection := evidence.inspections.get(name):
            columns["feature_width"] = inspection.feature_width
        if backbone.family == "zonal":
            return columns | {"parameters": 0, "scaling": "none"}
        if size := self._methods[evidence.dataset, name].size:
            columns |= ModelSize.load(evidence.store, size).model_dump(exclude={"format"})
        return columns | {
            "input_size": backbone.input_size,
            "scaling": scaling_name(backbone.scaling),
        }

    def _rows(self, name: str | None, labels: Labels) -> pd.DataFrame:
        table = self._cache.read(name).assign(**labels) if name else pd.DataFrame([labels])
        first = [column for column in labels if column != "overlap"]
        return table[[*first, *table.columns.drop(first)]]


def _of(headlines: pd.DataFrame, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Only the rows of each dataset's headline metric."""
    parts = [part for part in parts if len(part)]
    return pd.concat(parts, ignore_index=True).merge(headlines) if parts else pd.DataFrame()
