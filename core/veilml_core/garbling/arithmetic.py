"""Circuits on unsigned numbers, whose first axis is the bit, lowest first.

A layer of gates costs the same calls whatever its size, so these circuits are shallow rather than small.
"""

from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from veilml_core.garbling.gates import Gates, Wires

MANY_NUMBERS = 32  # from here on, gates and their bytes cost more than layers


def carry(gates: Gates, left: Wires, right: Wires) -> Wires:
    """The carry out of left + right."""
    spans = np.array([gates.and_(left, right), left ^ right])  # whether a span makes a carry, or passes one
    while (count := spans.shape[1]) > 1:
        low, high = spans[:, : count - 1 : 2], spans[:, 1::2]
        joined = gates.and_(high[1], low if count > 2 else low[:1])
        joined[0] ^= high[0]
        spans = np.concatenate([joined, spans[:, -1:]], axis=1) if count % 2 else joined
    return spans[0, 0]


def less(gates: Gates, left: Wires, right: Wires) -> Wires:
    return carry(gates, gates.not_(left), right)


@cache
def _prefix_layers(width: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Sklansky's tree: at level s, each position with bit s set joins the span that ends below its own."""
    uppers = [np.flatnonzero(np.arange(width) >> level & 1) for level in range((width - 1).bit_length())]
    return [(upper, (upper >> level << level) - 1) for level, upper in enumerate(uppers)]


def add(gates: Gates, left: Wires, right: Wires) -> Wires:
    """The sum, one bit wider than the inputs."""
    total = left ^ right
    spans = np.array([gates.and_(left, right), total])
    for upper, lower in _prefix_layers(len(left)):
        high = spans.take(upper, axis=1)
        joined = gates.and_(high[1], spans.take(lower, axis=1))
        joined[0] ^= high[0]
        spans[:, upper] = joined
    carries = spans[0]
    carries[:-1] ^= total[1:]
    return np.concatenate([total[:1], carries])


def ripple_add(gates: Gates, left: Wires, right: Wires) -> Wires:
    """The same sum with the fewest gates, in one layer for each bit."""
    total = np.concatenate([left ^ right, np.zeros_like(left[:1])])
    carries = np.zeros_like(left[0])
    for place in range(len(left)):
        total[place] ^= carries
        carries = carries ^ gates.and_(left[place] ^ carries, right[place] ^ carries)  # their majority
    total[-1] = carries
    return total


def cheaper_add(gates: Gates, left: Wires, right: Wires) -> Wires:
    """The sum by whichever adder costs less for so many numbers side by side."""
    is_wide = prod(left.shape[1:-1]) >= MANY_NUMBERS
    return (ripple_add if is_wide else add)(gates, left, right)


def subtract(gates: Gates, left: Wires, right: Wires) -> tuple[Wires, Wires]:
    """left - right in the inputs' width, and whether left < right."""
    total = add(gates, gates.not_(left), right)
    return gates.not_(total[:-1]), total[-1]


def select(gates: Gates, flag: Wires, if_clear: Wires, if_set: Wires) -> Wires:
    return if_clear ^ gates.and_(flag, if_clear ^ if_set)


def all_set(gates: Gates, wires: Wires) -> Wires:
    """The AND over the first axis."""
    while len(wires) > 1:
        half = len(wires) // 2
        wires = np.concatenate([gates.and_(wires[:half], wires[half : 2 * half]), wires[2 * half :]])
    return wires[0]


def widen(number: Wires, width: int) -> Wires:
    return np.concatenate([number, np.zeros((width - len(number), *number.shape[1:]), number.dtype)])


def divide(gates: Gates, dividend: Wires, divisor: Wires) -> Wires:
    """The quotient, rounded down. It must fit in len(dividend) - len(divisor) bits.

    The division is non-restoring: a remainder that went negative stays so, and the next step adds the divisor
    where it would have subtracted it. That takes one addition for each bit, and no selection.
    """
    places = len(dividend) - len(divisor)
    remainder = dividend[places:]  # without its sign, which the next shift would push out
    subtracts = gates.not_(np.zeros_like(dividend[0]))
    quotient = []
    for place in reversed(range(places)):
        # r - d = not(not(r) + d), and XOR with the flag is that `not` where it is set.
        shifted = np.concatenate([dividend[place : place + 1], remainder]) ^ subtracts
        total = cheaper_add(gates, shifted[:-1], divisor) ^ subtracts
        remainder, is_negative = total[:-1], total[-1] ^ shifted[-1]
        subtracts = gates.not_(is_negative)
        quotient.append(subtracts)
    return np.array(quotient[::-1])
