"""The plan: everything that `prepare` resolved. Later steps get only its URI and an index."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property
from typing import Any, Literal

from landsat_bench.config.schema import CatalogConfig, Config
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.editions import edition_name
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.rules import Rules
from landsat_bench.errors import InputError
from landsat_bench.formats.chip_keys import ChipKeys
from landsat_bench.formats.packs import Pack
from landsat_bench.storage.keys import Record
from landsat_bench.storage.objects import NAME, Document, open_store
from landsat_bench.storage.store import Store

# What a plan is for. A finished `refresh` leaves no run.
Purpose = Literal["run", "evaluate", "export", "refresh"]


class Shard(Record):
    """One pod's work. `targets` has the samples of its packs, in the order of the packs."""

    dataset: str
    rules: Rules
    scope: str
    generation: int
    targets: str
    packs: list[Pack]

    @property
    def samples(self) -> int:
        return sum(pack.samples for pack in self.packs)

    @property
    def fetch_bytes(self) -> int:
        return sum(pack.fetch_bytes for pack in self.packs if not pack.recheck)


class PlannedDataset(Record):
    name: str
    samples: str
    labelling: Labelling
    chip_size: int | None
    published: bool
    has_own_splits: bool = False
    chips: ChipKeys
    # In a later edition: the paper's, for input statistics and for drift.
    paper_chips: ChipKeys | None = None

    @property
    def all_chips(self) -> list[ChipKeys]:
        return [self.chips, self.paper_chips] if self.paper_chips else [self.chips]


class Plan(Document):
    """Each start of a job has a plan of its own, which tells a later run from a pod's retry."""

    key: str
    purpose: Purpose
    # Whether the catalogue is asked again about every sample.
    refresh: bool
    config_fields: dict[str, Any]
    as_of: date
    datasets: list[PlannedDataset]
    backbones: list[Backbone]
    shards: list[Shard]
    catalog_sha256: str | None
    # The digest of each local scene's files, by the scene's id.
    local_scenes: dict[str, str]

    @cached_property
    def config(self) -> Config:
        """The settings, without the checks that were for the user who typed them.

        The datasets and backbones are the plan's own, so they are empty here.
        """
        catalog = CatalogConfig.model_construct(**self.config_fields["catalog"])
        fields: dict[str, Any] = self.config_fields | {
            "catalog": catalog,
            "datasets": [],
            "backbones": [],
        }
        return Config.model_construct(**fields)

    @property
    def edition(self) -> str:
        return edition_name(self.config.edition, self.as_of)

    @property
    def needs_paper_edition(self) -> bool:
        return any(backbone.needs_statistics for backbone in self.backbones)

    @property
    def fetch_bytes(self) -> int:
        return sum(shard.fetch_bytes for shard in self.shards)

    def dataset(self, name: str) -> PlannedDataset:
        return next(dataset for dataset in self.datasets if dataset.name == name)

    @property
    def jobs(self) -> list[tuple[PlannedDataset, Backbone]]:
        """The pairs that `embed` takes an index into."""
        return [(dataset, backbone) for dataset in self.datasets for backbone in self.backbones]

    def jobs_of(self, dataset: PlannedDataset) -> Iterator[tuple[int, Backbone]]:
        """Each backbone, with the index of its job on this dataset."""
        return enumerate(self.backbones, self.datasets.index(dataset) * len(self.backbones))

    @property
    def steps_folder(self) -> str:
        """Where this plan's steps leave word for the later ones."""
        return f"steps/{self.key}"

    def publish(self, store: Store) -> str:
        """Save the plan, and return the URI that pods are given."""
        return f"{store.uri}/{self.save(store, f'plans/{self.key}', self.key)}"


def open_plan(uri: str) -> tuple[Store, Plan]:
    root, _, name = uri.rpartition("/plans/")
    if not root or "/" not in name or not NAME.fullmatch(f"plans/{name}"):
        raise InputError(
            f"{uri} is not a plan of this release. Give the URI that `landsat-bench prepare` printed."
        )
    store = open_store(root)
    return store, Plan.load(store, f"plans/{name}")
