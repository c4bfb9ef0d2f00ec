"""All-but-one OT: from d OTs, trees of 2^d seeds of which the chooser learns all but the one it names.

These are the punctured GGM trees of SoftSpokenOT (Roy, ePrint 2022/192). Level l decides bit l of a
leaf's number, and the OTs' choice bits spell the missing leaf.
"""

import numpy as np

from veilml_core.ring import Bits
from veilml_core.symmetric import Blocks, Permutation


def _children(nodes: Blocks, generator: Permutation) -> Blocks:
    return np.moveaxis(generator.expand(nodes, 2), 2, 0)  # [side, node, tree, 2]


def grow(pairs: Blocks, generator: Permutation) -> tuple[Blocks, Blocks]:
    """From OT keys [2, level, tree, 2]: the leaves [leaf, tree, 2], and hints [level - 1, side, tree, 2]."""
    _, depth, trees, _ = pairs.shape
    nodes, hints = pairs[::-1, 0], np.empty((depth - 1, 2, trees, 2), np.uint64)
    for level in range(1, depth):
        children = _children(nodes, generator)
        hints[level - 1] = np.bitwise_xor.reduce(children, 1) ^ pairs[::-1, level]
        nodes = children.reshape(-1, trees, 2)
    return nodes, hints


def regrow(keys: Blocks, choices: Bits, hints: Blocks, generator: Permutation) -> Blocks:
    """The same leaves from the chosen keys [level, tree, 2], with junk in the missing one."""
    depth, trees = choices.shape
    nodes, each = np.stack([keys[0], keys[0]]), np.arange(trees)
    missing = choices[0].astype(np.intp)
    for level in range(1, depth):
        children, side = _children(nodes, generator), 1 - choices[level]
        # The sum holds the junk child, so XORing it into that child leaves the true one.
        gaps = np.bitwise_xor.reduce(children, 1) ^ hints[level - 1] ^ keys[level]
        children[side, missing, each] ^= gaps[side, each]
        nodes = children.reshape(-1, trees, 2)
        missing += choices[level].astype(np.intp) << level
    return nodes
