"""Public ranges, and the dyadic grids on which real numbers become the protocol's unsigned integers."""

import math
from typing import Any

import numpy as np

from veilml.schema.document import Floats
from veilml.tables.cells import as_text
from veilml.tables.dates import day_number
from veilml_core.errors import InputError

LARGEST = 1e150  # squares of numbers in a range must stay finite


def check_range(low: float, high: float, name: str) -> None:
    if not (-LARGEST <= low < high <= LARGEST and high - low >= 1 / LARGEST):
        raise InputError(
            f"The range of {name!r}, {low:g} to {high:g}, is empty or extreme.",
            f"Give a low end under the high end, both within {LARGEST:g} of zero.",
        )


def power_of_ten_above(value: float) -> float:
    return float(f"1e{math.ceil(math.log10(value))}")


def power_of_two_above(value: float) -> float:
    fraction, exponent = math.frexp(value)
    return value if fraction == 0.5 else math.ldexp(1.0, exponent)


def grid_step(extent: float, bits: int) -> float:
    """The finest power of two at which the extent, and the rounding at its ends, fits the bits."""
    return power_of_two_above(extent / (2**bits - 4))


def nearest(values: Floats) -> Floats:
    return np.floor(values + 0.5)


def _number_or_date(end: Any) -> float:
    days = day_number(as_text(end))
    return float(end) if days is None else days


def declared_range(span: Any, name: str) -> tuple[float, float]:
    try:
        low, high = map(_number_or_date, span)
    except (TypeError, ValueError):
        raise InputError(f"The range of {name!r} must be two numbers or dates, low and high.") from None
    check_range(low, high, name)
    return low, high
