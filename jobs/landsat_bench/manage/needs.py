"""The objects that some runs and plans need. A pack stays while any of its rows is used."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain, compress

import numpy as np
import pyarrow as pa

from landsat_bench.formats.chip_keys import ChipKeys
from landsat_bench.formats.embeddings import (
    EmbeddingSet,
    Reference,
    embedding_folder,
    reference_key,
    set_folder,
    size_folder,
)
from landsat_bench.formats.format1.contents import provenance_behind
from landsat_bench.formats.format1.runs import OldRun
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Run
from landsat_bench.formats.steps import Sealed
from landsat_bench.readers.verdicts import Verdicts, verdict_scopes
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.store import Store


class Needs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = cache(lambda folder: set(objects.listing(store, folder)))
        self._chips: dict[str, set[ChipKeys]] = defaultdict(set)
        self.names: set[str] = set()

    def add_run(self, run: Run) -> None:
        self.names.update(run.report.digests if run.report else ())
        for dataset in run.datasets:
            self._add_chips(dataset.chips)
        if isinstance(run, OldRun):
            self.names.update(run.objects)
        else:
            self._add(run.objects)

    def add_plan(self, name: str, *, finished: bool) -> None:
        """What a plan names. One that has not finished also keeps all that it has made so far."""
        store = self._store
        plan = Plan.load(store, name)
        self.names |= {name, *objects.listing(store, plan.steps_folder)}
        self.names.update(shard.targets for shard in plan.shards)
        for backbone in plan.backbones:
            self.names.update(filter(None, (backbone.weights_object, backbone.code_object)))
        for dataset in plan.datasets:
            self.names.add(dataset.samples)
            self._add_chips(dataset.all_chips)
        if not finished and (sealed := Sealed.find(store, plan)):
            self._add(chain(*sealed.manifests.values()))
            for model in set(sealed.models):
                references = objects.listing(store, Reference.folder(model))
                self.names.update(references)
                for key in (model, *map(reference_key, references)):
                    self.names.update(objects.listing(store, embedding_folder(key)))
                    self.names.update(objects.listing(store, size_folder(key)))
                    self._add(objects.listing(store, set_folder(key)))

    def close(self) -> None:
        """Add what the next run of each of these would use, or would go wrong without."""
        self.names |= provenance_behind(self._store, self.names)
        for scope in verdict_scopes(self._store):
            verdicts = Verdicts(self._store, scope)
            self._add_winners(verdicts, self._chips[scope])
            self._add_corrections(verdicts)

    def _add(self, names: Iterable[str]) -> None:
        """These, and what they list. One that was damaged and set aside lists nothing."""
        for name in set(names) - self.names:
            self.names.add(name)
            folder = name.partition("/")[0]
            if folder == "manifests" and name in self._held(folder):
                self.names.update(Manifest.load(self._store, name).names)
            elif folder == "embedding-sets" and name in self._held(folder):
                self.names.update(EmbeddingSet.load(self._store, name).objects)

    def _add_chips(self, wanted: Iterable[ChipKeys]) -> None:
        for chips in wanted:
            self.names.add(chips.table)
            if chips.table in self._held("chip-keys"):
                self._chips[chips.scope].add(chips)

    def _add_winners(self, verdicts: Verdicts, wanted: set[ChipKeys]) -> None:
        if not wanted:
            return
        rows = verdicts.rows
        keys, targets = np.concatenate([chips.read(self._store) for chips in wanted], axis=1)
        exact = rows.by_key(keys)
        # A plan that has not finished may still spare a download with an earlier verdict.
        winners = np.unique(np.where(exact >= 0, exact, rows.by_target(targets)))
        winners = winners[winners >= 0]
        for position in np.unique(rows.table[winners]):
            name = verdicts.names[position]
            used = self._pixels(name).take(rows.row[winners[rows.table[winners] == position]])
            self.names |= {name, *_names_in(used)}

    def _add_corrections(self, verdicts: Verdicts) -> None:
        """A verdict that replaces one that stays must stay too, or the old one would win again."""
        rows = verdicts.rows
        kept = np.array([name in self.names for name in verdicts.names])
        for position, generation in enumerate(rows.generations):
            # Format 1's chips are there to be adopted again for as long as their pixels are.
            if generation == 0 and not kept[position]:
                kept[position] = not self.names.isdisjoint(
                    _names_in(self._pixels(verdicts.names[position]))
                )
        winner = rows.table[rows.by_key(rows.key)]
        while not kept[replacing := winner[kept[rows.table]]].all():
            kept[replacing] = True
        self.names.update(compress(verdicts.names, kept))

    def _pixels(self, verdicts: str) -> pa.Table:
        return parquet.load_table(self._store, verdicts, ["chips", "resized"])


def _names_in(table: pa.Table) -> set[str]:
    return {name for column in table for name in column.unique().drop_null().to_pylist()}
