"""Each sample's chip key: its own place, time and size, the rules, and the catalogue.

An API is known by its address. A file is known by each sample's candidates in it, with local
images by their content. So moving it changes no key, and a new scene changes only those near it.
"""

import os
from dataclasses import replace
from datetime import date
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from landsat_bench.config.catalog_file import local_content, open_catalog_file
from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Hashes, Indices
from landsat_bench.domain.editions import Edition, edition_name
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.packs import (
    TARGET_COLUMNS,
    ChipKeys,
    first_positions,
    save_chip_keys,
    target_keys,
    target_table,
)
from landsat_bench.readers.runs import all_runs
from landsat_bench.storage import files, objects, parquet
from landsat_bench.storage.keys import digest_of, make_key, short_hash
from landsat_bench.storage.store import Store


class Keyer:
    def __init__(self, store: Store, config: Config, as_of: date) -> None:
        self._store, self._config, self._as_of = store, config, as_of
        self._held = objects.index(store, "chip-keys")
        self._scenes: list[Scene] = []
        self.catalog_sha256: str | None = None
        if config.catalog.is_file:
            self._scenes, self.catalog_sha256 = open_catalog_file(config.catalog.url)
        # The digest of each local scene that is some sample's candidate.
        self.local_scenes: dict[str, str] = {}

    @cached_property
    def imagery_is_gone(self) -> bool:
        """One absent scene is passed over. When all are absent, the fault is not the scenes'."""
        hrefs = [href for scene in self._scenes for href in scene.hrefs.values()]
        return bool(hrefs) and all(
            files.is_local(href) and not os.path.exists(href) for href in hrefs
        )

    def targets(self, samples: str, edition: Edition, *, footprints: bool = True) -> pa.Table:
        columns = [name for name in TARGET_COLUMNS if footprints or name != "geometry"]
        return target_table(parquet.load_table(self._store, samples, columns), edition, self._as_of)

    def keys(self, samples: str, rules: Rules, scope: str) -> ChipKeys | None:
        """None if the imagery is gone, and no run of this config had all these chips."""
        read_targets = cache(
            lambda: self.targets(samples, rules.edition, footprints=rules.chip_size is None)
        )

        def own_keys() -> Hashes:
            return target_keys(read_targets(), scope, by_footprint=rules.chip_size is None)

        if self.imagery_is_gone:
            targets = own_keys()
            keys = self._keys_of_last_runs(targets, scope)
            return None if keys is None else save_chip_keys(self._store, scope, None, keys, targets)

        places = _Places(read_targets(), rules) if self._scenes else None
        near = [
            self._with_content(scene, rules)
            for scene in self._scenes
            if places and places.near(scene)
        ]
        key = make_key(
            digest_of(samples),
            scope,
            edition_name(rules.edition, self._as_of),
            [[_as_candidate(scene), scene.geometry.wkb] for scene in near],
        )
        if name := self._held.get(key):
            return ChipKeys(scope=scope, table=name)
        targets = own_keys()
        keys = targets.copy()
        for scene in near:
            if places:
                keys[places.admitting(scene)] += np.uint64(
                    short_hash(_as_candidate(scene).encode())
                )
        return save_chip_keys(self._store, scope, key, keys, targets)

    def _with_content(self, scene: Scene, rules: Rules) -> Scene:
        if content := local_content(scene, rules.bands):
            self.local_scenes[scene.id] = content
        return replace(scene, content=content)

    def _keys_of_last_runs(self, targets: Hashes, scope: str) -> Hashes | None:
        config = self._config
        keys, lacking = np.zeros_like(targets), np.ones(len(targets), bool)
        for run in all_runs(self._store):
            if run.catalog_sha256 != self.catalog_sha256 or not files.is_same_place(
                run.config["catalog"]["url"], run.config["store"], config.catalog.url, config.store
            ):
                continue
            for their_keys, their_targets in run.chip_keys(self._store, scope):
                positions = first_positions(targets, their_targets)
                found = lacking & (positions >= 0)
                keys[found], lacking[found] = their_keys[positions[found]], False
            if not lacking.any():
                return keys
        return None


def _as_candidate(scene: Scene) -> str:
    return f"{scene.fingerprint} {scene.acquired} {scene.cloud} {scene.simulated}"


class _Places:
    """Samples in the order of latitude, so that each scene meets only those in its own band."""

    def __init__(self, targets: pa.Table, rules: Rules) -> None:
        self._rules, self._order = rules, np.argsort(targets["lat"].to_numpy())
        self._lon, self._lat, start, end = (
            targets[name].to_numpy()[self._order] for name in ("lon", "lat", "start", "end")
        )
        self._first, self._last = rules.window(start, end, LAST_STEP)
        self._days = self._first.min(), self._last.max()

    def near(self, scene: Scene) -> bool:
        """Whether a scene might be any sample's candidate. It is quick, and errs towards yes."""
        first, last = self._days
        return (
            self._rules.admits(scene)
            and first <= scene.day <= last
            and len(self._in_box(scene)) > 0
        )

    def admitting(self, scene: Scene) -> Indices:
        """The rows of the samples that have a scene among their candidates."""
        rows = self._in_box(scene)
        rows = rows[(self._first[rows] <= scene.day) & (scene.day <= self._last[rows])]
        return self._order[rows[scene.covers(self._lon[rows], self._lat[rows])]]

    def _in_box(self, scene: Scene) -> Indices:
        west, south, east, north = scene.footprint.bounds
        first, stop = np.searchsorted(self._lat, south), np.searchsorted(self._lat, north, "right")
        inside = (self._lon[first:stop] - west) % 360 <= east - west + 1e-9
        return np.flatnonzero(inside) + int(first)
