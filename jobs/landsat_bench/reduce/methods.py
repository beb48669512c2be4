"""The rows of a dataset's table: the baselines, and each backbone with the embeddings that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from landsat_bench.domain.backbones import BASELINES, Backbone
from landsat_bench.formats.embeddings import EmbeddingSet
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.steps import FactoryCheck
from landsat_bench.readers.embeddings import Embeddings, scaled
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Method:
    """A baseline has no backbone. A hole has a reason, and no embeddings."""

    name: str
    backbone: Backbone | None = None
    hole: str | None = None
    # The objects that cover the dataset, and those that cover its paper edition.
    embeddings: Sequence[str] = ()
    paper_embeddings: Sequence[str] = ()
    # The sets that list those, the dataset's own first, and a factory's reference.
    records: Sequence[str] = ()

    @property
    def standardise(self) -> bool:
        return self.backbone is not None and self.backbone.family == "zonal"


def methods(
    store: Store, plan: Plan, dataset: PlannedDataset, manifests: list[Manifest]
) -> list[Method]:
    return [Method(name) for name in BASELINES] + [
        _embedded(store, plan, job, scaled(backbone, manifests), manifests)
        for job, backbone in plan.jobs_of(dataset)
    ]


def _embedded(
    store: Store, plan: Plan, job: int, backbone: Backbone, manifests: list[Manifest]
) -> Method:
    hole = Method(
        backbone.name, backbone, backbone.unavailable or "its `embed` step did not finish"
    )
    if backbone.unavailable:
        return hole
    references = []
    if backbone.family == "factory":
        # Earlier embeddings count only if this plan's `embed` found the factory unchanged.
        if (check := FactoryCheck.find(store, plan, job)) is None:
            return hole
        references = [check.reference]
    embeddings = Embeddings(store, backbone, plan.config.precision, references)
    sets = list(takewhile(bool, (embeddings.find_set(manifest) or "" for manifest in manifests)))
    if not sets:
        return hole
    covers = [EmbeddingSet.load(store, name).objects for name in sets]
    return Method(
        backbone.name,
        backbone,
        embeddings=covers[0],
        paper_embeddings=covers[1] if len(covers) > 1 else (),
        records=[*sets, *references],
    )
