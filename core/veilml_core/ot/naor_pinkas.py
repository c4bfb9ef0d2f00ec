"""1-out-of-8 OTs, each from three correlated OTs (Naor and Pinkas).

Bit v of a pad is the XOR, over the three levels l, of bit v of a byte of the hash of the key that bit l of v
chooses. The chooser's position is the number that its three random choices spell. The hash is the tweakable
one, since a chooser can steer its SoftSpoken keys.
"""

import numpy as np

from veilml_core.ot.interface import Lane
from veilml_core.ot.one_of_eight import LEVELS, Octets, number_of
from veilml_core.ot.pools import Pool

_MOST_OTS_AHEAD = 1 << 17  # up to here, one extension for all that is expected is the quickest
# For each level, in every byte of a word: the entries whose number has that bit set.
_LEVEL_MASKS = np.array([0xAA, 0xCC, 0xF0], np.uint64)[:, None, None] * np.uint64(0x0101010101010101)


class FromThreeOts:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def expect(self, count: int) -> None:
        self._pool(min(LEVELS * count, _MOST_OTS_AHEAD))

    def prepare(self, count: int) -> None:
        self._pool(LEVELS * count)

    def work_ahead(self, count: int) -> None:
        """An extension is a message from the chooser, so nothing is made ahead."""

    def take(self, count: int, pads: int) -> tuple[Octets, Octets]:
        lane, (keys, *choices) = self._lane, self._pool(LEVELS * count).take(LEVELS * count)
        keys = keys.reshape(LEVELS, count, 2)
        if lane.holds:
            if_clear, if_set = lane.holders_hash.hash_pairs(lane.delta.pair(keys))
            hashes, positions = if_clear ^ ((if_clear ^ if_set) & _LEVEL_MASKS), np.zeros(count, np.uint8)
        else:
            hashes, positions = lane.holders_hash.hash(keys), number_of(choices[0].reshape(LEVELS, count))
        return np.bitwise_xor.reduce(hashes).view(np.uint8)[:, :pads].T, positions

    def _pool(self, count: int) -> Pool:
        return self._lane.holding_pool(count) if self._lane.holds else self._lane.choosing_pool(count)
