"""One dataset's scores. Each is computed once, and then found in the store by its key."""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from platform import python_version

import numpy as np
import pandas as pd

from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.protocols import Probe, scored_splits
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.steps import Sealed
from landsat_bench.probes.fit import fit_prior
from landsat_bench.readers.embeddings import load_features
from landsat_bench.readers.predictions import load_scores
from landsat_bench.reduce.cache import ResultCache
from landsat_bench.reduce.curves import label_efficiency
from landsat_bench.reduce.drift import drift, in_both
from landsat_bench.reduce.evaluate import predictions_table, summarise
from landsat_bench.reduce.inspection import inspect
from landsat_bench.reduce.methods import Method, methods
from landsat_bench.reduce.problem import MANIFEST_COLUMNS, Inputs, Problem
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import digest_of

LIBRARIES = ("landsat-bench", "numpy", "scipy", "scikit-learn")


class Experiment:
    def __init__(
        self, plan: Plan, dataset: PlannedDataset, sealed: Sealed, cache: ResultCache
    ) -> None:
        self._config, self._cache, self._store = plan.config, cache, cache.store
        manifests = sealed.load_manifests(self._store, dataset)
        self.dataset, self.manifest = dataset, manifests[0]
        self._paper = manifests[1] if dataset.paper_chips else None
        self.metric = dataset.labelling.task.headline(plan.config.metric)
        self.methods = methods(self._store, plan, sealed, dataset, manifests)
        # One method's features, so that its probes and its inspection read them once.
        self._loaded: dict[str, tuple[Inputs, dict[str, str]]] = {}

    def predictions(self, method: Method) -> dict[Probe, str]:
        """The name of each probe's predictions for the test split."""
        if method.hole or (method.name == "location-only" and not self._has_places):
            return {}
        return {
            probe: self._cache.find("predictions", self._key(method, probe))
            or self._predict(method, probe)
            for probe in self._config.probes
        }

    def inspection(self, method: Method, predictions: dict[Probe, str]) -> str | None:
        """The last thing that needs a method's features, which it then lets go."""
        if not method.embeddings:
            return None
        key = identity.key(
            "inspection",
            inputs=self._key(method, "knn"),
            predictions=list(map(digest_of, predictions.values())),
        )
        if not (name := self._cache.find("inspections", key)):
            scores = (load_scores(self._store, name) for name in predictions.values())
            found = inspect(self._inputs(method, "knn")[0], scores)
            name = self._cache.save_document("inspections", key, found)
        self._loaded.clear()
        return name

    def _predict(self, method: Method, probe: Probe) -> str:
        problem, (inputs, ran) = self._problem, self._inputs(method, probe)
        train = problem.truth[problem.rows("train")]
        fitted = fit_prior(train) if method.name == problem.task.baseline else inputs.fit(probe)
        versions = {name: version(name) for name in LIBRARIES} | {"python": python_version()}
        return self._cache.save(
            "predictions",
            self._key(method, probe),
            predictions_table(problem.held_out, fitted.predict(inputs.test)),
            classes=problem.labelling.classes,
            task_name=problem.task.name,
            settings=fitted.settings
            | {
                "n_train": len(train),
                "collapsed": bool(method.embeddings) and inputs.collapsed,
                "versions": json.dumps(ran | versions),
            },
        )

    def scores(self, predictions: str) -> str:
        config = self._config
        key = identity.key(
            "metrics",
            dataset=self.manifest.identity,
            protocol=config.protocol,
            predictions=digest_of(predictions),
            bootstrap=config.bootstrap,
            intervals=identity.algorithm("intervals"),
            split_km=self.dataset.labelling.block_km,
            seed=config.seed,
        )
        if name := self._cache.find("scores", key):
            return name
        table = parquet.load_table(self._store, predictions, ["scores"])
        settings = parquet.about(table.schema)["settings"]
        rows = summarise(
            self._problem.held_out, parquet.to_matrix(table["scores"]), config, **settings
        )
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
        key = identity.key(
            "drift",
            lineage=lineage,
            paper=paper,
            newer=self._key(method, probe),
            metrics=self.dataset.labelling.task.metrics,
        )
        if name := self._cache.find("drift", key):
            return lineage, name
        rows = pd.DataFrame({"value": [], "metric": []})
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
        """The probes' inputs, and the device, precision and libraries that computed them."""
        problem = self._problem
        if not method.embeddings:
            # A region is tiny on the unit sphere, and the linear probe's penalty would erase it.
            # kNN keeps the true distances.
            places = np.nan_to_num(problem.on_the_sphere())
            return Inputs(problem, places, standardise=probe == "linear"), {}
        if method.name not in self._loaded:
            features, record = load_features(self._store, method.embeddings, problem.contents)
            inputs = Inputs(problem, problem.per_unit(features), standardise=method.standardise)
            ran = {key: " and ".join(values) for key, values in record.items() if key != "state"}
            if "torch" in ran:
                ran.setdefault("timm", "unknown")  # Format 1 recorded only torch.
            self._loaded[method.name] = inputs, ran
        return self._loaded[method.name]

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
            probe=None
            if method.name == self.dataset.labelling.task.baseline
            else self._probe(probe),
        )
