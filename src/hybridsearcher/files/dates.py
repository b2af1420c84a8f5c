"""Dates and times in their usual spellings."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from hybridsearcher.values import EPOCH

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_CLOCK = r"(?:(?:T|,? )(?P<hour>\d\d?)(?P<clock>:\d\d[\d:.]*) ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+][\d:]+)?)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_DATES = [
    re.compile(spelling + _CLOCK, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2(?P<year>\d{4})",
        r"(?:[a-z]{3}, )?(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_SHORT_YEAR_DATES = [
    re.compile(spelling + _CLOCK, re.IGNORECASE)
    for spelling in (
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2(?P<year>\d\d)",
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d\d)",
    )
]
_PAST_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]")
_ZONE = re.compile(r":.*(Z|UTC|GMT|[-+][\d:]+)$", re.IGNORECASE)
_COUNT = re.compile(r"-?\d{1,19}(\.\d+)?", re.ASCII)
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
# Each unit's microseconds. A count is in the first one that puts it before the year 5138.
_UNITS: dict[str, int | Decimal] = {
    "seconds": 10**6,
    "milliseconds": 10**3,
    "microseconds": 1,
    "nanoseconds": Decimal("0.001"),
}


class TooPreciseError(ValueError):
    """The value is of the type, but would lose digits as one."""


def count_unit(value: Any) -> str:
    """What a number counts if it is read as a date, told by its size; empty for any other value."""
    if type(value) not in (str, int, float) or not _COUNT.fullmatch(text := str(value)):
        return ""
    if _PACKED_DATE.fullmatch(text):
        return "YYYYMMDD"
    return next((unit for unit, size in _UNITS.items() if abs(Decimal(text)) * size < 10**17), "nanoseconds")


def is_day(value: Any, moment: datetime) -> bool:
    """Whether the value, read as `moment`, names a day and not an instant. Spreadsheets write a day with 00:00."""
    is_instant = isinstance(value, datetime) or count_unit(value) in _UNITS or _ZONE.search(str(value))
    return moment.time() == time() and not is_instant


def _from_count(count: Decimal, unit: str) -> datetime:
    if 0 < count < 80_000:
        raise ValueError("too small for seconds since 1970: it may be a year, or a spreadsheet's count of days")
    if unit != "seconds" and (count * _UNITS[unit]) % 1:
        raise TooPreciseError("finer than the microseconds that a date holds")
    return EPOCH + timedelta(microseconds=round(count * _UNITS[unit]))


def read_datetime(value: Any, day_first: bool, short_years: bool = False) -> datetime:
    """A time with no zone is taken as UTC, whatever the machine's own zone. `short_years` are 1969 to 2068."""
    if (unit := count_unit(value)) in _UNITS:
        return _from_count(Decimal(str(value)), unit)
    given = value = str(value) if unit else value
    if isinstance(value, str):
        iso = value if unit or _ISO.fullmatch(value) else _as_iso(value, day_first, short_years)
        try:
            value = datetime.fromisoformat(iso)
        except ValueError:
            value = None
        if value is None and not short_years and any(spelling.fullmatch(given) for spelling in _SHORT_YEAR_DATES):
            raise ValueError("a date with a two-digit year. Read it with --dates day-first or --dates month-first")
    if not isinstance(value, date):
        raise ValueError("not a date")
    if _PAST_MICROSECONDS.search(given) if isinstance(given, str) else getattr(given, "nanosecond", 0):
        raise TooPreciseError("finer than the microseconds that a date holds")
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("outside the years 1 to 9999") from None


def _as_iso(text: str, day_first: bool, short_years: bool) -> str:
    """Empty for text that is spelt like no date."""
    spellings = _DATES + _SHORT_YEAR_DATES if short_years else _DATES
    parts = next((match.groupdict() for spelling in spellings if (match := spelling.fullmatch(text))), None)
    if parts is None:
        return ""
    century = "" if len(parts["year"]) == 4 else "19" if parts["year"] >= "69" else "20"
    day = parts.get("day") or parts["first" if day_first else "second"]
    month = parts.get("month") or parts["second" if day_first else "first"]
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    zone = parts["zone"] if parts["zone"] and not parts["zone"].isalpha() else ""
    month_number = int(month) if month.isdecimal() else _MONTH_NUMBERS.get(month.lower(), 0)
    return f"{century}{parts['year']}-{month_number:02}-{day:0>2}T{hour:02}{parts['clock'] or ':00'}{zone}"
