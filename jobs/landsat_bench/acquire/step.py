"""The `acquire` step: one shard's missing blocks, from the catalogue to the store."""

import asyncio
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import aclosing, closing
from itertools import accumulate
from typing import Any

import pyarrow as pa

from landsat_bench.acquire.catalog import Catalog, FileCatalog
from landsat_bench.acquire.choose import Choice
from landsat_bench.acquire.fetch import Fetcher
from landsat_bench.acquire.tiles import TileReader, all_of
from landsat_bench.acquire.trial import Targets
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError
from landsat_bench.formats.blocks import BlockIndex
from landsat_bench.formats.chips import Chip, save_block
from landsat_bench.formats.plan import Block, Plan, Shard, ShardWork, open_plan
from landsat_bench.progress import Advance, log, progress
from landsat_bench.storage import parquet
from landsat_bench.storage.store import Store

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

# Blocks in one batch share searches and tiles. These bound its memory, and what a crash loses.
BATCH_PIXEL_BYTES = 200 << 20
BATCH_FETCH_BYTES = 1 << 30
# While one batch searches or writes, the other keeps the network busy.
BATCHES_AT_ONCE = 2

Batch = list[tuple[Block, pa.Table]]


def acquire(plan_uri: str, shard: int) -> None:
    store, plan = open_plan(plan_uri)
    if not 0 <= shard < len(plan.shards):
        raise InputError(f"The plan has {len(plan.shards)} shards, so there is no shard {shard}.")
    work, missing = missing_blocks(store, plan.shards[shard])
    if not missing:
        return
    title = f"acquire shard {shard + 1}/{len(plan.shards)}"
    with progress(title, sum(block.samples for block, _ in missing)) as advance:
        fetched = _run_in_own_loop(_acquire(store, plan, work, missing, advance))
    log.info("%s: fetched %.1f MB", title, fetched / 1e6)


def missing_blocks(store: Store, shard: Shard) -> tuple[ShardWork, Batch]:
    """A retried pod finds some of its blocks already stored."""
    targets = parquet.load_table(store, shard.targets)
    work = ShardWork.model_validate(parquet.about(targets.schema)["work"])
    held = BlockIndex(store)
    firsts = accumulate((block.samples for block in work.blocks), initial=0)
    missing = [
        (block, targets.slice(first, block.samples))
        for block, first in zip(work.blocks, firsts, strict=False)
        if not held.find(block.key, large=block.large)
    ]
    return work, missing


async def _acquire(
    store: Store, plan: Plan, work: ShardWork, missing: Batch, advance: Advance
) -> int:
    catalog = open_catalog(plan.config.catalog, plan.catalog_sha256)
    waiting = batches(missing)

    def save(block: Block, chips: list[Chip], winners: dict[str, Scene]) -> None:
        used = sorted({chip.provenance["item_id"] for chip in chips if chip.pixels is not None})
        scenes = [winners[item_id].to_item() for item_id in used]
        save_block(
            store, block.key, chips, bands=work.rules.bands, large=block.large, scenes=scenes
        )

    async def one_batch(batch: Batch) -> None:
        table = pa.concat_tables(part for _, part in batch)
        choice = Choice(Targets.from_table(table), work.rules, catalog, reader)
        chips = await choice.run(table["id"].to_pylist())

        async def write(block: Block, first: int) -> None:
            await asyncio.get_running_loop().run_in_executor(
                writers, save, block, chips[first : first + block.samples], choice.winners
            )
            advance(block.samples)

        firsts = accumulate((block.samples for block, _ in batch), initial=0)
        await all_of(write(block, first) for (block, _), first in zip(batch, firsts, strict=False))

    async def worker() -> None:
        for batch in waiting:
            await one_batch(batch)

    with (
        ThreadPoolExecutor(4) as decoders,
        ThreadPoolExecutor(4) as writers,
    ):
        async with aclosing(Fetcher(plan.config.catalog)) as fetcher:
            reader = TileReader(fetcher, decoders)
            await all_of(worker() for _ in range(BATCHES_AT_ONCE))
    return fetcher.bytes_read


def open_catalog(config: CatalogConfig, sha256: str | None) -> Catalog:
    if config.is_file:
        return FileCatalog(config.url, sha256)
    from landsat_bench.acquire.stac_api import ApiCatalog

    return ApiCatalog(config)


def batches(missing: Batch) -> Iterator[Batch]:
    batch: Batch = []
    pixels = fetches = 0
    for block, targets in missing:
        pixels, fetches = pixels + block.pixel_bytes, fetches + block.fetch_bytes
        if batch and (pixels > BATCH_PIXEL_BYTES or fetches > BATCH_FETCH_BYTES):
            yield batch
            batch, pixels, fetches = [], block.pixel_bytes, block.fetch_bytes
        batch.append((block, targets))
    yield batch


def _run_in_own_loop(work: Coroutine[Any, Any, int]) -> int:
    """A notebook's thread already runs an event loop, so this one gets a thread of its own."""
    loop = new_event_loop()
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread, closing(loop):
        outcome = thread.submit(loop.run_until_complete, task)
        try:
            return outcome.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # After Ctrl-C.
            wait([outcome])
