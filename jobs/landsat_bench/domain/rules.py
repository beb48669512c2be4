"""The scene rules' windows and limits. They are in every chip key."""

import numpy as np

from landsat_bench.domain.arrays import Days, Integers
from landsat_bench.domain.editions import PLATFORMS, Edition
from landsat_bench.storage.keys import Record

STEP_DAYS = 30
WIDEST_DAYS = 360
CLEAR_CLOUD, MOST_CLOUD = 10, 20
LEAST_VALID = 0.8
LAST_STEP = WIDEST_DAYS // STEP_DAYS + 1
NEVER = LAST_STEP + 1


class Rules(Record):
    """All that decides a chip, beside its sample and the catalogue."""

    edition: Edition
    bands: tuple[str, ...]
    chip_size: int | None
    max_chip_cloud: float | None

    @property
    def platform(self) -> str:
        return PLATFORMS[self.edition]

    @property
    def most_scene_cloud(self) -> float:
        """Where the chip's own cloud decides, any scene may hold a clear chip."""
        return MOST_CLOUD if self.max_chip_cloud is None else 100

    def window(self, start: Days, end: Days, step: int) -> tuple[Days, Days]:
        """The first and last day that a step allows."""
        narrowest = self._narrowest(start, end)
        margin = np.minimum(narrowest + STEP_DAYS * max(step - 1, 0), WIDEST_DAYS)
        return start - margin, end + (margin if self.edition == "paper" else narrowest)

    def first_step(
        self, start: Days, end: Days, day: np.datetime64, cloud: float
    ) -> tuple[Integers, Integers]:
        """The first step that admits a scene (or NEVER), and its signed distance in days."""
        days = (day - np.clip(day, start, end)).astype(np.int64)
        beyond = np.abs(days) - self._narrowest(start, end)
        clear = cloud <= CLEAR_CLOUD or self.max_chip_cloud is not None
        step = np.where(beyond <= 0, 0 if clear else 1, 1 - (-beyond // STEP_DAYS))
        first, last = self.window(start, end, LAST_STEP)
        admitted = (first <= day) & (day <= last) & (cloud <= self.most_scene_cloud)
        return np.where(admitted, step, NEVER), np.asarray(days)

    @staticmethod
    def _narrowest(start: Days, end: Days) -> Integers:
        return np.where(start == end, STEP_DAYS, 0)
