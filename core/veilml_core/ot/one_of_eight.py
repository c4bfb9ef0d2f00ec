"""Random 1-out-of-8 OTs from the holder to the chooser, of a few bits each.

A pad is a byte, whose bit v belongs to entry v. The holder knows all eight bits of each pad. The chooser gets
a random position, and its pads agree with the holder's in that bit alone.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from veilml_core.symmetric import BLOCK

Octets = NDArray[np.uint8]

LEVELS = 3
ENTRIES = 1 << LEVELS
MOST_PADS = BLOCK  # of one OT: each byte of a hash gives one


class OneOfEight(Protocol):
    """One side's supply in one lane. Both sides make the same calls in the same order."""

    def expect(self, count: int) -> None:
        """At least so many will be taken from here on. This may make some already, and wait for that."""

    def prepare(self, count: int) -> None:
        """Have so many ready."""

    def work_ahead(self, count: int) -> None:
        """While a message travels: prepare so many of those expected, if the chooser need not send for it."""

    def take(self, count: int, pads: int) -> tuple[Octets, Octets]:
        """Of prepared OTs: the pads [pad, OT], and the chooser's positions, or zeros for the holder."""


def number_of(bits: Octets) -> Octets:
    """The numbers that bits [level, ...] spell, the lowest first."""
    return bits[0] | bits[1] * np.uint8(2) | bits[2] * np.uint8(4)
