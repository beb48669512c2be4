"""What one step of a plan settles for the later ones, so that they all use the same objects."""

from typing import Self

from landsat_bench.errors import DamagedError
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.storage import objects
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store


class Sealed(Document):
    """The chips that this plan scores, whatever other runs add to the store meanwhile."""

    # By dataset: its manifest, and then the paper edition's where a later edition has one.
    manifests: dict[str, list[str]]
    # The key of each job's model, in the order of the plan's jobs.
    models: list[str]

    def load_manifests(self, store: Store, dataset: PlannedDataset) -> list[Manifest]:
        return [Manifest.load(store, name) for name in self.manifests[dataset.name]]

    def record(self, store: Store, plan: Plan) -> None:
        self.save(store, plan.steps_folder, make_key("seal"))

    @classmethod
    def find(cls, store: Store, plan: Plan) -> Self | None:
        name = objects.index(store, plan.steps_folder).get(make_key("seal"))
        return cls.load(store, name) if name else None

    @classmethod
    def require(cls, store: Store, plan: Plan) -> Self:
        if sealed := cls.find(store, plan):
            return sealed
        raise DamagedError(f"This plan is not sealed in {store.uri}. Run the whole job again.")


class FactoryCheck(Document):
    """The reference that a factory matched in this plan, which names the embeddings to score."""

    reference: str

    def record(self, store: Store, plan: Plan, job: int) -> None:
        self.save(store, plan.steps_folder, make_key("embed", job))

    @classmethod
    def find(cls, store: Store, plan: Plan, job: int) -> Self | None:
        name = objects.index(store, plan.steps_folder).get(make_key("embed", job))
        return cls.load(store, name) if name else None
