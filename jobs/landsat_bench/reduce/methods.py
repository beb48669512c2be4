"""The rows of a dataset's table: the baselines, and each backbone with the embeddings that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from landsat_bench.domain.backbones import BASELINES, Backbone
from landsat_bench.formats.embeddings import EmbeddingSet
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.steps import FactoryCheck, Failure, Sealed
from landsat_bench.readers.embeddings import Embeddings, scaled
from landsat_bench.storage.store import Store

UNFINISHED = (
    "its `embed` step did not finish, and left no cause. It was stopped, or ran out of memory or"
    " time: see its log, and run again"
)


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
    # The record of a network's size.
    size: str | None = None

    @property
    def standardise(self) -> bool:
        return self.backbone is not None and self.backbone.family == "zonal"


def methods(
    store: Store, plan: Plan, sealed: Sealed, dataset: PlannedDataset, manifests: list[Manifest]
) -> list[Method]:
    return [Method(name) for name in BASELINES] + [
        _embedded(store, plan, job, scaled(backbone, manifests), manifests)
        or Method(backbone.name, backbone, _why_not(store, plan, sealed, job))
        for job, backbone in plan.jobs_of(dataset)
    ]


def _embedded(
    store: Store, plan: Plan, job: int, backbone: Backbone, manifests: list[Manifest]
) -> Method | None:
    if backbone.unavailable:
        return None
    references = []
    if backbone.family == "factory":
        # Earlier embeddings count only if this plan's `embed` found the factory unchanged.
        if (check := FactoryCheck.find(store, plan, job)) is None:
            return None
        references = [check.reference]
    embeddings = Embeddings(store, backbone, plan.config.precision, references)
    sets = list(takewhile(bool, (embeddings.find_set(manifest) or "" for manifest in manifests)))
    if not sets:
        return None
    size = embeddings.find_size()
    covers = [EmbeddingSet.load(store, name).objects for name in sets]
    return Method(
        backbone.name,
        backbone,
        embeddings=covers[0],
        paper_embeddings=covers[1] if len(covers) > 1 else (),
        records=[*sets, *references, *filter(None, [size])],
        size=size,
    )


def _why_not(store: Store, plan: Plan, sealed: Sealed, job: int) -> str:
    if unavailable := plan.jobs[job][1].unavailable:
        return f"its weights could not be fetched: {unavailable}"
    # Of two jobs with the same model and chips, only the first is run.
    twins = [other for other, model in enumerate(sealed.models) if model == sealed.models[job]]
    for number in (job, *twins):
        if failure := Failure.find(store, plan, number):
            return failure.message
    return UNFINISHED
