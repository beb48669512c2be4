"""The `acquire` step: one shard's packs, from the catalogue to the store."""

import asyncio
import json
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import aclosing, closing
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from landsat_bench.acquire.catalog import Catalog, FileCatalog, check_unchanged
from landsat_bench.acquire.choose import Choice
from landsat_bench.acquire.fetch import Fetcher
from landsat_bench.acquire.tiles import TileReader, all_of
from landsat_bench.acquire.trial import Targets, try_scene
from landsat_bench.acquire.verdicts import (
    Earlier,
    Outcome,
    has_changed,
    judge,
    keep_equal_pixels,
    read_earlier,
)
from landsat_bench.domain.pixels import RESIZED_SIDE
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError
from landsat_bench.formats.packs import Chip, Pack, save_pack, verdict_folder
from landsat_bench.formats.plan import Plan, Shard
from landsat_bench.progress import Advance, log, progress
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.background import in_background
from landsat_bench.storage.keys import time_of
from landsat_bench.storage.store import Store

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop


# Packs in one batch share searches and tiles. These bound its memory, and what a crash loses.
BATCH_PIXEL_BYTES = 200 << 20
BATCH_FETCH_BYTES = 1 << 30
# While one batch searches or writes, the other keeps the network busy.
BATCHES_AT_ONCE = 2
# An open scene's headers take most of a megabyte, and scattered samples each have their own scene.
SCENES_AT_ONCE = 64

Batch = list[tuple[Pack, pa.Table]]


def acquire(store: Store, plan: Plan, number: int) -> int:
    """Return how many of the shard's chips are new or have changed."""
    if not 0 <= number < len(plan.shards):
        raise InputError(f"The plan has {len(plan.shards)} shards, so there is no shard {number}.")
    shard = plan.shards[number]
    if not (missing := missing_packs(store, shard)):
        return 0
    title = f"acquire shard {number + 1}/{len(plan.shards)}"
    with progress(title, sum(pack.samples for pack, _ in missing)) as advance:
        work = _acquire(store, plan, shard, open_catalog(plan), missing, advance)
        changed, fetched = run_in_own_loop(work)
    log.info("%s: fetched %.1f MB", title, fetched / 1e6)
    return changed


def survey(store: Store, plan: Plan, number: int) -> int:
    """How many of a shard's chips would be read or lost. It asks the catalogue, and reads no image."""
    shard, catalog = plan.shards[number], open_catalog(plan)

    async def suppose_it_wins(scene: Scene, targets: Targets) -> list[Chip | str]:
        return [Chip({}, np.zeros(0, np.uint16)) for _ in targets.lon]

    changed = 0
    for batch in batches(missing_packs(store, shard)):
        table = pa.concat_tables(part for _, part in batch)
        earlier = read_earlier(store, table, refresh=plan.refresh)
        choice = Choice(Targets.from_table(table), shard.rules, catalog, suppose_it_wins, earlier)
        outcomes = run_in_own_loop(choice.run())
        changed += sum(
            has_changed(outcome.chip, earlier.get(row)) for row, outcome in enumerate(outcomes)
        )
    return changed


def missing_packs(store: Store, shard: Shard) -> Batch:
    """A retried pod finds some of its packs already stored, and does not look at those again."""
    targets = parquet.load_table(store, shard.targets)
    stored = objects.index(store, verdict_folder(shard.scope))
    firsts = accumulate((pack.samples for pack in shard.packs), initial=0)
    return [
        (pack, targets.slice(first, pack.samples))
        for pack, first in zip(shard.packs, firsts, strict=False)
        if pack.key not in stored
    ]


def open_catalog(plan: Plan) -> Catalog:
    if plan.config.catalog.is_static:
        return FileCatalog.as_planned(plan)
    from landsat_bench.acquire.stac_api import ApiCatalog

    return ApiCatalog(plan.config.catalog)


async def _acquire(
    store: Store, plan: Plan, shard: Shard, catalog: Catalog, missing: Batch, advance: Advance
) -> tuple[int, int]:
    """Return the chips that changed, and the bytes that were fetched."""
    rules, waiting = shard.rules, batches(missing)
    loop, open_scenes = asyncio.get_running_loop(), asyncio.Semaphore(SCENES_AT_ONCE)
    asked_api_on = None if plan.config.catalog.is_static else time_of(plan.key).date()

    def save(
        pack: Pack, targets: pa.Table, outcomes: list[Outcome], earlier: dict[int, Earlier]
    ) -> int:
        chips = judge(outcomes, targets, earlier, rules, asked_api_on=asked_api_on)
        firsts = {outcome.winner.id: outcome for outcome in reversed(outcomes) if outcome.winner}
        for chip, winner, _ in firsts.values():
            chip.facts["item"] = winner and json.dumps(winner.to_item())
        chips = keep_equal_pixels(store, chips, earlier)
        save_pack(
            store,
            shard.scope,
            pack.key,
            shard.generation,
            chips,
            bands=rules.bands,
            copy_side=RESIZED_SIDE if pack.large else None,
        )
        return sum(has_changed(chip, earlier.get(row)) for row, chip in enumerate(chips))

    async def read(scene: Scene, targets: Targets) -> list[Chip | str]:
        async with open_scenes:
            return await try_scene(reader, scene, targets, rules)

    async def one_batch(batch: Batch) -> int:
        table = pa.concat_tables(part for _, part in batch)
        earlier = await asyncio.to_thread(read_earlier, store, table, refresh=plan.refresh)
        choice = Choice(Targets.from_table(table), rules, catalog, read, earlier)
        outcomes = await choice.run()
        check_unchanged(choice.opened.values(), rules.bands)

        async def write(pack: Pack, targets: pa.Table, first: int) -> int:
            own = {row: earlier[first + row] for row in range(pack.samples)} if earlier else {}
            changed = await loop.run_in_executor(
                writers, save, pack, targets, outcomes[first : first + pack.samples], own
            )
            advance(pack.samples)
            return changed

        firsts = accumulate((pack.samples for pack, _ in batch), initial=0)
        return sum(
            await all_of(write(*part, first) for part, first in zip(batch, firsts, strict=False))
        )

    async def worker() -> int:
        return sum([await one_batch(batch) for batch in waiting])

    with (
        ThreadPoolExecutor(4) as decoders,
        ThreadPoolExecutor(4) as writers,
    ):
        async with aclosing(Fetcher(plan.config.catalog)) as fetcher:
            reader = TileReader(fetcher, decoders)
            changed = await all_of(worker() for _ in range(BATCHES_AT_ONCE))
    return sum(changed), fetcher.bytes_read


def batches(missing: Batch) -> Iterator[Batch]:
    batch: Batch = []
    pixels = fetches = 0
    for pack, targets in missing:
        pixels, fetches = pixels + pack.pixel_bytes, fetches + pack.fetch_bytes
        if batch and (pixels > BATCH_PIXEL_BYTES or fetches > BATCH_FETCH_BYTES):
            yield batch
            batch, pixels, fetches = [], pack.pixel_bytes, pack.fetch_bytes
        batch.append((pack, targets))
    if batch:
        yield batch


def run_in_own_loop[T](work: Coroutine[Any, Any, T]) -> T:
    """A notebook's thread already runs an event loop, so this one gets a thread of its own."""
    loop = new_event_loop()
    task = loop.create_task(work)
    with closing(loop):
        outcome = in_background(loop.run_until_complete, task)
        try:
            return outcome.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # After Ctrl-C.
            wait([outcome])
