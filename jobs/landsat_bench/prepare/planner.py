"""Which of a dataset's chips the store lacks, and which it must look at again."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.schema import Config
from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Hashes, Indices, Integers
from landsat_bench.domain.editions import Edition
from landsat_bench.domain.rules import Rules
from landsat_bench.errors import InputError
from landsat_bench.formats.chip_keys import ChipKeys, first_positions
from landsat_bench.formats.format1.chips import adoptable
from landsat_bench.formats.format1.store import has_old_objects
from landsat_bench.prepare.adoption import adopt
from landsat_bench.prepare.chip_keys import Keyer
from landsat_bench.prepare.manifests import find_manifest
from landsat_bench.prepare.packing import divide
from landsat_bench.prepare.shards import Work
from landsat_bench.progress import log
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage.store import Store


class Planner:
    def __init__(self, store: Store, config: Config, keyer: Keyer, *, refresh: bool) -> None:
        self._store, self._config, self._refresh = store, config, refresh
        self._keyer = keyer
        self.work: list[Work] = []
        # Two datasets may label the same chips.
        self._claimed: Hashes = np.zeros(0, np.uint64)

    def require(self, dataset: DatasetConfig, samples: str, edition: Edition) -> ChipKeys:
        """Plan whatever it takes to have these chips."""
        if chips := self._plan(dataset, samples, edition, optional=False):
            return chips
        catalog = self._config.catalog.url
        raise InputError(
            f"None of the images that {catalog} lists exists, and no earlier run from it has the"
            f" chips of {dataset.name}. Fix its hrefs."
        )

    def if_held(self, dataset: DatasetConfig, samples: str, edition: Edition) -> ChipKeys | None:
        """The same, but only if every sample has been acquired before."""
        return self._plan(dataset, samples, edition, optional=True)

    def _plan(
        self, dataset: DatasetConfig, samples: str, edition: Edition, *, optional: bool
    ) -> ChipKeys | None:
        store, config, gone = self._store, self._config, self._keyer.imagery_is_gone
        rules = config.rules(edition, dataset.side)
        scope = identity.scope(rules, config.catalog.api)
        verdicts = Verdicts(store, scope)
        if optional and not verdicts.names and not has_old_objects(store):
            return None
        if (chips := self._keyer.keys(samples, rules, scope)) is None:
            return None
        if gone:
            log.warning(
                "%s: the images that %s lists are gone, so the chips of this config's last run are used.",
                dataset.name,
                config.catalog.url,
            )
        stored = find_manifest(store, samples, chips, verdicts)
        if stored and (gone or not (stored[1].in_doubt or self._refresh)):
            return chips

        keys, targets = chips.read(store)
        verdicts, earlier, is_held = self._look_up(verdicts, keys, targets)
        if gone:
            return chips if is_held.all() else None

        wanted = ~is_held
        wanted[is_held] = self._refresh | ~verdicts.rows.settled[earlier[is_held]]
        is_whole = bool((earlier >= 0).all())
        if optional and not is_whole:
            if not self._refresh:
                return None
            wanted &= earlier >= 0
        wanted &= first_positions(keys, self._claimed) < 0
        if wanted.any():
            self._claimed = np.concatenate([self._claimed, keys[wanted]])
            table = self._keyer.targets(samples, rules)
            table = table.append_column("key", [keys]).append_column("target", [targets])
            for recheck in (False, True):
                members = np.flatnonzero(wanted & ((earlier >= 0) == recheck))
                if len(members):
                    before = earlier[members] if recheck else None
                    self._add(dataset.name, rules, verdicts, table, members, before)
        return chips if is_whole or not optional else None

    def _add(
        self,
        dataset: str,
        rules: Rules,
        verdicts: Verdicts,
        table: pa.Table,
        members: Indices,
        earlier: Integers | None,
    ) -> None:
        generation = verdicts.next_generation
        if len(members) < len(table):
            table = table.take(members)
        if earlier is not None:
            names = pa.DictionaryArray.from_arrays(verdicts.rows.table[earlier], verdicts.names)
            table = table.append_column("earlier_table", names.dictionary_decode())
            table = table.append_column("earlier_row", [verdicts.rows.row[earlier]])
        keys = table["key"].to_numpy()
        packs, order = divide(table, keys, rules, generation, recheck=earlier is not None)
        self.work.append(Work(dataset, rules, verdicts.scope, generation, packs, table.take(order)))

    def _look_up(
        self, verdicts: Verdicts, keys: Hashes, targets: Hashes
    ) -> tuple[Verdicts, Integers, NDArray[np.bool_]]:
        """Each sample's position among the verdicts or -1, and whether that verdict has its key.

        A verdict from other candidates may still spare a sample its download.
        """
        store, rows = self._store, verdicts.rows
        exact = rows.by_key(keys)
        similar = np.full(len(keys), -1)
        if (exact < 0).any() and has_old_objects(store):
            column, wanted = ("key", keys) if self._keyer.imagery_is_gone else ("target", targets)
            old = adoptable(
                store,
                verdicts.scope,
                column,
                wanted[exact < 0],
                rows.target,
                self._config,
                self._keyer.catalog_sha256,
            )
            verdicts, adopted_keys = adopt(store, verdicts, old)
            rows = verdicts.rows
            exact = rows.by_key(keys)
            adopted = rows.by_key(adopted_keys)
            similar = np.append(adopted, -1)[first_positions(targets, rows.target[adopted])]
        unmatched = (exact < 0) & (similar < 0)
        similar[unmatched] = rows.by_target(targets[unmatched])
        earlier = rows.if_usable(np.where(exact >= 0, exact, similar))
        return verdicts, earlier, (exact >= 0) & (earlier >= 0)
