"""Round after round of silent keys, each round seeded by the last keys of the one before.

Adding the code is most of a round's cost, and it is linear. So three independent rounds, called planes, can
share that step: their tables are folded into one, and so are their leaves, as first + X * second + X^2 *
third. A folded key then stands for three choices (x, y, z), and the two sides' keys differ by
(x + yX + zX^2) * delta, in GF(2^64) for each word. That is a 1-out-of-8 OT.

A key's lowest bits, one for each plane, are overwritten with its choices, and the sender's with zeros. So at
least 124 bits of each difference between folded keys are secret.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import Channel, even_spans
from veilml_core.ot.one_of_eight import LEVELS
from veilml_core.ot.silent import DEPTH, SEED_OTS, TABLE_KEYS, TAPS, TREE_OTS, TREES, kernels
from veilml_core.ot.silent.trees import Trees
from veilml_core.symmetric import Blocks, Stream, digest

GROUP_TREES = 32  # of each plane: the unit in which keys are made, when they are needed
GROUP_KEYS = GROUP_TREES << DEPTH
_GROUPS = TREES // GROUP_TREES
_GROUPS_WORTH_A_FRAME = 4
_BATCH_TREES = 576  # grown in one go: enough to hide the cost of a call, few enough to stay in cache


@cache
def _code() -> NDArray[np.uint16]:
    """[group, key, tap]: the table's keys that are added to each leaf."""
    assert TABLE_KEYS == 1 << 16  # so that every 16-bit number names a key, and no kernel reads past them
    return Stream(digest("silent-code")).read((_GROUPS, GROUP_KEYS, TAPS), np.dtype(np.uint16)).copy()


class Rounds(ABC):
    """The schedule of rounds and groups, which both sides follow."""

    planes: int
    _kept_keys: int  # a round's last groups seed the next with so many keys, and serve nothing else

    def __init__(self, begin_trees: Callable[[Channel], Trees]) -> None:
        self._begin_trees = begin_trees
        self._next_group: int | None = None

    def keys(self, channel: Channel, count: int) -> Blocks:
        """At least `count` more keys."""
        keys = rest = _room(count)
        usable_groups = _GROUPS - _groups_for(self._kept_keys)
        while len(rest):
            if self._next_group is None:
                self._begin_round(channel, self.first_seed(channel))
            elif self._next_group == usable_groups:
                self._fill(channel, kept := _room(self._kept_keys))
                self._begin_round(channel, kept.reshape(-1, 2))
            assert self._next_group is not None
            count = usable_groups - self._next_group
            self._fill(channel, rest[:count])
            rest = rest[count:]
        return keys.reshape(-1, 2)

    @abstractmethod
    def first_seed(self, channel: Channel) -> Blocks:
        """What the first round has in place of an earlier round's keys."""

    @abstractmethod
    def _tree_ots(self, channel: Channel, seed: Blocks) -> Blocks:
        """Correlated OTs for a round's trees."""

    @abstractmethod
    def _fold(self, leaves: Blocks, keys: Blocks) -> None:
        """Fill keys [group, key, 2] from the leaves of all the planes."""

    def _begin_round(self, channel: Channel, seed: Blocks) -> None:
        self._table = seed[:TABLE_KEYS]
        self._tree_keys = self._tree_ots(channel, seed).reshape(_GROUPS, DEPTH, self.planes * GROUP_TREES, 2)
        self._trees, self._next_group = self._begin_trees(channel), 0

    def _fill(self, channel: Channel, groups: Blocks) -> None:
        assert self._next_group is not None
        span = slice(self._next_group, self._next_group + len(groups))
        self._next_group, tree_keys = span.stop, self._tree_keys[span]
        for batch in even_spans(len(groups), _BATCH_TREES // (self.planes * GROUP_TREES)):
            self._fold(self._trees.grow(channel, tree_keys[batch]), groups[batch])
        if len(groups) >= _GROUPS_WORTH_A_FRAME:
            channel.flush()  # so that the receiver grows its trees meanwhile
        choice_mask = (1 << self.planes) - 1
        kernels.add_code(groups.reshape(-1, 2), choice_mask, self._table, _code()[span].reshape(-1))
        self._trees.add_noise(tree_keys, groups.reshape(len(groups), -1, GROUP_TREES, 2))


class CorrelatedRounds(Rounds):
    """Keys that differ by a choice times delta."""

    planes, _kept_keys = 1, SEED_OTS

    def __init__(self, begin_trees: Callable[[Channel], Trees], seed: Callable[[Channel], Blocks]) -> None:
        super().__init__(begin_trees)
        self._make_seed = seed
        self._seed: Blocks | None = None

    def first_seed(self, channel: Channel) -> Blocks:
        if self._seed is None:
            self._seed = self._make_seed(channel)
        return self._seed

    def _tree_ots(self, channel: Channel, seed: Blocks) -> Blocks:
        return seed[TABLE_KEYS:SEED_OTS]

    def _fold(self, leaves: Blocks, keys: Blocks) -> None:
        keys[:] = leaves.reshape(keys.shape)


class FoldedRounds(Rounds):
    """Keys that differ by one of eight offsets. The first table, and every tree, spend correlated OTs."""

    planes, _kept_keys = LEVELS, TABLE_KEYS

    def __init__(self, correlated: CorrelatedRounds) -> None:
        super().__init__(correlated._begin_trees)
        self._correlated = correlated

    def first_seed(self, channel: Channel) -> Blocks:
        return fold_keys(self._correlated.keys(channel, LEVELS * TABLE_KEYS).reshape(LEVELS, -1, 2))

    def _tree_ots(self, channel: Channel, seed: Blocks) -> Blocks:
        return self._correlated.keys(channel, LEVELS * TREE_OTS)[: LEVELS * TREE_OTS]

    def _fold(self, leaves: Blocks, keys: Blocks) -> None:
        kernels.fold(leaves.reshape(-1, LEVELS, 2 * GROUP_TREES), keys.reshape(-1, 2 * GROUP_TREES))


def fold_keys(planes: Blocks) -> Blocks:
    """Folded keys [key, 2] from correlated ones [plane, key, 2], with a bit for each plane's choice."""
    folded = np.empty_like(planes[0])
    kernels.fold(planes.reshape(1, LEVELS, -1), folded.reshape(1, -1))
    first, second, third = planes.view(np.uint8)[:, :, 0] & 1
    lowest_bytes = folded.view(np.uint8)[:, 0]
    lowest_bytes[:] = lowest_bytes & 0xF8 | first | second << 1 | third << 2
    return folded


def _groups_for(keys: int) -> int:
    return -(-keys // GROUP_KEYS)


def _room(keys: int) -> Blocks:
    return np.empty((_groups_for(keys), GROUP_KEYS, 2), np.uint64)
