"""The `prepare` step: from a config to a plan of the work that is missing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import partial

from landsat_bench.config.schema import Config
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.editions import edition_name, parse_as_of
from landsat_bench.errors import InputError
from landsat_bench.formats.plan import Plan, PlannedDataset, Purpose
from landsat_bench.prepare import backbones
from landsat_bench.prepare.chip_keys import Keyer
from landsat_bench.prepare.planner import Planner
from landsat_bench.prepare.shards import save_shards
from landsat_bench.prepare.sources.published import import_chips
from landsat_bench.prepare.tables import checked_samples
from landsat_bench.progress import log
from landsat_bench.storage import objects
from landsat_bench.storage.keys import time_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.scratch import scratch
from landsat_bench.storage.store import Store


def prepare(
    store: Store,
    config: Config,
    as_of: date,
    purpose: Purpose = "run",
    *,
    refresh: bool = False,
    extra: Sequence[Backbone] = (),
    dry_for: Store | None = None,
) -> Plan:
    """With `refresh`, every chip is looked at again. `extra` are models that are held in memory.

    In a dry run, `store` is a scratch view of `dry_for`, which gets only the sample tables. No
    weights or published chips are then fetched.
    """
    _check_as_of(config, as_of)
    defined = [*(backbones.define(entry, config) for entry in config.backbones), *extra]
    keyer = Keyer(store, config, as_of)
    needs_paper = any(backbone.needs_statistics for backbone in defined)
    check = partial(
        checked_samples,
        dry_for or store,
        config=config,
        as_of=as_of,
        needs_paper=needs_paper,
        scoring=purpose != "export",
    )
    # Users' tables come first and together, so that a mistake costs no download and hides no other.
    tables, problems = {}, []
    for dataset in config.datasets:
        try:
            if dataset.is_own:
                tables[dataset.name] = check(dataset)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    tables |= {dataset.name: check(dataset) for dataset in config.datasets if not dataset.is_own}
    dry = dry_for is not None
    objects.upgrade(store)

    planner = Planner(store, config, keyer, refresh=refresh)
    datasets = []
    for dataset in config.datasets:
        samples, labelling = tables[dataset.name]
        paper_chips = None
        if dataset.published:
            chips = import_chips(store, dataset, samples, config.bands, dry=dry)
        else:
            chips = planner.require(dataset, samples, config.edition)
            if config.edition != "paper":
                find = planner.require if needs_paper else planner.if_held
                paper_chips = find(dataset, samples, "paper")
        datasets.append(
            PlannedDataset(
                name=dataset.name,
                samples=samples,
                labelling=labelling,
                chip_size=dataset.side,
                published=dataset.published,
                has_own_splits=dataset.has_own_splits,
                chips=chips,
                paper_chips=paper_chips,
            )
        )
    if purpose == "refresh":
        defined = []
    plan = Plan(
        key=time_key(datetime.now(UTC)),
        purpose=purpose,
        refresh=refresh,
        config_fields=config.with_locations(redact).model_dump(mode="json"),
        as_of=as_of,
        datasets=datasets,
        backbones=[backbones.fetch(backbone, store, dry=dry) for backbone in defined],
        shards=save_shards(store, planner.work),
        catalog_sha256=keyer.catalog_sha256,
        local_scenes=keyer.local_scenes if planner.work else {},
    )
    if not dry and config.catalog.requester_pays and plan.fetch_bytes:
        log.warning("%s", requester_pays_notice(plan))
    return plan


@contextmanager
def dry_plan(
    store: Store, config: Config, as_of: date, purpose: Purpose = "run"
) -> Iterator[tuple[Store, Plan]]:
    """A plan, and the view of the store that holds it. Only its sample tables are kept."""
    with scratch(store, only_if_refused=True) as kept, scratch(kept) as view:
        refresh = purpose == "refresh"
        yield view, prepare(view, config, as_of, purpose, refresh=refresh, dry_for=kept)


def _check_as_of(config: Config, as_of: date) -> None:
    asked, settled = (edition_name(config.edition, day) for day in (as_of, parse_as_of(None)))
    if not config.catalog.is_static and asked > settled:
        raise InputError(
            f"--as-of {as_of} asks for imagery that the catalogue cannot have yet. Give today or"
            " earlier."
        )


def requester_pays_notice(plan: Plan) -> str:
    gigabytes = plan.fetch_bytes / 1e9
    return (
        "This catalogue's imagery is in a requester-pays bucket: your AWS account pays for about"
        f" {gigabytes:,.1f} GB, roughly ${gigabytes * 0.09:,.2f} at $0.09 a GB outside AWS, and"
        " only for requests inside us-west-2."
    )
