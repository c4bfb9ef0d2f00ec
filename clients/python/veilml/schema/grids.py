"""Public ranges, and the dyadic grids on which real numbers become the protocol's unsigned integers."""

import math

import numpy as np
from numpy.typing import NDArray

from veilml.schema.document import Floats
from veilml_core.errors import InputError

LIMB_BITS = 16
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


def _limbs(bits: int) -> tuple[int, ...]:
    return tuple(min(LIMB_BITS, bits - start) for start in range(0, bits, LIMB_BITS))


class Precision:
    """How a signed grid position u is sent: a present flag, limbs of u + 2^(bits-1), and limbs of u^2."""

    def __init__(self, bits: int, dropped: int) -> None:
        self.bits = bits
        self.dropped = dropped  # low bits of the square that are rounded away
        self.linear = _limbs(bits)
        self.square = _limbs(2 * bits - 2 - dropped)
        self.numbers = (1, *self.linear, *self.square)

    def split(self, positions: Floats) -> NDArray[np.uint32]:
        """[rows, features] positions, NaN where missing, into [rows, features * len(self.numbers)]."""
        present = positions == positions
        signed = np.where(present, positions, 0).astype("<i8")
        words = np.zeros((*signed.shape, 3), dtype="<i8")
        words[..., 0] = (signed + (1 << (self.bits - 1))) * present
        if self.dropped:
            words[..., 1] = (signed * signed + (1 << (self.dropped - 1))) >> self.dropped
            kept = [0, 1, 4, 5, 6]
        else:  # a 94-bit square, as two halves of 48 bits
            high, low = np.divmod(np.abs(signed), 1 << 24)
            cross = 2 * high * low
            words[..., 1] = low * low + ((cross & 0xFFFFFF) << 24)
            words[..., 2] = high * high + (cross >> 24) + (words[..., 1] >> 48)
            kept = [0, 1, 2, 4, 5, 6, 8, 9, 10]
        numbers = np.empty((*signed.shape, len(self.numbers)), dtype=np.uint32)
        numbers[..., 0] = present
        numbers[..., 1:] = words.view("<u2")[..., kept]
        return numbers.reshape(len(signed), signed.shape[1] * len(self.numbers))


NARROW = Precision(bits=28, dropped=14)
WIDE = Precision(bits=48, dropped=0)


def precision(wide: bool) -> Precision:
    return WIDE if wide else NARROW
