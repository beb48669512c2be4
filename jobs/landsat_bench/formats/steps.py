"""What one step of a plan settles for the later ones, so that they all use the same objects."""

from typing import Self

from landsat_bench.errors import DamagedError
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.storage import objects
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store


class _Word(Document):
    """A plan has one of each kind, or one for each job."""

    def record(self, store: Store, plan: Plan, job: int | None = None) -> None:
        self.save(store, plan.steps_folder, make_key(type(self).__name__, job))

    @classmethod
    def find(cls, store: Store, plan: Plan, job: int | None = None) -> Self | None:
        name = objects.index(store, plan.steps_folder).get(make_key(cls.__name__, job))
        return cls.load(store, name) if name else None


class Sealed(_Word):
    """The chips that this plan scores, whatever other runs add to the store meanwhile."""

    # By dataset: its manifest, and then the paper edition's where a later edition has one.
    manifests: dict[str, list[str]]
    # The key of each job's model, in the order of the plan's jobs.
    models: list[str]

    def load_manifests(self, store: Store, dataset: PlannedDataset) -> list[Manifest]:
        return [Manifest.load(store, name) for name in self.manifests[dataset.name]]

    @classmethod
    def require(cls, store: Store, plan: Plan) -> Self:
        if sealed := cls.find(store, plan):
            return sealed
        raise DamagedError(f"This plan is not sealed in {store.uri}. Run the whole job again.")


class FactoryCheck(_Word):
    """The reference that a factory matched in this plan, which names the embeddings to score."""

    reference: str


class Failure(_Word):
    """Why a job of `embed` failed, and what to do, for the report that another pod writes."""

    message: str
