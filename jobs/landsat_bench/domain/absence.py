"""Why a sample has no candidate: how near the nearest scene came to being one."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from landsat_bench.domain.arrays import Days, Floats, Integers
from landsat_bench.domain.rules import LAST_STEP, MOST_CLOUD, WIDEST_DAYS, Rules
from landsat_bench.domain.scenes import Scene


class Lack(IntEnum):
    """The first rule that a scene breaks. Of several scenes, the highest counts."""

    PLACE = 0
    DATE = 1
    PLATFORM = 2
    CLOUD_COVER = 3
    CLEAR_SKY = 4


def lacks(
    scenes: Iterable[Scene], lon: Floats, lat: Floats, start: Days, end: Days, rules: Rules
) -> Integers:
    """For samples that have no candidate among these scenes."""
    first, last = rules.window(start, end, LAST_STEP)
    found = np.full(len(lon), Lack.PLACE, np.int64)
    for scene in scenes:
        if scene.platform != rules.platform:
            lack = Lack.PLATFORM
        else:
            lack = Lack.CLOUD_COVER if scene.cloud is None else Lack.CLEAR_SKY
        _, south, _, north = scene.footprint.bounds
        rows = np.flatnonzero((found < lack) & (south <= lat) & (lat <= north))
        rows = rows[scene.covers(lon[rows], lat[rows])]
        in_time = (first[rows] <= scene.day) & (scene.day <= last[rows])
        found[rows] = np.maximum(found[rows], np.where(in_time, lack, Lack.DATE))
    return found


def reason(lack: int, rules: Rules) -> str:
    return [
        "no scene covers its place",
        f"no scene covers it within {WIDEST_DAYS} days of its date",
        f"the scenes near its date are from another platform than {rules.platform}",
        "the scenes near its date have no `eo:cloud_cover`",
        f"the scenes near its date are all too cloudy, at over {MOST_CLOUD}%",
    ][lack]
