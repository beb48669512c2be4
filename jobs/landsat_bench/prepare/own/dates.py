"""Dates, months, years and ranges as first and last days, however they are spelt."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import NoReturn

import numpy as np
import pandas as pd
from dateutil import parser

from landsat_bench.domain.arrays import Days
from landsat_bench.domain.editions import FIRST_YEAR, LAST_YEAR

ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ]\d\d[\d:.+-]*Z?)?")
YEAR_LAST = re.compile(r"(\d\d?)[./-] ?(\d\d?)[./-] ?\d{4}")
# A slash between two whole dates, and not one inside a date.
RANGE = re.compile(
    r"(.{8,}?) ?/ ?((?:\d{4}[-./\d]|\d\d?[-./ ]\d\d?[-./ ]\d{4}|\d\d? [A-Za-z]|[A-Za-z]).*)"
)
# The same where an end is a year or a month.
SHORT_RANGE = re.compile(
    r"(\d{4}(?:-\d\d){0,2}) ?(?:/|(?<=^\d{4})-(?=\d{4}$)) ?(\d{4}(?:-\d\d){0,2})"
)
# A column of numbers with a gap holds 2020.0.
YEAR = re.compile(r"(\d{4})(\.0*)?")
MONTH = re.compile(r"\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|[A-Za-z]{3,9}\.?[ -]\d{4}")
# Since 1970, as ArcGIS and Earth Engine write dates.
MILLISECONDS = re.compile(r"1\d{12}(\.0*)?|1\.\d+[eE]\+?12")


def parse_times(times: pd.Series[str], fail: Callable[[str, str], NoReturn]) -> tuple[Days, Days]:
    """`fail` is called with a value and what is wrong with it."""
    codes, texts = pd.factorize(times)
    ranges = [
        match.groups()
        if (match := RANGE.fullmatch(text) or SHORT_RANGE.fullmatch(text))
        else (text,)
        for text in texts
    ]

    # One date such as 25/04/2019 settles the order of the whole column.
    pairs = [
        (text, int(match[1]), int(match[2]))
        for text, ends in zip(texts, ranges, strict=True)
        for end in ends
        if (match := YEAR_LAST.match(end))
    ]
    day_first = any(first > 12 for _, first, _ in pairs)
    if day_first == any(second > 12 for _, _, second in pairs):
        for text, first, second in pairs:
            if first != second:
                fail(text, "could be day/month or month/day. Write dates as YYYY-MM-DD")

    days = []
    for text, ends in zip(texts, ranges, strict=True):
        try:
            spans = [_span(end, day_first=day_first) for end in ends]
        except ValueError, OverflowError:
            fail(
                text,
                "is not a whole date. Write YYYY-MM-DD, a timestamp, YYYY-MM, YYYY or start/end",
            )
        start, end = spans[0][0], spans[-1][1]
        if end < start:
            fail(text, "ends before it starts. Swap the dates")
        if start.year < FIRST_YEAR or end.year > LAST_YEAR:
            fail(text, f"is outside the years {FIRST_YEAR} to {LAST_YEAR}. Check the year")
        days.append((start.toordinal(), end.toordinal()))
    both = np.datetime64("0000-12-31") + np.array(days, "timedelta64[D]").reshape(-1, 2)[codes]
    return both[:, 0], both[:, 1]


def _span(text: str, *, day_first: bool) -> tuple[date, date]:
    if year := YEAR.fullmatch(text):
        return date(int(year[1]), 1, 1), date(int(year[1]), 12, 31)
    if MONTH.fullmatch(text):
        first, other = (parser.parse(text, default=datetime(2000, n, 1)).date() for n in (1, 3))
        if first != other or first.day != 1:
            raise ValueError("it is no month")
        return first, first.replace(day=monthrange(first.year, first.month)[1])
    day = _day(text, day_first=day_first)
    return day, day


def _day(text: str, *, day_first: bool) -> date:
    if ISO.fullmatch(text):
        moment = datetime.fromisoformat(text)
    elif MILLISECONDS.fullmatch(text):
        moment = datetime.fromtimestamp(float(text) / 1000, UTC)
    else:
        if not re.search(r"(?<!\d)\d{4}(?!\d)|^\d{8}T", text):
            raise ValueError("a two-digit year leaves the order open")
        swap = day_first and bool(YEAR_LAST.match(text))
        moment, other = (
            parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=swap) for n in (1, 3)
        )
        if moment != other:
            raise ValueError("the year, month or day is absent")
    return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
