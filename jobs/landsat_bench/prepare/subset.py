"""`limit`: a seeded subset of the scored samples, or of their locations.

Each has a rank that depends only on its name and the seed, so one more sample displaces at most
a few others.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain.arrays import Integers
from landsat_bench.domain.labels import SPLITS, Labelling, codes_of, scored_rows
from landsat_bench.domain.split_rules import SplitLabels
from landsat_bench.formats.chip_keys import hash_rows


def subset(table: pa.Table, labelling: Labelling, limit: int, seed: int) -> pa.Table:
    """The splits keep their proportions, and train keeps every class that the others have."""
    unit = "id" if labelling.mode == "samples" else "location"
    units = scored_rows(table.select([unit, "split", "primary", "labels"]), labelling)
    units = units.take(np.unique(codes_of(units[unit]), return_index=True)[1])
    units = units.take(np.argsort(hash_rows(f"limit {seed}", [], [units[unit]])))
    train, *held_out = parts = [units.filter(pc.field("split") == split) for split in SPLITS]
    quotas = _quotas(np.array([len(part) for part in parts]), limit)

    labels = SplitLabels.of(train)
    is_first_of_a_class = np.zeros(len(train), bool)
    is_first_of_a_class[labels.rows[np.unique(labels.classes, return_index=True)[1]]] = True
    kept = [train.take(np.argsort(~is_first_of_a_class, kind="stable")[: quotas[0]])]

    learnt = SplitLabels.of(kept[0]).classes
    for part, quota in zip(held_out, quotas[1:], strict=True):
        labels = SplitLabels.of(part)
        is_fair = np.ones(len(part), bool)
        is_fair[labels.rows[~np.isin(labels.classes, learnt)]] = False
        kept.append((part.filter(is_fair) if is_fair.any() else part).slice(0, quota))
    return table.filter(pc.is_in(table[unit], pa.concat_tables(kept)[unit].combine_chunks()))


def _quotas(sizes: Integers, limit: int) -> Integers:
    """How many each split gets. Each one's first has place 0, so no split is lost."""
    places = np.concatenate([np.arange(min(size, limit)) / max(size, 1) for size in sizes])
    owners = np.repeat(np.arange(len(sizes)), np.minimum(sizes, limit))
    return np.bincount(owners[np.argsort(places, kind="stable")[:limit]], minlength=len(sizes))
