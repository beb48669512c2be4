"""One dataset's scores. Each is computed once, and then found in the store by its key."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.config.schema import Probe
from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.backbones import BASELINES
from landsat_bench.formats.embeddings import find_embeddings, load_features
from landsat_bench.formats.manifest import Manifests
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.probes.fit import fit_prior
from landsat_bench.probes.metrics import headline
from landsat_bench.reduce.curves import label_efficiency
from landsat_bench.reduce.drift import drift, in_both
from landsat_bench.reduce.evaluate import predictions_table, summarise
from landsat_bench.reduce.task import MANIFEST_COLUMNS, Inputs, Task, scored_splits
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.store import Store

FOLDERS = ("scores", "predictions", "curves", "drift")


@dataclass(frozen=True)
class Method:
    """A row of the table. A baseline has no embeddings; a hole has a reason."""

    name: str
    embeddings: tuple[str, ...] = ()
    paper_embeddings: tuple[str, ...] = ()
    standardise: bool = False
    hole: str | None = None

    @property
    def identity(self) -> object:
        return [digest_of(name) for name in self.embeddings] or self.name


class Results:
    """The result objects of a store, and which of them this run has used."""

    def __init__(self, store: Store) -> None:
        self.store, self.used = store, list[str]()
        self._held = {folder: objects.index(store, folder) for folder in FOLDERS}

    def get(
        self, folder: str, key: str, compute: Callable[[], pa.Table | pd.DataFrame], **about: Any
    ) -> str:
        if key not in self._held[folder]:
            table = compute()
            table = (
                pa.Table.from_pandas(table, preserve_index=False)
                if isinstance(table, pd.DataFrame)
                else table
            )
            self._held[folder][key] = parquet.save_table(self.store, folder, key, table, **about)
        self.used.append(self._held[folder][key])
        return self.used[-1]

    def read(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(parquet.load_table(self.store, name).to_pandas())


class Experiment:
    def __init__(
        self, manifests: Manifests, plan: Plan, dataset: PlannedDataset, results: Results
    ) -> None:
        self.dataset, self._config, self._results, self._store = (
            dataset,
            plan.config,
            results,
            manifests.store,
        )
        self.manifest = manifests.require(dataset)
        self._paper = manifests.find(dataset, dataset.paper_layout)
        self.metric = headline(dataset.labelling.multi_label)
        self.methods = [Method(name) for name in BASELINES]
        for found in find_embeddings(manifests, plan, dataset, plan.backbones):
            names = found.names(self.manifest)
            paper_names = self._paper and found.names(self._paper)
            hole = (
                None if names else found.backbone.unavailable or "its `embed` step did not finish"
            )
            self.methods.append(
                Method(
                    found.backbone.name,
                    tuple(names or ()),
                    tuple(paper_names or ()),
                    found.backbone.family == "zonal",
                    hole,
                )
            )

    @cached_property
    def _task(self) -> Task:
        return Task.from_manifest(
            self.manifest.read(self._store, MANIFEST_COLUMNS), self.dataset.labelling, self._config
        )

    @cached_property
    def _shared_task(self) -> Task | None:
        table = self.manifest.read(self._store, MANIFEST_COLUMNS)
        table = in_both(table, (self._paper or self.manifest).read(self._store, ["id", "status"]))
        task = Task.from_manifest(table, self.dataset.labelling, self._config)
        return task if set(task.units["split"]) == set(scored_splits(self._config)) else None

    def scores(self, method: Method) -> dict[Probe, tuple[str, str]]:
        """The names of each probe's scores and predictions."""
        if method.hole or (method.name == "location-only" and not self._has_places):
            return {}
        ran: dict[str, Any] = {}

        @cache
        def inputs() -> Inputs:
            if not method.embeddings:
                return Inputs(
                    self._task, np.nan_to_num(self._task.on_the_sphere()), standardise=False
                )
            features, record = load_features(self._store, method.embeddings, self._task.sample_ids)
            ran.update({key: ", ".join(record[key]) for key in ("device", "precision")})
            return Inputs(self._task, self._task.per_unit(features), standardise=method.standardise)

        def one(probe: Probe) -> tuple[str, str]:
            @cache
            def outcome() -> tuple[Any, dict[str, Any]]:
                task = self._task
                fitted = (
                    fit_prior(task.truth[task.rows("train")])
                    if method.name == "label-prior"
                    else inputs().fit(probe)
                )
                scores = fitted.predict(inputs().test)
                return scores, {
                    **fitted.settings,
                    **ran,
                    "collapsed": bool(method.embeddings) and inputs().collapsed,
                }

            key, labelling = self._key(method, probe), self.dataset.labelling
            predictions = self._results.get(
                "predictions",
                key,
                lambda: predictions_table(self._task, outcome()[0]),
                classes=labelling.classes,
                multi_label=labelling.multi_label,
            )
            scores_key = make_key(key, self._config.bootstrap)
            return (
                self._results.get(
                    "scores",
                    scores_key,
                    lambda: summarise(self._task, outcome()[0], **outcome()[1]),
                ),
                predictions,
            )

        return {probe: one(probe) for probe in self._config.probes}

    def curve(self, method: Method, probe: Probe) -> str | None:
        if not (self._config.label_efficiency and method.embeddings):
            return None
        seeds = self._config.label_seeds
        return self._results.get(
            "curves",
            make_key(self._key(method, probe), seeds),
            lambda: label_efficiency(
                self._task,
                self._features(self._task, method.embeddings),
                probe,
                seeds,
                standardise=method.standardise,
            ),
        )

    def lineage(self, method: Method, probe: Probe) -> str | None:
        """What all editions of this experiment share, where the paper's is in the store."""
        if not (self._paper and method.embeddings and method.paper_embeddings):
            return None
        return make_key(self._paper.table, method.paper_embeddings, self._settings(probe))

    def drift(self, method: Method, probe: Probe) -> str:
        def compute() -> pd.DataFrame:
            if (task := self._shared_task) is None:
                return pd.DataFrame({"value": []})
            paper, newer = (
                self._features(task, names)
                for names in (method.paper_embeddings, method.embeddings)
            )
            return drift(task, paper, newer, probe, standardise=method.standardise)

        return self._results.get(
            "drift",
            make_key(self._key(method, probe), self.lineage(method, probe)),
            compute,
        )

    @property
    def _has_places(self) -> bool:
        return not self.dataset.published or bool(np.isfinite(self._task.on_the_sphere()).all())

    def _features(self, task: Task, names: tuple[str, ...]) -> Matrix:
        return task.per_unit(load_features(self._store, names, task.sample_ids)[0])

    def _settings(self, probe: Probe) -> object:
        config = self._config
        return [self.dataset.labelling, config.protocol, probe, config.solver, config.seed]

    def _key(self, method: Method, probe: Probe) -> str:
        return make_key(digest_of(self.manifest.table), method.identity, self._settings(probe))
