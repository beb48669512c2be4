"""Each sample's chip key: its own place, time and size, the rules, and the catalogue.

An API is known by its address. A file is known by each sample's candidates in it, with local
images by their content. So moving it changes no key, and a new scene changes only those near it.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from landsat_bench.catalogs.listing import local_content
from landsat_bench.config.schema import Config
from landsat_bench.domain.absence import lacks
from landsat_bench.domain.arrays import Hashes, Indices
from landsat_bench.domain.editions import edition_name
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.chip_keys import (
    ChipKeys,
    first_positions,
    read_targets,
    save_chip_keys,
    target_keys,
)
from landsat_bench.prepare.imagery import open_imagery, runs_from_this_catalog
from landsat_bench.progress import log
from landsat_bench.storage import objects
from landsat_bench.storage.keys import digest_of, make_key, short_hash
from landsat_bench.storage.store import Store


class Keyer:
    def __init__(self, store: Store, config: Config, as_of: date) -> None:
        self._store, self._config, self._as_of = store, config, as_of
        self._held = objects.index(store, "chip-keys")
        listing = open_imagery(store, config)
        self._scenes = listing.scenes if listing else []
        self.catalog_sha256 = listing.sha256 if listing else None
        self.imagery_is_gone = bool(listing and listing.is_gone)
        # The digest of each local scene that is some sample's candidate.
        self.local_scenes: dict[str, str] = {}
        for note in listing.notes if listing else ():
            log.warning("%s: %s", config.catalog.url, note)

    def targets(self, samples: str, rules: Rules) -> pa.Table:
        return read_targets(self._store, samples, rules, self._as_of)

    def keys(self, samples: str, rules: Rules, scope: str) -> ChipKeys | None:
        """None if the imagery is gone, and no run of this config had all these chips."""
        if self.imagery_is_gone:
            targets = target_keys(self.targets(samples, rules), scope)
            last = self._keys_of_last_runs(targets, scope)
            return None if last is None else save_chip_keys(self._store, scope, None, last, targets)

        near, places = [], None
        if self._scenes:
            places = _Places(self.targets(samples, rules), rules)
            near = [self._with_content(scene, rules) for scene in filter(places.near, self._scenes)]
        key = make_key(
            digest_of(samples),
            scope,
            edition_name(rules.edition, self._as_of),
            self.catalog_sha256,
            list(map(_as_candidate, near)),
        )
        if name := self._held.get(key):
            return ChipKeys(scope=scope, table=name)
        targets = target_keys(self.targets(samples, rules), scope)
        keys = targets + places.hash_candidates(near, self._scenes) if places else targets
        return save_chip_keys(self._store, scope, key, keys, targets)

    def _with_content(self, scene: Scene, rules: Rules) -> Scene:
        if content := local_content(scene, rules.bands):
            self.local_scenes[scene.id] = content
        return replace(scene, content=content)

    def _keys_of_last_runs(self, targets: Hashes, scope: str) -> Hashes | None:
        keys, lacking = np.zeros_like(targets), np.ones(len(targets), bool)
        for run in runs_from_this_catalog(self._store, self._config):
            if run.catalog_sha256 == self.catalog_sha256:
                for their_keys, their_targets in run.chip_keys(self._store, scope):
                    positions = first_positions(targets, their_targets)
                    found = lacking & (positions >= 0)
                    keys[found], lacking[found] = their_keys[positions[found]], False
            if not lacking.any():
                return keys
        return None


def _as_candidate(scene: Scene) -> str:
    return f"{scene.fingerprint} {scene.acquired} {scene.known_cloud} {scene.simulated}"


class _Places:
    """Samples in the order of latitude, so that each scene meets only those in its own band."""

    def __init__(self, targets: pa.Table, rules: Rules) -> None:
        self._rules, self._order = rules, np.argsort(targets["lat"].to_numpy())
        self._lon, self._lat, self._start, self._end = (
            targets[name].to_numpy()[self._order] for name in ("lon", "lat", "start", "end")
        )
        self._first, self._last = rules.window(self._start, self._end, LAST_STEP)
        self._days = self._first.min(), self._last.max()

    def near(self, scene: Scene) -> bool:
        """Whether a scene might be any sample's candidate. It is quick, and errs towards yes."""
        first, last = self._days
        return (
            self._rules.admits(scene.platform, scene.cloud)
            and bool(first <= scene.day <= last)
            and len(self._in_box(scene)) > 0
        )

    def hash_candidates(self, scenes: Iterable[Scene], every_scene: Iterable[Scene]) -> Hashes:
        """For each sample, the sum of its candidates' hashes, or else why it has none."""
        sums = np.zeros(len(self._order), np.uint64)
        for scene in scenes:
            rows = self._in_box(scene)
            rows = rows[(self._first[rows] <= scene.day) & (scene.day <= self._last[rows])]
            rows = rows[scene.covers(self._lon[rows], self._lat[rows])]
            sums[self._order[rows]] += np.uint64(short_hash(_as_candidate(scene).encode()))
        if len(rows := np.flatnonzero(sums[self._order] == 0)):
            lon, lat = self._lon[rows], self._lat[rows]
            start, end = self._start[rows], self._end[rows]
            sums[self._order[rows]] = lacks(every_scene, lon, lat, start, end, self._rules)
        return sums

    def _in_box(self, scene: Scene) -> Indices:
        west, south, east, north = scene.footprint.bounds
        first, stop = np.searchsorted(self._lat, south), np.searchsorted(self._lat, north, "right")
        inside = (self._lon[first:stop] - west) % 360 <= east - west + 1e-9
        return np.flatnonzero(inside) + int(first)
