"""Format 1's plans, layouts, blocks and manifests, read as the plain JSON that they are."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from landsat_bench.domain.editions import Edition
from landsat_bench.formats.chips import ChipFiles
from landsat_bench.formats.format1.contents import contents_of, flat_entries, oldest_copies
from landsat_bench.formats.manifest import Manifest
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import derived_key, digest_of, key_of, make_key
from landsat_bench.storage.store import Entry, Store

Fields = dict[str, Any]


class OldManifest(Manifest):
    """Its `identity` and `contents` are empty, because they take a read of all its provenance."""

    def read_arrow(self, store: Store, columns: list[str] | None = None) -> pa.Table:
        table = parquet.load_table(store, self.table).rename_columns({"block": "pack"})
        if columns is None:
            return table
        if "content" in columns:
            blocks = objects.in_threads(
                lambda name: contents_of(parquet.load_table(store, name)), self.verdicts
            )
            firsts = np.cumsum([0, *map(len, blocks)])
            rows = firsts[table["pack"].to_numpy()] + table["row"].to_numpy()
            table = table.append_column("content", pa.array(np.concatenate(blocks)[rows]))
        return table.select(columns)


class OldStore:
    """Everything is worked out once, because many plans and runs name the same objects."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.read: Callable[[str], Fields] = cache(self._read)
        self.copies: Callable[[str], dict[str, str]] = cache(partial(oldest_copies, store))
        self.entries: Callable[[str], list[Entry]] = cache(partial(flat_entries, store))
        self._names = cache(lambda folder: {entry.name for entry in self.entries(folder)})
        self.blocks = cache(self._blocks)
        self.manifests = cache(self._manifests)
        self.manifest = cache(self._manifest)
        self.embeddings = cache(self._embeddings)

    def _read(self, name: str) -> Fields:
        return dict(json.loads(bytes(objects.load(self.store, name))))

    @cached_property
    def plans(self) -> dict[str, Fields]:
        """Newest first."""
        return {entry.name: self.read(entry.name) for entry in reversed(self.entries("plans"))}

    def holds(self, name: str) -> bool:
        return name in self._names(name.rpartition("/")[0])

    def layouts(self, plan: Fields, dataset: Fields) -> dict[Edition, str]:
        """A planned dataset's layout for its own edition, and then for the paper's."""
        both: list[tuple[Edition, str]] = [
            (plan["config"]["edition"], dataset["layout"]),
            ("paper", dataset["paper_layout"]),
        ]
        return {edition: layout for edition, layout in both if layout and self.holds(layout)}

    def _blocks(self, layout: str) -> dict[str, ChipFiles]:
        """The blocks of a layout that are stored whole, by the name of their provenance."""
        found = {}
        for block in self.read(layout)["blocks"]:
            for chips in self._chips.get(block["key"], []):
                provenance = self.copies("provenance").get(derived_key(chips))
                resized = self.copies("resized").get(derived_key(chips)) if block["large"] else None
                if provenance and (resized or not block["large"]):
                    found[provenance] = ChipFiles(chips=chips, resized=resized)
                    break
        return found

    @cached_property
    def _chips(self) -> dict[str, list[str]]:
        copies = defaultdict(list)
        for entry in self.entries("chips"):
            copies[key_of(entry.name)].append(entry.name)
        return copies

    def _manifests(self, samples: str, layout: str) -> list[str]:
        """Newest first. There are several where `retry-missing` had a block acquired again."""
        keys = tuple(block["key"] for block in self.read(layout)["blocks"])
        return [
            name
            for name in self._manifests_by_blocks.get(keys, [])
            if key_of(name) == make_key(digest_of(samples), self.read(name)["blocks"])
        ]

    @cached_property
    def _manifests_by_blocks(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for entry in reversed(self.entries("manifests")):
            blocks = self.read(entry.name)["blocks"]
            found[tuple(key_of(block["chips"]) for block in blocks)].append(entry.name)
        return found

    def _manifest(self, name: str) -> OldManifest:
        fields = self.read(name)
        return OldManifest(
            **fields,
            packs=fields["blocks"],
            verdicts=[block["provenance"] for block in fields["blocks"]],
            in_doubt=0,
            identity="",
            contents="",
        )

    def _embeddings(self, manifest: str, folder: str) -> list[str]:
        """The objects of a model's folder that cover a manifest. Empty if any is missing."""
        fields, held = self.read(manifest), self.copies(folder)
        keys = [
            derived_key(block["chips"])
            for block, count in zip(fields["blocks"], fields["chip_counts"], strict=True)
            if count
        ]
        return [held[key] for key in keys] if all(key in held for key in keys) else []


def has_old_objects(store: Store) -> bool:
    return bool(flat_entries(store, "plans"))
