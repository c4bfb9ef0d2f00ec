"""The sign of additively shared values: the XOR of the two shares' top bits and the carry into them.

The bits under the top one are cut into digits of three, and the digits into runs. A run takes one round trip,
and leaves XOR shares of its carry. The next run takes those in as the lowest bit of its first digit.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from veilml_core import carry_chain
from veilml_core.channel import equal_spans
from veilml_core.cost import Cost
from veilml_core.ot.interface import OtCost
from veilml_core.ot.one_of_eight import LEVELS
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring

# In bytes that take as long. They fix the cut into runs, and so are part of the protocol.
_ROUND_TRIP_BYTES, _DIGIT_BYTES = 400_000, 16


@dataclass(frozen=True)
class Runs:
    """How a sign is cut. Every run but the first gives one bit of its first digit to the incoming carry."""

    width: int
    count: int

    @property
    def digits(self) -> int:
        return -(-(self.width - 1 + self.count - 1) // LEVELS)

    @property
    def lengths(self) -> list[int]:
        """In digits."""
        return [span.stop - span.start for span in equal_spans(self.digits, self.count)]

    @property
    def table_bytes(self) -> int:
        return sum(length**2 for length in self.lengths)

    @property
    def missing_bits(self) -> int:
        """Zeros that are put under both shares, to fill the first digit."""
        return LEVELS * self.digits - (self.width - 1) - (self.count - 1)


@lru_cache(maxsize=256)
def sign_runs(width: int, values: int) -> Runs:
    """A run's tables grow with the square of its length, so the more values, the shorter the runs."""

    def cost(runs: Runs) -> int:
        return runs.count * _ROUND_TRIP_BYTES + values * (runs.table_bytes + _DIGIT_BYTES * runs.digits)

    cuts = (Runs(width, count) for count in range(1, width // 2 + 1))
    return min((runs for runs in cuts if runs.digits <= runs.count * carry_chain.MOST_DIGITS), key=cost)


def sign_cost(width: int, values: int, ots: OtCost) -> Cost:
    runs = sign_runs(width, values)
    each_value = (ots.one_of_eight + Cost(10e-9, LEVELS / 8)) * runs.digits + Cost(bytes=runs.table_bytes)
    return Cost(0.2e-3, round_trips=1) * runs.count + Cost(90e-6) * runs.digits + each_value * values


def is_negative(party: Party, ring: Ring, values: Elements) -> Bits:
    """XOR shares of the top bit of each additively shared value. Neither side learns anything."""
    flat, runs = values.reshape(-1), sign_runs(ring.width, values.size)
    party.one_of_eight.expect(runs.digits * values.size)
    carries, start, spare_bits = np.zeros(values.size, np.uint8), 0, runs.missing_bits
    for number, length in enumerate(runs.lengths):
        digits = np.empty((length, values.size), np.uint8)
        for digit in digits:
            digit[:] = ring.digit(flat, start, LEVELS - spare_bits) * np.uint8(1 << spare_bits)
            start, spare_bits = start + LEVELS - spare_bits, 0
        digits[0] |= carries
        carries, spare_bits = carry_chain.carry_out(party, digits, carries_in=number > 0), 1
    return (carries ^ ring.digit(flat, ring.width - 1, 1)).reshape(values.shape)
