"""`refresh` and `retry-missing`: the two ways to ask a catalogue again about settled chips."""

from datetime import date

import numpy as np
import pyarrow as pa

from landsat_bench.config.schema import Config
from landsat_bench.formats.packs import save_verdicts
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.step import dry_plan, prepare
from landsat_bench.readers.verdicts import Verdicts, verdict_scopes
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store


def refresh(config: Config, as_of: date, *, dry_run: bool) -> tuple[int, int]:
    """How many chips were looked at, and how many of them changed or, in a dry run, may change."""
    store = open_store(config.store, create=True)
    if dry_run:
        from landsat_bench.acquire.step import survey

        with dry_plan(store, config, as_of, "refresh") as (view, plan):
            changed = sum(survey(view, plan, shard) for shard in range(len(plan.shards)))
    else:
        plan = prepare(store, config, as_of, "refresh", refresh=True)
        changed = acquire_all(store, plan)
    return sum(shard.samples for shard in plan.shards), changed


def doubt_missing(store: Store) -> None:
    """Put every sample without a chip in doubt again.

    Nothing is removed. Format 1's missing samples are in doubt already.
    """
    for scope in verdict_scopes(store):
        verdicts = Verdicts(store, scope)
        rows = verdicts.rows
        winners = np.unique(rows.by_key(rows.key[rows.missing]))
        winners = winners[rows.missing[winners]]
        if len(winners):
            table = verdicts.read(winners)
            # With no earlier objection to go by, every candidate is read again.
            changes = {
                "settled": pa.array(np.zeros(len(table), bool)),
                "rejected": pa.nulls(len(table), pa.string()),
            }
            table = pa.table({name: changes.get(name, table[name]) for name in table.column_names})
            generation = verdicts.next_generation
            key = make_key("retry-missing", generation, table["key"].to_numpy().tobytes())
            save_verdicts(store, scope, key, generation, table)
