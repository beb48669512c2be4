"""The scene rules: each sample's candidates in order, and the first that gives a chip."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from landsat_bench.acquire.catalog import Catalog
from landsat_bench.acquire.tiles import all_of
from landsat_bench.acquire.trial import Targets
from landsat_bench.acquire.verdicts import Earlier, Outcome
from landsat_bench.domain.absence import reason
from landsat_bench.domain.arrays import Indices
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.packs import Chip
from landsat_bench.storage.background import in_background

# One search serves several steps, and a wider one only the samples that are still without a chip.
LAST_STEP_OF_SEARCH = (1, 4, LAST_STEP)
ALL_PASSED_OVER = "every candidate was passed over"

# For each of these samples, its chip from this scene, or why there is none.
TryScene = Callable[[Scene, Targets], Awaitable[list[Chip | str]]]


class Candidates(NamedTuple):
    """Parallel arrays, sorted by sample and then by preference."""

    sample: NDArray[np.int64]
    scene: NDArray[np.int64]
    step: NDArray[np.int64]
    days: NDArray[np.int64]


class Choice:
    """Finds chips for a batch of samples. No sample's outcome depends on another's.

    `earlier` has the last verdict of each row that has one. A scene that it judged, and that has
    not changed, is not read again.
    """

    def __init__(
        self,
        targets: Targets,
        rules: Rules,
        catalog: Catalog,
        try_scene: TryScene,
        earlier: Mapping[int, Earlier],
    ) -> None:
        self._targets, self._rules, self._catalog = targets, rules, catalog
        self._try_scene, self._earlier = try_scene, earlier
        self._won: dict[int, tuple[Scene, Chip]] = {}
        self._passed_over: dict[int, dict[str, tuple[Scene, str]]] = defaultdict(dict)
        self._no_candidate: dict[int, str] = {}
        # The scenes whose files were opened, by id.
        self.opened: dict[str, Scene] = {}

    async def run(self) -> list[Outcome]:
        years = self._targets.end.astype("datetime64[Y]")
        # Dates that are years apart would make one search list everything between them.
        await all_of(self._resolve(np.flatnonzero(years == year)) for year in np.unique(years))
        return [self._outcome(row) for row in range(len(years))]

    def _outcome(self, row: int) -> Outcome:
        passed_over = list(self._passed_over[row].values()) if row in self._passed_over else []
        if row in self._won:
            scene, chip = self._won[row]
            return Outcome(chip, scene, passed_over)
        why = ALL_PASSED_OVER if passed_over else self._no_candidate[row]
        return Outcome(Chip({"status": "missing", "reason": why}), None, passed_over)

    async def _resolve(self, rows: Indices) -> None:
        await self._search_and_try(rows)
        rows = rows[
            [row not in self._won and row not in self._passed_over for row in rows.tolist()]
        ]
        if len(rows):
            found = await asyncio.wrap_future(
                in_background(self._catalog.lacks, self._targets[rows], self._rules)
            )
            for row, lack in zip(rows.tolist(), found.tolist(), strict=True):
                self._no_candidate[row] = reason(lack, self._rules)

    async def _search_and_try(self, rows: Indices) -> None:
        listed: dict[str, Scene] = {}
        for last_step in LAST_STEP_OF_SEARCH:
            rows = rows[[row not in self._won for row in rows.tolist()]]
            if not len(rows):
                return
            targets = self._targets[rows]
            first, last = self._rules.window(targets.start, targets.end, last_step)
            asked = (targets.lon, targets.lat, first.min(), last.max(), self._rules)
            found = await asyncio.wrap_future(in_background(self._catalog.search, *asked))
            # A wider search may list a near scene that the last one left out, so every step is
            # ranked again. What was tried is remembered.
            listed = {scene.id: scene for scene in found} | listed
            scenes = list(listed.values())
            tried = {
                row: self._passed_over.pop(row) for row in rows.tolist() if row in self._passed_over
            }
            candidates = rank(scenes, targets, self._rules, last_step)
            candidates = candidates._replace(sample=rows[candidates.sample])
            # Every sample tries its next candidate in the same round, so that they share tiles.
            turn = np.flatnonzero(np.diff(candidates.sample, prepend=-1))
            while len(turn):
                chosen = candidates.scene[turn]
                await all_of(
                    self._try(scenes[scene], candidates, turn[chosen == scene], tried)
                    for scene in np.unique(chosen)
                )
                turn = turn[np.diff(candidates.sample, append=-1)[turn] == 0] + 1
                still_open = [row not in self._won for row in candidates.sample[turn].tolist()]
                turn = turn[np.array(still_open, bool)]

    async def _try(
        self,
        scene: Scene,
        candidates: Candidates,
        turn: Indices,
        tried: Mapping[int, Mapping[str, tuple[Scene, str]]],
    ) -> None:
        rows = candidates.sample[turn].tolist()
        results: dict[int, Chip | str] = {}
        for row in rows:
            if scene.objection:
                results[row] = scene.objection
            elif row in tried and scene.id in tried[row]:
                results[row] = tried[row][scene.id][1]
            elif row in self._earlier and (known := self._earlier[row].result_for(scene)):
                results[row] = known
        if unknown := [row for row in rows if row not in results]:
            self.opened[scene.id] = scene
            read = await self._try_scene(scene, self._targets[np.array(unknown)])
            results.update(zip(unknown, read, strict=True))

        about_scene = {
            "status": "ok",
            "item_id": scene.id,
            "product_id": scene.product_id,
            "acquired": scene.acquired,
            "scene_cloud": scene.known_cloud,
            "simulated": scene.simulated,
            "scene": scene.fingerprint,
        }
        steps, distances = candidates.step[turn].tolist(), candidates.days[turn].tolist()
        for row, step, days in zip(rows, steps, distances, strict=True):
            if isinstance(result := results[row], str):
                self._passed_over[row][scene.id] = (scene, result)
            else:
                result.facts.update(about_scene, step=step, days_from_target=days)
                self._won[row] = (scene, result)


def rank(scenes: Sequence[Scene], targets: Targets, rules: Rules, last_step: int) -> Candidates:
    """The candidates of every step up to this one."""
    usable = sorted(
        (scene.cloud, scene.id, position)
        for position, scene in enumerate(scenes)
        if scene.cloud is not None and rules.admits(scene.platform, scene.cloud)
    )
    found = [np.zeros((4, 0), np.int64)]
    for cloud, _, position in usable:
        rows = np.flatnonzero(scenes[position].covers(targets.lon, targets.lat))
        if len(rows):
            step, days = rules.first_step(
                targets.start[rows], targets.end[rows], scenes[position].day, cloud
            )
            found.append(
                np.stack([rows, np.full(len(rows), position), step, days])[:, step <= last_step]
            )
    sample, _, step, days = table = np.concatenate(found, axis=1)
    # The sort is stable, so ties stay in the order of cloud and id.
    return Candidates(*table[:, np.lexsort((np.abs(days), step, sample))])
