"""Trees whose leaves the two sides share, but for one in each that differs by delta.

A tree spends one OT for each level, whose choices spell the path to that leaf. Trees grow side by side, in
groups. Their OTs' keys are [group, level, tree, 2], and their nodes [group, node, word], where tree t has the
words 2t and 2t + 1.
"""

import os
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import Channel
from veilml_core.ot.delta import Delta
from veilml_core.ot.silent import DEPTH, kernels
from veilml_core.ot.silent.chain import Chain, ChainedPermutation
from veilml_core.symmetric import BLOCK, Blocks, as_blocks


class Trees(ABC):
    """One side's part in one round's trees, which grow under an AES key of their own."""

    _permutation: ChainedPermutation

    @abstractmethod
    def grow(self, channel: Channel, tree_keys: Blocks) -> Blocks:
        """The leaves."""

    @abstractmethod
    def add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        """Flip bit p of the keys [group, node, tree, 2] whose leaves in plane p differ between the sides."""

    def _split(self, parents: Chain) -> tuple[Chain, Blocks]:
        """The next level, and the XOR of each tree's left children."""
        groups, count, words = parents.words.shape
        children = Chain(groups, 2 * count, words)
        return children, kernels.split(*self._permutation(parents), children.words)


class SendersTrees(Trees):
    def __init__(self, channel: Channel, delta: Delta) -> None:
        key = os.urandom(BLOCK)
        channel.send(key)
        self._permutation, self._delta = ChainedPermutation(key), delta

    def grow(self, channel: Channel, tree_keys: Blocks) -> Blocks:
        """Each level's nodes XOR to delta. Its left sum is sent under an OT's key, so the receiver gets the
        left sum or the right one, and never both."""
        groups, _, trees, _ = tree_keys.shape
        roots = as_blocks(os.urandom(groups * trees * BLOCK), -1).reshape(groups, -1)
        nodes, left_sums = Chain(groups, 2, 2 * trees), [roots]
        nodes.words[:, 0], nodes.words[:, 1] = self._delta.pair(roots)
        for _ in range(1, DEPTH):
            nodes, left_sum = self._split(nodes)
            left_sums.append(left_sum)
        channel.send((np.stack(left_sums, axis=1) ^ tree_keys.reshape(groups, DEPTH, -1)).tobytes())
        return nodes.words

    def add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        """The sender's keys are those of choice 0."""


class ReceiversTrees(Trees):
    def __init__(self, channel: Channel) -> None:
        self._permutation = ChainedPermutation(bytes(channel.receive(BLOCK)))

    def grow(self, channel: Channel, tree_keys: Blocks) -> Blocks:
        """Every node equals the sender's, but for one in each tree, which is off by delta."""
        groups, _, trees, _ = tree_keys.shape
        sent = as_blocks(channel.receive(tree_keys.nbytes), groups, DEPTH, trees)
        # The sender's left sum where the OT's choice is 0, and that xor delta where it is 1.
        wanted_sums = (sent ^ tree_keys).reshape(groups, DEPTH, -1)
        nodes, paths = Chain(groups, 2, 2 * trees), _paths(tree_keys)
        nodes.words[:] = wanted_sums[:, :1]  # the sender's two differ by delta, so one is right and one off
        for level in range(1, DEPTH):
            nodes, left_sum = self._split(nodes)
            kernels.correct_children(nodes.words, paths[:, level - 1], left_sum, wanted_sums[:, level])
        return nodes.words

    def add_noise(self, tree_keys: Blocks, keys: Blocks) -> None:
        kernels.flip_choices(keys, _paths(tree_keys)[:, -1])


def _paths(tree_keys: Blocks) -> NDArray[np.intp]:
    """[group, level, tree]: the node that is off by delta. It goes left where the level's choice is 1."""
    right_turns = ~tree_keys[..., 0].view(np.intp) & 1
    return np.cumsum(right_turns << np.arange(DEPTH)[:, None], axis=1)
