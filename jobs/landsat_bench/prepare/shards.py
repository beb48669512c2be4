"""Shards: the missing blocks, dealt out so that each pod has about the same work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from landsat_bench.domain.rules import Rules
from landsat_bench.formats.plan import Block, Shard, ShardWork
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.store import Store

SHARD_BYTES = 3 << 30
# Argo keeps every pod's status in one object of at most 1 MiB.
MOST_SHARDS = 160


@dataclass(frozen=True)
class MissingBlocks:
    """Blocks of one dataset and edition, and their samples in the same order."""

    rules: Rules
    blocks: list[Block]
    targets: pa.Table


def save_shards(store: Store, missing: Sequence[MissingBlocks]) -> list[Shard]:
    total = sum(_work(block) for part in missing for block in part.blocks)
    size = max(SHARD_BYTES, total / MOST_SHARDS)

    def save(shard: MissingBlocks) -> Shard:
        work = ShardWork(rules=shard.rules, blocks=shard.blocks).model_dump(mode="json")
        return Shard(
            targets=parquet.save_table(store, "shards", make_key(work), shard.targets, work=work),
            samples=len(shard.targets),
            fetch_bytes=sum(block.fetch_bytes for block in shard.blocks),
        )

    return objects.in_threads(save, [shard for part in missing for shard in _cut(part, size)])


def _work(block: Block) -> int:
    return block.fetch_bytes + block.pixel_bytes


def _cut(part: MissingBlocks, size: float) -> Iterator[MissingBlocks]:
    work = np.array([_work(block) for block in part.blocks])
    shard_of = (np.cumsum(work) - work) // size
    first_rows = np.cumsum([0] + [block.samples for block in part.blocks])
    for shard in np.unique(shard_of):
        first, last = np.flatnonzero(shard_of == shard)[[0, -1]]
        yield MissingBlocks(
            part.rules,
            part.blocks[first : last + 1],
            part.targets[first_rows[first] : first_rows[last + 1]],
        )
