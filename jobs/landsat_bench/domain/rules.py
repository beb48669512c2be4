"""The scene rules' windows and limits. They are in every chip key."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import DAY, Days, Integers
from landsat_bench.domain.editions import PLATFORMS, Edition
from landsat_bench.storage.keys import Record

STEP_DAYS = 30
WIDEST_DAYS = 360
CLEAR_CLOUD, MOST_CLOUD = 10, 20
LEAST_VALID = 0.8
LAST_STEP = WIDEST_DAYS // STEP_DAYS + 1
NEVER = LAST_STEP + 1
# How long a catalogue may take to list a scene.
PUBLICATION_DAYS = 14

TOO_MUCH_FILL = f"under {LEAST_VALID:.0%} valid"
TOO_CLOUDY = "the chip is too cloudy"
NOT_LISTED = "is not listed"
OTHER_PRODUCT = ", unlike Collection 2 Level-2"


def is_firm(objection: str) -> bool:
    """Whether an objection to a scene is a fact about it, and cannot be a passing fault."""
    return objection.endswith((TOO_MUCH_FILL, TOO_CLOUDY, NOT_LISTED, OTHER_PRODUCT))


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

    def admits(self, platform: str, cloud: float | None) -> bool:
        """Whether such a scene could be any sample's candidate."""
        return platform == self.platform and cloud is not None and cloud <= self.most_scene_cloud

    def window(self, start: Days, end: Days, step: int | Integers) -> tuple[Days, Days]:
        """The first and last day that a step allows."""
        narrowest = self._narrowest(start, end)
        margin = np.minimum(narrowest + STEP_DAYS * np.maximum(step - 1, 0), WIDEST_DAYS)
        after = margin if self.edition == "paper" else narrowest
        return start - margin * DAY, end + after * DAY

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

    def could_be_beaten(
        self, start: Days, end: Days, step: Integers, days: Integers, today: date
    ) -> NDArray[np.bool_]:
        """Whether a scene that is not yet published could beat a winner of this step and distance.

        A sample without a chip has the step NEVER. Past step 0, any clear scene in the narrowest
        window would win.
        """
        reach = np.maximum(np.abs(days), np.where(step > 0, self._narrowest(start, end), 0))
        last = self.window(start, end, np.minimum(step, LAST_STEP))[1]
        last = np.where(step == NEVER, last, np.minimum(last, end + reach * DAY))
        return np.asarray(np.datetime64(today) <= last + PUBLICATION_DAYS * DAY)

    @staticmethod
    def _narrowest(start: Days, end: Days) -> Integers:
        return np.where(start == end, STEP_DAYS, 0)
