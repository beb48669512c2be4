"""The plan: everything that `prepare` resolved. Later steps get only its URI and an index."""

from datetime import date

from landsat_bench.config.schema import Config
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.editions import edition_name
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.rules import Rules
from landsat_bench.errors import InputError
from landsat_bench.storage.keys import Record
from landsat_bench.storage.objects import NAME, Document, newest_first, open_store
from landsat_bench.storage.store import Store

# A shard's table: the samples of its blocks, in the order of the blocks, with the edition's dates.
TARGET_COLUMNS = ["id", "lon", "lat", "start", "end", "geometry"]


class Block(Record):
    key: str
    samples: int
    large: bool
    pixel_bytes: int
    fetch_bytes: int


class Layout(Document):
    """How one dataset falls into blocks in one edition. Neighbours are listed together."""

    blocks: list[Block]


class Shard(Record):
    targets: str
    samples: int
    fetch_bytes: int


class ShardWork(Record):
    """The description of a shard's table."""

    rules: Rules
    blocks: list[Block]


class PlannedDataset(Record):
    name: str
    samples: str
    labelling: Labelling
    chip_size: int | None
    published: bool
    layout: str
    # In a later edition: the paper's, for input statistics and for drift.
    paper_layout: str | None = None


class Plan(Document):
    config: Config
    as_of: date
    datasets: list[PlannedDataset]
    backbones: list[Backbone]
    shards: list[Shard]
    catalog_sha256: str | None

    @property
    def edition(self) -> str:
        return edition_name(self.config.edition, self.as_of)

    @property
    def needs_paper_edition(self) -> bool:
        return any(backbone.needs_statistics for backbone in self.backbones)

    def dataset(self, name: str) -> PlannedDataset:
        return next(dataset for dataset in self.datasets if dataset.name == name)

    @property
    def jobs(self) -> list[tuple[PlannedDataset, Backbone]]:
        """The pairs that `embed` takes an index into."""
        return [(dataset, backbone) for dataset in self.datasets for backbone in self.backbones]


def plans(store: Store) -> dict[str, Plan]:
    """Every plan by its name, newest first."""
    return {name: Plan.load(store, name) for name in newest_first(store, "plans")}


def open_plan(uri: str) -> tuple[Store, Plan]:
    root, _, name = uri.rpartition("/plans/")
    if not root or not NAME.fullmatch(f"plans/{name}"):
        raise InputError(f"{uri} is not a plan. Give the URI that `landsat-bench prepare` printed.")
    store = open_store(root)
    return store, Plan.load(store, f"plans/{name}")
