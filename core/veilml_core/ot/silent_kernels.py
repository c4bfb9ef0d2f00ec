"""The loops between silent OT's AES calls, compiled by Numba. An import compiles or loads them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilml_core.symmetric import Blocks


def _compiled(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(signature, nogil=True, cache=True)(function)
        except RuntimeError:  # Numba has no folder that it may write its cache to
            return njit(signature, nogil=True)(function)

    return compile_kernel


@_compiled("void(u8[:, :, ::1], u8[:, :, ::1])")
def mix(nodes: Blocks, mixed: Blocks) -> None:
    """sigma(a, b) = (a xor b, a) of each group's first nodes. AES(sigma(x)) xor sigma(x) hides delta."""
    for group in range(len(nodes)):
        source, target = nodes[group].reshape(-1), mixed[group].reshape(-1)
        for block in range(len(target) // 2):
            target[2 * block] = source[2 * block] ^ source[2 * block + 1]
            target[2 * block + 1] = source[2 * block]


@_compiled("u8[:, ::1](u8[:, :, ::1], u8[:, :, ::1], u8[:, :, ::1])")
def split(nodes: Blocks, mixed: Blocks, permuted: Blocks) -> Blocks:
    """Of n nodes, node j becomes its hash, and node n + j its old value xor that. Gives the hashes' XOR."""
    groups, count, words = mixed.shape
    left_sums = np.zeros((groups, words), np.uint64)
    for group in range(groups):
        for node in range(count):
            for word in range(words):
                left = mixed[group, node, word] ^ permuted[group, node, word]
                nodes[group, count + node, word] = nodes[group, node, word] ^ left
                nodes[group, node, word] = left
                left_sums[group, word] ^= left
    return left_sums


@_compiled("void(u8[:, :, :, ::1], intp[:, :], intp, u8[:, :, ::1])")
def correct_children(nodes: Blocks, parents: NDArray[np.intp], count: int, gaps: Blocks) -> None:
    """XOR each tree's gap into both children of its one unknown parent."""
    for group, tree in np.ndindex(parents.shape):
        for word in range(2):
            nodes[group, parents[group, tree], tree, word] ^= gaps[group, tree, word]
            nodes[group, count + parents[group, tree], tree, word] ^= gaps[group, tree, word]


@_compiled("void(u8[:, ::1], u8[:, ::1], u2[::1])")
def add_code(leaves: Blocks, table: Blocks, code: NDArray[np.uint16]) -> None:
    """Clear each leaf's lowest bit, and XOR in the ten keys of the table that its line of the code names."""
    keys = table.reshape(-1)
    for line in range(len(leaves)):
        low, high = leaves[line, 0] & ~np.uint64(1), leaves[line, 1]
        for tap in range(10):  # a constant, so that the loop is unrolled
            place = np.uint64(2) * code[np.uint64(10 * line + tap)]
            low ^= keys[place]
            high ^= keys[place + np.uint64(1)]
        leaves[line, 0], leaves[line, 1] = low, high
