"""Shards: the packs to acquire, dealt out so that each pod has about the same work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from landsat_bench.domain.rules import Rules
from landsat_bench.formats.packs import Pack
from landsat_bench.formats.plan import Shard
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.store import Store

SHARD_BYTES = 3 << 30
# Argo keeps every pod's status in one object of at most 1 MiB.
MOST_SHARDS = 160


@dataclass(frozen=True)
class Work:
    """Packs of one dataset and edition, and their samples in the same order."""

    dataset: str
    rules: Rules
    scope: str
    generation: int
    packs: list[Pack]
    targets: pa.Table


def save_shards(store: Store, everything: Sequence[Work]) -> list[Shard]:
    total = sum(_bytes(pack) for work in everything for pack in work.packs)
    size = max(SHARD_BYTES, total / MOST_SHARDS)

    def save(work: Work) -> Shard:
        key = make_key([pack.key for pack in work.packs])
        name = parquet.save_table(store, "shards", key, work.targets)
        return Shard.model_validate(vars(work) | {"targets": name})

    return objects.in_threads(save, [part for work in everything for part in _cut(work, size)])


def _bytes(pack: Pack) -> int:
    return pack.fetch_bytes + pack.pixel_bytes


def _cut(work: Work, size: float) -> Iterator[Work]:
    sizes = np.array([_bytes(pack) for pack in work.packs])
    shard_of = (np.cumsum(sizes) - sizes) // size
    first_rows = np.cumsum([0] + [pack.samples for pack in work.packs])
    for shard in np.unique(shard_of):
        first, last = np.flatnonzero(shard_of == shard)[[0, -1]]
        targets = work.targets[first_rows[first] : first_rows[last + 1]]
        yield replace(work, packs=work.packs[first : last + 1], targets=targets)
