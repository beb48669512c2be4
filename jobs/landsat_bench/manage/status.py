"""`status` and the dry run: what a store holds, and what a config has still to do."""

from collections import defaultdict
from datetime import date

import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.errors import DamagedError
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.manage.inventory import own_entries
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.prepare.seal import to_embed
from landsat_bench.prepare.step import dry_plan, requester_pays_notice
from landsat_bench.report.text import markdown
from landsat_bench.storage import parquet
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def holdings(store: Store) -> str:
    sizes = defaultdict(list)
    for entry in own_entries(store):
        sizes[entry.name.partition("/")[0]].append(entry.size)
    rows = [
        (folder, f"{len(held):,}", size_text(sum(held))) for folder, held in sorted(sizes.items())
    ]
    return markdown(pd.DataFrame(rows, columns=["Folder", "Objects", "Size"]))


def still_to_do(config: Config, as_of: date) -> str:
    """Reads the sample tables into the store, and fetches no imagery and no weights."""
    rows, jobs = [], 0
    with dry_plan(open_store(config.store, create=True), config, as_of) as (store, plan):
        for dataset in plan.datasets:
            packs = [
                pack
                for shard in plan.shards
                if shard.dataset == dataset.name
                for pack in shard.packs
            ]
            new = [pack for pack in packs if not pack.recheck]
            pending = _pending(store, plan, dataset)
            jobs += len(pending)
            everything = len(pending) == len(plan.backbones) > 1
            rows.append(
                {
                    "Dataset": dataset.name,
                    "Samples": f"{parquet.open_file(store, dataset.samples).metadata.num_rows:,}",
                    "Samples to acquire": f"{sum(pack.samples for pack in new):,}",
                    "To look at again": f"{sum(pack.samples for pack in packs if pack.recheck):,}",
                    "To fetch": size_text(sum(pack.fetch_bytes for pack in new)),
                    "To store": size_text(sum(pack.pixel_bytes for pack in new)),
                    "To embed": "all" if everything else ", ".join(pending) or "nothing",
                }
            )
            if dataset.published and not _manifests(store, plan, dataset):
                rows[-1]["Samples to acquire"] = "to import"
    shards = len(plan.shards)
    lines = [
        f"Edition {plan.edition}. Bytes are estimates.",
        markdown(pd.DataFrame(rows)),
        (
            f"{shards} shards, {size_text(plan.fetch_bytes)} to fetch in all."
            f" {shards + jobs + 3} pods on a cluster: {shards} to acquire, {jobs} to"
            " embed, and prepare, seal and reduce."
        ),
    ]
    if config.catalog.requester_pays:
        lines.append(requester_pays_notice(plan))
    return "\n\n".join(lines)


def _manifests(store: Store, plan: Plan, dataset: PlannedDataset) -> list[Manifest]:
    """Empty while any chip is still to acquire."""
    try:
        return [
            ensure_manifest(store, dataset, chips, plan.config.bands)[1]
            for chips in dataset.all_chips
        ]
    except DamagedError:
        return []


def _pending(store: Store, plan: Plan, dataset: PlannedDataset) -> list[str]:
    """A factory is always among them, because only `embed` can tell whether it has changed."""
    manifests = _manifests(store, plan, dataset)
    return [
        backbone.name
        for backbone in plan.backbones
        if not manifests
        or backbone.family == "factory"
        or to_embed(store, backbone, plan.config.precision, manifests)
    ]
