"""The `prepare` step: from a config to a plan of the work that is missing."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from landsat_bench.config.schema import Config, DatasetConfig
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.editions import Edition, edition_name, parse_as_of
from landsat_bench.domain.rules import Rules
from landsat_bench.errors import InputError
from landsat_bench.formats.blocks import BlockIndex
from landsat_bench.formats.plan import TARGET_COLUMNS, Layout, Plan, PlannedDataset
from landsat_bench.prepare import backbones
from landsat_bench.prepare.blocks import divide
from landsat_bench.prepare.catalog_key import CatalogIdentity
from landsat_bench.prepare.shards import MissingBlocks, save_shards
from landsat_bench.prepare.sources.published import import_chips
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.progress import log
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store


def prepare(config: Config, as_of: date, *, extra: Sequence[Backbone] = ()) -> str:
    """Save the plan and return its URI. `extra` are models that the caller holds in memory."""
    store, plan = make_plan(config, as_of, extra=extra)
    plan = plan.model_copy(
        update={"backbones": [backbones.fetch(backbone, store) for backbone in plan.backbones]}
    )
    if plan.shards and config.catalog.requester_pays:
        log.warning("%s", requester_pays_notice(plan))
    return f"{store.uri}/{plan.save_as_newest(store, 'plans', make_key(plan))}"


def make_plan(
    config: Config, as_of: date, *, extra: Sequence[Backbone] = (), dry: bool = False
) -> tuple[Store, Plan]:
    """The plan, before any weights are fetched. A dry one imports no published chips."""
    # The chips of a month that has not settled would be kept as if they were final.
    if not config.catalog.is_file and edition_name(config.edition, as_of) > edition_name(
        config.edition, parse_as_of(None)
    ):
        raise InputError(
            f"--as-of {as_of} asks for imagery that the catalogue cannot have yet. Give today or"
            " earlier."
        )
    defined = [backbones.define(entry, config) for entry in config.backbones] + list(extra)
    catalog = CatalogIdentity(config.catalog)
    store = objects.open_store(config.store, create=True)
    # Users' tables come first, so that a mistake in one costs no download.
    in_turn = sorted(config.datasets, key=lambda dataset: dataset.samples is None)
    tables = {dataset.name: stored_samples(store, dataset, config) for dataset in in_turn}

    planner = _Planner(store, config, as_of, catalog)
    needs_paper = any(backbone.needs_statistics for backbone in defined)
    datasets = []
    for dataset in config.datasets:
        samples, labelling = tables[dataset.name]
        paper_layout = None
        if dataset.published:
            layout = import_chips(store, dataset, samples, config.bands, dry=dry)
        else:
            layout = planner.layout(dataset, samples, config.edition, acquire=True)
            if config.edition != "paper":
                paper_layout = planner.layout(dataset, samples, "paper", acquire=needs_paper)
        datasets.append(
            PlannedDataset(
                name=dataset.name,
                samples=samples,
                labelling=labelling,
                chip_size=dataset.side,
                published=dataset.published,
                layout=layout,
                paper_layout=paper_layout,
            )
        )
    return store, Plan(
        config=config.with_locations(redact),
        as_of=as_of,
        datasets=datasets,
        backbones=defined,
        shards=save_shards(store, planner.missing),
        catalog_sha256=catalog.sha256,
    )


def requester_pays_notice(plan: Plan) -> str:
    gigabytes = sum(shard.fetch_bytes for shard in plan.shards) / 1e9
    return (
        "This catalogue's imagery is in a requester-pays bucket: your AWS account pays for about"
        f" {gigabytes:,.1f} GB, roughly ${gigabytes * 0.09:,.2f} at $0.09 a GB outside AWS, and"
        " only for requests inside us-west-2."
    )


class _Planner:
    """Lays datasets out in blocks, and gathers the blocks that the store lacks."""

    def __init__(self, store: Store, config: Config, as_of: date, catalog: CatalogIdentity) -> None:
        self._store, self._config, self._as_of, self._catalog = store, config, as_of, catalog
        self._layouts = objects.index(store, "layouts")
        self._blocks = BlockIndex(store)
        # Two datasets may label the same chips.
        self._claimed: set[str] = set()
        self.missing: list[MissingBlocks] = []

    def layout(
        self, dataset: DatasetConfig, samples: str, edition: Edition, *, acquire: bool
    ) -> str:
        config, store = self._config, self._store
        rules = Rules(
            edition=edition,
            bands=config.bands,
            chip_size=dataset.side,
            max_chip_cloud=config.max_chip_cloud,
        )
        key = make_key(
            digest_of(samples),
            rules,
            edition_name(edition, self._as_of),
            self._catalog.whole,
        )
        name = self._layouts.get(key)
        if name and not (acquire and any(self._wanted(Layout.load(store, name)))):
            return name
        table = parquet.load_table(store, samples, TARGET_COLUMNS)
        blocks, targets = divide(table, rules, self._as_of, self._catalog.for_blocks(rules))
        layout = Layout(blocks=blocks)
        if acquire and any(wanted := self._wanted(layout)):
            missing = [block for block, is_wanted in zip(blocks, wanted, strict=True) if is_wanted]
            self._claimed |= {block.key for block in missing}
            rows = np.repeat(wanted, [block.samples for block in blocks])
            self.missing.append(MissingBlocks(rules, missing, targets.filter(rows)))
        return layout.save(store, "layouts", key)

    def _wanted(self, layout: Layout) -> list[bool]:
        return [
            block.key not in self._claimed and not self._blocks.find(block.key, large=block.large)
            for block in layout.blocks
        ]
