"""Correlated OTs with almost no traffic: Ferret (ePrint 2020/924) with half-trees (ePrint 2022/1431).

A round spends 74,752 OTs and makes 524,288. Nine OTs grow a tree whose 512 leaves the two sides share, but
for one that differs by delta. To each leaf both add ten keys out of a table of 65,536 further OTs, which a
public code picks. The receiver's choices are then the code times the table's choices plus one bit of noise
in each tree, which looks random under the learning-parity-with-noise assumption.

Only the sender sends, so a receiver has no message to cheat in. A key's lowest bit is the receiver's choice.
An end serves one lane at a time, and lives in one stream or job.
"""

import os
from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import Channel, even_spans
from veilml_core.cost import Cost
from veilml_core.ot.interface import OtCost, OtKeys, OtReceiver, OtSender
from veilml_core.ot.pools import ChooserPool, HolderPool
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.symmetric import BLOCK, Blocks, Permutation, Stream, as_blocks, digest

TREES, DEPTH, TABLE_KEYS, TAPS = 1024, 9, 1 << 16, 10
SEED_OTS = TABLE_KEYS + TREES * DEPTH  # that a round spends
GROUP_TREES = 32  # the unit in which OTs are made, when they are needed
GROUP_OTS = GROUP_TREES << DEPTH
_GROUPS = TREES // GROUP_TREES
_SEED_GROUPS = -(-SEED_OTS // GROUP_OTS)  # a round's last groups seed the next, and serve nothing else
_BATCH_GROUPS = 3  # grown in one go: enough to hide the cost of a call, few enough to stay in cache
_ALL_BUT_CHOICE = ~np.uint64(1)

SILENT = OtCost(start=SOFTSPOKEN.of(SEED_OTS), each=Cost(20e-9, TREES * DEPTH * BLOCK / 442_368))


@cache
def _code() -> NDArray[np.uint16]:
    """[group, OT, tap]: the table's keys that are added to each leaf."""
    return Stream(digest("silent-code")).read((_GROUPS, GROUP_OTS, TAPS), np.dtype(np.uint16)).copy()


def silent_keys(keys: OtKeys) -> OtKeys:
    """Silent ends for both directions, each seeded from the given one when it is first used."""
    assert keys.sender and keys.receiver
    return OtKeys(keys.session, SilentSender(keys.sender), SilentReceiver(keys.receiver))


class _End(ABC):
    """The schedule of rounds and groups, which both ends follow."""

    is_silent = True

    def __init__(self) -> None:
        from veilml_core.ot import silent_kernels  # Numba takes most of a second to import

        self._kernels = silent_kernels
        self._seed: Blocks | None = None
        self._next_group: int | None = None

    def seed(self, channel: Channel) -> Blocks:
        """The first round's OTs. Both ends may ask for them early, while the sender has nothing to do."""
        if self._seed is None:
            self._seed = self._first_seed(channel)
        return self._seed

    @abstractmethod
    def _first_seed(self, channel: Channel) -> Blocks: ...

    @abstractmethod
    def _round_key(self, channel: Channel) -> bytes: ...

    @abstractmethod
    def _grow_trees(self, channel: Channel, tree_keys: Blocks, leaves: Blocks) -> None:
        """Fill in the leaves [group, node, tree, 2] from the trees' OTs [group, level, tree, 2]."""

    @abstractmethod
    def _add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        """Set the choices of the keys [group, node, tree, 2] whose leaves differ between the two ends."""

    def _keys(self, channel: Channel, count: int) -> Blocks:
        keys = np.empty((-(-count // GROUP_OTS), GROUP_OTS, 2), np.uint64)
        rest = keys
        while len(rest):
            if self._next_group is None:
                self._begin_round(channel, self.seed(channel))
            elif self._next_group == _GROUPS - _SEED_GROUPS:
                seed = np.empty((_SEED_GROUPS, GROUP_OTS, 2), np.uint64)
                self._fill(channel, seed)
                self._begin_round(channel, seed.reshape(-1, 2))
            assert self._next_group is not None
            usable = _GROUPS - _SEED_GROUPS - self._next_group
            self._fill(channel, rest[:usable])
            rest = rest[usable:]
        return keys.reshape(-1, 2)

    def _begin_round(self, channel: Channel, seed: Blocks) -> None:
        self._table = seed[:TABLE_KEYS]
        self._tree_keys = seed[TABLE_KEYS:SEED_OTS].reshape(_GROUPS, DEPTH, GROUP_TREES, 2)
        self._permutation = Permutation(self._round_key(channel))
        self._next_group = 0

    def _fill(self, channel: Channel, groups: Blocks) -> None:
        assert self._next_group is not None
        span = slice(self._next_group, self._next_group + len(groups))
        self._next_group = span.stop
        tree_keys, leaves = self._tree_keys[span], groups.reshape(len(groups), -1, GROUP_TREES, 2)
        for batch in even_spans(len(groups), _BATCH_GROUPS):
            self._grow_trees(channel, tree_keys[batch], leaves[batch])
        channel.flush()  # so that the receiver grows its trees meanwhile
        self._kernels.add_code(leaves.reshape(-1, 2), self._table, _code()[span].reshape(-1))
        self._add_noise(tree_keys, leaves)

    def _split(self, nodes: Blocks, level: int) -> Blocks:
        """Replace each tree's first 2^level nodes by their children. Gives the left children's XOR."""
        words = nodes.reshape(*nodes.shape[:2], -1)
        mixed = np.empty((len(nodes), 1 << level, 2 * GROUP_TREES), np.uint64)
        self._kernels.mix(words, mixed)
        return self._kernels.split(words, mixed, self._permutation(mixed)).reshape(-1, GROUP_TREES, 2)


class SilentSender(_End):
    def __init__(self, seeder: OtSender) -> None:
        super().__init__()
        self._seeder, self.delta = seeder, seeder.delta

    def extend(self, channel: Channel, count: int) -> HolderPool:
        return HolderPool(self._keys(channel, count), self.delta)

    def _first_seed(self, channel: Channel) -> Blocks:
        (keys,) = self._seeder.extend(channel, SEED_OTS).take(SEED_OTS)
        keys[:, 0] &= _ALL_BUT_CHOICE
        return keys

    def _round_key(self, channel: Channel) -> bytes:
        key = os.urandom(BLOCK)
        channel.send(key)
        return key

    def _grow_trees(self, channel: Channel, tree_keys: Blocks, leaves: Blocks) -> None:
        """Each level's nodes XOR to delta. Its left sum is sent under an OT's key, so the receiver gets the
        left sum or the right one, and never both."""
        roots = as_blocks(os.urandom(len(leaves) * GROUP_TREES * BLOCK), -1, GROUP_TREES)
        leaves[:, 0], leaves[:, 1] = self.delta.pair(roots)
        left_sums = [roots, *(self._split(leaves, level) for level in range(1, DEPTH))]
        channel.send((np.stack(left_sums, axis=1) ^ tree_keys).tobytes())

    def _add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        """The sender's keys are those of choice 0."""


class SilentReceiver(_End):
    def __init__(self, seeder: OtReceiver) -> None:
        super().__init__()
        self._seeder = seeder

    def extend(self, channel: Channel, count: int) -> ChooserPool:
        keys = self._keys(channel, count)
        return ChooserPool(keys, keys.view(np.uint8)[:, 0] & 1)

    def _first_seed(self, channel: Channel) -> Blocks:
        keys, choices = self._seeder.extend(channel, SEED_OTS).take(SEED_OTS)
        keys[:, 0] = keys[:, 0] & _ALL_BUT_CHOICE | choices
        return keys

    def _round_key(self, channel: Channel) -> bytes:
        return bytes(channel.receive(BLOCK))

    def _grow_trees(self, channel: Channel, tree_keys: Blocks, leaves: Blocks) -> None:
        """Every node equals the sender's, but for one in each tree, which is off by delta."""
        # The sender's left sum where the OT's choice is 0, and that xor delta where it is 1.
        wanted_sums = as_blocks(channel.receive(tree_keys.nbytes), -1, DEPTH, GROUP_TREES) ^ tree_keys
        leaves[:, :2], paths = wanted_sums[:, :1], _paths(tree_keys)
        for level in range(1, DEPTH):
            gaps = self._split(leaves, level) ^ wanted_sums[:, level]
            self._kernels.correct_children(leaves, paths[:, level - 1], 1 << level, gaps)

    def _add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        groups, trees = np.ogrid[: len(keys), :GROUP_TREES]
        keys[groups, _paths(tree_keys)[:, -1], trees, 0] ^= np.uint64(1)


def _paths(tree_keys: Blocks) -> NDArray[np.intp]:
    """[group, level, tree]: the node that is off by delta. It goes left where the level's choice is 1."""
    right_turns = (~tree_keys[..., 0] & 1).astype(np.intp)
    return np.cumsum(right_turns << np.arange(DEPTH)[:, None], axis=1)
