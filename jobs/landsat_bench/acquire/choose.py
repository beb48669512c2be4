"""The scene rules: each sample's candidates in order, and the first that gives a chip."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from landsat_bench.acquire.catalog import Catalog
from landsat_bench.acquire.tiles import TileReader, all_of
from landsat_bench.acquire.trial import Targets, try_scene
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.chips import Chip

# One search serves several steps, and a wider one only the samples that are still without a chip.
STEPS_PER_SEARCH = (range(2), range(2, 5), range(5, LAST_STEP + 1))
NO_CANDIDATE = "no scene within the date and cloud limits"
ALL_PASSED_OVER = "every candidate was passed over"


class Candidates(NamedTuple):
    """Parallel arrays, sorted by sample and then by preference."""

    sample: NDArray[np.int64]
    scene: NDArray[np.int64]
    step: NDArray[np.int64]
    days: NDArray[np.int64]


class Choice:
    """Finds chips for a batch of samples. No sample's outcome depends on another's."""

    def __init__(
        self, targets: Targets, rules: Rules, catalog: Catalog, reader: TileReader
    ) -> None:
        self._targets, self._rules, self._catalog, self._reader = targets, rules, catalog, reader
        self._chips: dict[int, Chip] = {}
        self._passed_over: dict[int, list[str]] = defaultdict(list)
        self.winners: dict[str, Scene] = {}

    async def run(self, ids: Sequence[str]) -> list[Chip]:
        years = self._targets.end.astype("datetime64[Y]")
        # Dates that are years apart would make one search list everything between them.
        await all_of(self._resolve(np.flatnonzero(years == year)) for year in np.unique(years))
        chips = []
        for row, sample_id in enumerate(ids):
            passed_over = "; ".join(self._passed_over.get(row, ())) or None
            chip = self._chips.get(row) or Chip(
                {"status": "missing", "reason": ALL_PASSED_OVER if passed_over else NO_CANDIDATE}
            )
            chip.provenance.update(id=sample_id, passed_over=passed_over)
            chips.append(chip)
        return chips

    async def _resolve(self, rows: NDArray[np.intp]) -> None:
        for steps in STEPS_PER_SEARCH:
            rows = rows[[row not in self._chips for row in rows.tolist()]]
            if not len(rows):
                return
            targets = self._targets[rows]
            first, last = self._rules.window(targets.start, targets.end, steps[-1])
            scenes = await asyncio.to_thread(
                self._catalog.search, targets.lon, targets.lat, first.min(), last.max(), self._rules
            )
            candidates = rank(scenes, targets, self._rules, steps)
            candidates = candidates._replace(sample=rows[candidates.sample])
            # Every sample tries its next candidate in the same round, so that they share tiles.
            turn = np.flatnonzero(np.diff(candidates.sample, prepend=-1))
            while len(turn):
                chosen = candidates.scene[turn]
                await all_of(
                    self._try(scenes[scene], candidates, turn[chosen == scene])
                    for scene in np.unique(chosen)
                )
                turn = turn[np.diff(candidates.sample, append=-1)[turn] == 0] + 1
                turn = turn[
                    np.array(
                        [row not in self._chips for row in candidates.sample[turn].tolist()], bool
                    )
                ]

    async def _try(self, scene: Scene, candidates: Candidates, turn: NDArray[np.intp]) -> None:
        rows = candidates.sample[turn]
        outcomes = await try_scene(self._reader, scene, self._targets[rows], self._rules)
        for row, outcome, step, days in zip(
            rows.tolist(),
            outcomes,
            candidates.step[turn].tolist(),
            candidates.days[turn].tolist(),
            strict=True,
        ):
            if isinstance(outcome, str):
                self._passed_over[row].append(f"{scene.id}: {outcome}")
            else:
                outcome.provenance.update(step=step, days_from_target=days)
                self._chips[row], self.winners[scene.id] = outcome, scene


def rank(scenes: Sequence[Scene], targets: Targets, rules: Rules, steps: range) -> Candidates:
    """The candidates that these steps are the first to admit."""
    usable = sorted(
        (scene.cloud, scene.id, position)
        for position, scene in enumerate(scenes)
        if scene.platform == rules.platform
        and scene.cloud is not None
        and scene.cloud <= rules.most_scene_cloud
    )
    found = [np.zeros((4, 0), np.int64)]
    for cloud, _, position in usable:
        rows = np.flatnonzero(scenes[position].covers(targets.lon, targets.lat))
        if len(rows):
            step, days = rules.first_step(
                targets.start[rows], targets.end[rows], scenes[position].day, cloud
            )
            found.append(
                np.stack([rows, np.full(len(rows), position), step, days])[
                    :, (steps.start <= step) & (step < steps.stop)
                ]
            )
    sample, _, step, days = table = np.concatenate(found, axis=1)
    # The sort is stable, so ties stay in the order of cloud and id.
    return Candidates(*table[:, np.lexsort((np.abs(days), step, sample))])
