"""One dataset's scores. Each is computed once, and then found in the store by its key."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.protocols import Probe, scored_splits
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.steps import Sealed
from landsat_bench.probes.fit import fit_prior
from landsat_bench.readers.embeddings import load_features
from landsat_bench.reduce.cache import ResultCache
from landsat_bench.reduce.curves import label_efficiency
from landsat_bench.reduce.drift import drift, in_both
from landsat_bench.reduce.evaluate import predictions_table, summarise
from landsat_bench.reduce.methods import Method, methods
from landsat_bench.reduce.problem import MANIFEST_COLUMNS, Inputs, Problem
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import digest_of


class Experiment:
    def __init__(
        self, plan: Plan, dataset: PlannedDataset, sealed: Sealed, cache: ResultCache
    ) -> None:
        self._config, self._cache, self._store = plan.config, cache, cache.store
        manifests = sealed.load_manifests(self._store, dataset)
        self.dataset, self.manifest = dataset, manifests[0]
        self._paper = manifests[1] if dataset.paper_chips else None
        self.metric = dataset.labelling.task.usual_metric
        self.methods = methods(self._store, plan, dataset, manifests)

    def predictions(self, method: Method) -> dict[Probe, str]:
        """The name of each probe's predictions for the test split."""
        if method.hole or (method.name == "location-only" and not self._has_places):
            return {}
        names, inputs, ran = {}, None, dict[str, str]()
        for probe in self._config.probes:
            key = self._key(method, probe)
            if not (name := self._cache.find("predictions", key)):
                if inputs is None or not method.embeddings:
                    inputs, ran = self._inputs(method, probe)
                name = self._predict(key, method, probe, inputs, ran)
            names[probe] = name
        return names

    def _predict(
        self, key: str, method: Method, probe: Probe, inputs: Inputs, ran: dict[str, str]
    ) -> str:
        problem, labelling = self._problem, self._problem.labelling
        is_prior = method.name == "label-prior"
        fitted = fit_prior(problem.truth[problem.rows("train")]) if is_prior else inputs.fit(probe)
        table = predictions_table(problem, fitted.predict(inputs.test))
        collapsed = bool(method.embeddings) and inputs.collapsed
        return self._cache.save(
            "predictions",
            key,
            table,
            classes=labelling.classes,
            task_name=labelling.task_name,
            settings=fitted.settings | ran | {"collapsed": collapsed},
        )

    def scores(self, predictions: str) -> str:
        config = self._config
        key = identity.key(
            "metrics",
            dataset=self.manifest.identity,
            protocol=config.protocol,
            predictions=digest_of(predictions),
            bootstrap=config.bootstrap,
            seed=config.seed,
        )
        if name := self._cache.find("scores", key):
            return name
        table = parquet.load_table(self._store, predictions, ["scores"])
        settings = parquet.about(table.schema)["settings"]
        rows = summarise(self._problem, parquet.to_matrix(table["scores"]), **settings)
        return self._cache.save("scores", key, rows)

    def curve(self, method: Method, probe: Probe) -> str | None:
        config = self._config
        if not (config.label_efficiency and method.embeddings):
            return None
        key = identity.key(
            "curves",
            whole=self._key(method, probe),
            metrics=identity.algorithm("metrics"),
            subsets=config.label_seeds,
            seed=config.seed,
        )
        if name := self._cache.find("curves", key):
            return name
        features = self._features(self._problem, method.embeddings)
        rows = label_efficiency(
            self._problem, features, probe, config.label_seeds, standardise=method.standardise
        )
        return self._cache.save("curves", key, rows)

    def drift(self, method: Method, probe: Probe) -> tuple[str, str] | None:
        """The experiment's lineage and this edition's drift, where the paper's is in the store."""
        if not (self._paper and method.backbone and method.paper_embeddings):
            return None
        model = identity.model(method.backbone, self._config.precision)
        lineage = identity.lineage(
            self._paper.identity,
            method.backbone,
            model,
            method.paper_embeddings,
            self._probe(probe),
        )
        paper = list(map(digest_of, method.paper_embeddings))
        key = identity.key("drift", lineage=lineage, paper=paper, newer=self._key(method, probe))
        if name := self._cache.find("drift", key):
            return lineage, name
        rows = pd.DataFrame({"value": []})
        if problems := self._shared_problems:
            before = self._features(problems[0], method.paper_embeddings)
            after = self._features(problems[1], method.embeddings)
            rows = drift(problems[1], before, after, probe, standardise=method.standardise)
        return lineage, self._cache.save("drift", key, rows)

    @cached_property
    def _problem(self) -> Problem:
        table = self.manifest.read_arrow(self._store, MANIFEST_COLUMNS)
        return Problem.from_manifest(table, self.dataset.labelling, self._config)

    @cached_property
    def _shared_problems(self) -> tuple[Problem, Problem] | None:
        """The paper edition's and this one's, on the samples that both have."""
        tables = (
            manifest.read_arrow(self._store, [*MANIFEST_COLUMNS, "start"])
            for manifest in (self._paper or self.manifest, self.manifest)
        )
        before, after = (
            Problem.from_manifest(table, self.dataset.labelling, self._config)
            for table in in_both(*tables)
        )
        has_every_split = set(after.units["split"]) == set(scored_splits(self._config.protocol))
        return (before, after) if has_every_split else None

    @property
    def _has_places(self) -> bool:
        return not self.dataset.published or bool(np.isfinite(self._problem.on_the_sphere()).all())

    def _inputs(self, method: Method, probe: Probe) -> tuple[Inputs, dict[str, str]]:
        """The probes' inputs, and the device and precision that computed them."""
        problem = self._problem
        if not method.embeddings:
            # A region is tiny on the unit sphere, and the linear probe's penalty would erase it.
            # kNN keeps the true distances.
            places = np.nan_to_num(problem.on_the_sphere())
            return Inputs(problem, places, standardise=probe == "linear"), {}
        features, record = load_features(self._store, method.embeddings, problem.contents)
        ran = {key: ", ".join(record[key]) for key in ("device", "precision")}
        return Inputs(problem, problem.per_unit(features), standardise=method.standardise), ran

    def _features(self, problem: Problem, names: Sequence[str]) -> Matrix:
        return problem.per_unit(load_features(self._store, names, problem.contents)[0])

    def _probe(self, probe: Probe) -> str:
        config = self._config
        return identity.probe(probe, config.protocol, config.solver, config.seed)

    def _key(self, method: Method, probe: Probe) -> str:
        return identity.key(
            "inputs",
            dataset=self.manifest.identity,
            splits=scored_splits(self._config.protocol),
            fixed_classes=self.dataset.labelling.fixed_classes,
            features=list(map(digest_of, method.embeddings)) or method.name,
            probe=None if method.name == "label-prior" else self._probe(probe),
        )
