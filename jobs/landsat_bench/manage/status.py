"""`status` and the dry run: what a store holds, and what a config has still to do."""

from collections import defaultdict
from datetime import date

import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.formats.embeddings import find_embeddings
from landsat_bench.formats.manifest import Manifests
from landsat_bench.formats.plan import Layout, Plan, PlannedDataset
from landsat_bench.prepare import backbones
from landsat_bench.prepare.step import make_plan, requester_pays_notice
from landsat_bench.report.text import markdown
from landsat_bench.storage.store import Store


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def holdings(store: Store) -> str:
    sizes = defaultdict(list)
    for entry in store.entries(""):
        if "/" in entry.name:
            sizes[entry.name.partition("/")[0]].append(entry.size)
    rows = [
        (folder, f"{len(held):,}", size_text(sum(held))) for folder, held in sorted(sizes.items())
    ]
    return markdown(pd.DataFrame(rows, columns=["Folder", "Objects", "Size"]))


def still_to_do(config: Config, as_of: date) -> str:
    """Reads the sample tables into the store, and fetches no imagery and no weights."""
    store, plan = make_plan(config, as_of, dry=True)
    plan = plan.model_copy(
        update={
            "backbones": [backbones.fetch(backbone, store, dry=True) for backbone in plan.backbones]
        }
    )
    manifests = Manifests(store)
    rows, jobs = [], 0
    for dataset in plan.datasets:
        blocks = Layout.load(store, dataset.layout).blocks
        missing = [
            block
            for block, stored in zip(blocks, manifests.stored_blocks(dataset.layout), strict=True)
            if not stored
        ]
        pending = _pending(manifests, plan, dataset)
        jobs += len(pending)
        rows.append(
            {
                "Dataset": dataset.name,
                "Samples": f"{sum(block.samples for block in blocks):,}" if blocks else "to import",
                "Blocks": f"{len(blocks):,}",
                "Samples to acquire": f"{sum(block.samples for block in missing):,}",
                "To fetch": size_text(sum(block.fetch_bytes for block in missing)),
                "To store": size_text(sum(block.pixel_bytes for block in missing)),
                "To embed": (
                    "all"
                    if len(pending) == len(plan.backbones) > 1
                    else ", ".join(pending) or "nothing"
                ),
            }
        )
    shards = len(plan.shards)
    lines = [
        f"Edition {plan.edition}. Bytes are estimates.",
        markdown(pd.DataFrame(rows)),
        (
            f"{shards} shards, {size_text(sum(shard.fetch_bytes for shard in plan.shards))} to"
            f" fetch in all. {shards + jobs + 3} pods on a cluster: {shards} to acquire, {jobs} to"
            " embed, and prepare, seal and reduce."
        ),
    ]
    return "\n\n".join(lines + [requester_pays_notice(plan)] * config.catalog.requester_pays)


def _pending(manifests: Manifests, plan: Plan, dataset: PlannedDataset) -> list[str]:
    needed = [
        dataset.layout,
        *([dataset.paper_layout] if dataset.paper_layout and plan.needs_paper_edition else []),
    ]
    if not all(manifests.find(dataset, layout) for layout in needed):
        return [backbone.name for backbone in plan.backbones]
    return [
        found.backbone.name
        for found in find_embeddings(manifests, plan, dataset, plan.backbones)
        if found.missing()
    ]
