"""Figures, lists and times as people read them."""

from collections.abc import Sequence
from datetime import datetime


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(values: Sequence[object], most: int = 8) -> str:
    """The first few values, and how many more there are."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(str, values[:most])) + more


def size(byte_count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if byte_count < 999.5:
            return f"{byte_count:.3g} {unit}"
        byte_count /= 1000
    return f"{byte_count:,.1f} GB"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
