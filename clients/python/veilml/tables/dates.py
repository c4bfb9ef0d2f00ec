"""Dates as numbers: days since 1970-01-01, with the time of day as a fraction."""

import re
from datetime import datetime, timedelta

from veilml.tables.cells import fold

DAY_FIRST, MONTH_FIRST = ORDERS = "dmy", "mdy"
LONGEST_DATE = 60
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?)?", re.ASCII)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_UNAMBIGUOUS = [
    re.compile(date + _TIME, re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<joint>[-/.])(?P<month>\d\d?)(?P=joint)(?P<day>\d\d?)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",  # wherever dates have points, the day is first
        rf"{_WEEKDAY}{_DAY_OF_MONTH}[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]+)\.?[- ]{_DAY_OF_MONTH},?[- ]{_YEAR}",
    )
]
_EITHER_ORDER = re.compile(
    rf"(?P<day>\d\d?)(?P<joint>/|-(?=\d\d?-\d{{4}}))(?P<month>\d\d?)(?P=joint){_YEAR}{_TIME}", re.ASCII
)


def _full_year(digits: str) -> int:
    """Two digits mean 1930 to 2029, as they do to a spreadsheet."""
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 30 else 1900)


def _time_of_day(parts: re.Match[str]) -> timedelta | None:
    """In UTC, where the text names a zone."""
    hour = int(parts["hour"] or 0)
    if hour > (12 if parts["half"] else 23):
        return None
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    local = timedelta(hours=hour, minutes=int(parts["minute"] or 0), seconds=float(parts["second"] or 0))
    zone = timedelta(hours=int(parts["zone_hours"] or 0), minutes=int(parts["zone_minutes"] or 0))
    return local + zone if parts["sign"] == "-" else local - zone


def _days(parts: re.Match[str], day: str, month: str) -> float | None:
    try:
        date = datetime(_full_year(parts["year"]), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    time = _time_of_day(parts)
    return None if time is None else (date - _EPOCH + time) / _DAY


def date_readings(text: str) -> dict[str, float]:
    """The text's day number under each order of day and month that it fits.

    A spelling that has no such doubt gives its one value under both orders.
    """
    if _ISO.fullmatch(text):
        try:
            return dict.fromkeys(ORDERS, (datetime.fromisoformat(text) - _EPOCH) / _DAY)
        except ValueError:
            return {}
    if len(text) > LONGEST_DATE:
        return {}
    text = fold(text)
    if parts := _EITHER_ORDER.fullmatch(text):
        first, second = parts["day"], parts["month"]
        values = {DAY_FIRST: _days(parts, first, second), MONTH_FIRST: _days(parts, second, first)}
        return {order: days for order, days in values.items() if days is not None}
    for pattern in _UNAMBIGUOUS:
        if (parts := pattern.fullmatch(text)) and (
            days := _days(parts, parts["day"], parts["month"])
        ) is not None:
            return dict.fromkeys(ORDERS, days)
    return {}


def day_number(text: str, order: str | None = None) -> float | None:
    """None unless the text is a date that has one meaning under `order`, or under both if that is None."""
    values = date_readings(text)
    if order:
        return values.get(order)
    meanings = set(values.values())
    return meanings.pop() if len(meanings) == 1 else None


def as_iso(days: float) -> str:
    """A day number as 2020-01-05, with the time unless it is midnight."""
    earliest, latest = (datetime(1, 1, 1) - _EPOCH) / _DAY, (datetime(9999, 12, 31) - _EPOCH) / _DAY
    seconds = round(min(max(days, earliest), latest) * _DAY.total_seconds())
    return str(_EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


def date_objection(text: str, order: str | None) -> tuple[str, str]:
    """Why the text has no day number, and the fix."""
    values = date_readings(text)
    if len(values) == 2:
        return (
            f"could be {as_iso(values[DAY_FIRST])} or {as_iso(values[MONTH_FIRST])}, "
            "as day and month could be swapped",
            "Write dates with the year first, as in 2024-01-31, or pass --date-order dmy or mdy.",
        )
    if values:
        first = "day" if order == DAY_FIRST else "month"
        return f"is not a date with the {first} first", "Use one order of day and month throughout."
    return "is not a date", "Write it as in 2024-01-31, or leave the cell empty if the date is missing."
