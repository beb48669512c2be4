"""Editions: which satellite a sample is seen by, and when."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import DAY, Days
from landsat_bench.errors import InputError

Edition = Literal["paper", "landsat-9"]

PLATFORMS: dict[Edition, str] = {"paper": "landsat-8", "landsat-9": "landsat-9"}
# 30 days for the search window and 14 for the catalogue's lag.
SETTLING = timedelta(days=44)
# The day of each satellite's first scenes.
FIRST_DAYS: dict[Edition, date] = {"paper": date(2013, 3, 18), "landsat-9": date(2021, 10, 31)}
# A date outside these is a slip of the pen.
FIRST_YEAR, LAST_YEAR = 1972, 2100
# Dates this close in one year may get one scene.
SAME_SEASON_DAYS = 30
YEAR_DAYS = 365.25


def parse_as_of(when: date | str | None) -> date:
    """A date, or a timestamp such as a CronWorkflow's scheduled time. Empty means today."""
    try:
        day = datetime.fromisoformat(str(when)).date() if when else datetime.now(UTC).date()
    except ValueError:
        raise InputError(f"--as-of {when!r} is not a date. Write YYYY-MM-DD.") from None
    if not FIRST_YEAR <= day.year <= LAST_YEAR:
        raise InputError(f"--as-of {day} is outside the years {FIRST_YEAR} to {LAST_YEAR}.")
    return day


def last_settled_month(as_of: date) -> np.datetime64:
    """The latest month whose last day is at least 44 days before `as_of`."""
    return np.datetime64(as_of - SETTLING + timedelta(days=1), "M") - np.timedelta64(1, "M")


def edition_name(edition: Edition, as_of: date) -> str:
    """`paper`, or a name such as `landsat-9-2026-10`, which is the same for a whole month."""
    return edition if edition == "paper" else f"{edition}-{last_settled_month(as_of)}"


def target_dates(edition: Edition, as_of: date, start: Days, end: Days) -> tuple[Days, Days]:
    """The samples' dates in an edition: the same season, in its latest settled year."""
    if edition == "paper":
        return start, end
    years = (last_settled_month(as_of) - end.astype("datetime64[M]")).astype(np.int64) // 12
    return _add_years(start, years), _add_years(end, years)


def become_one_date(
    start: Days, end: Days, other_start: Days, other_end: Days
) -> NDArray[np.bool_]:
    """Whether two times are one season in different years, whichever month's edition moves them."""
    between_middles = ((start - other_start) + (end - other_end)).astype(np.int64) / 2
    years = np.round(between_middles / YEAR_DAYS)
    reach = ((end - start) + (other_end - other_start)).astype(np.int64) / 2 + SAME_SEASON_DAYS
    return np.asarray((years != 0) & (np.abs(between_middles - years * YEAR_DAYS) <= reach))


def _add_years(days: Days, years: NDArray[np.int64]) -> Days:
    month = days.astype("datetime64[M]")
    day_of_month = (days - month).astype(np.int64)
    day_of_month[(month.astype(np.int64) % 12 == 1) & (day_of_month == 28)] = 27
    return np.asarray(month + years * np.timedelta64(12, "M") + day_of_month * DAY)
