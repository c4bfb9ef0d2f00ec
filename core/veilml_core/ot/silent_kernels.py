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


@_compiled("void(u8[:, ::1], u8[:, ::1])")
def mix(nodes: Blocks, mixed: Blocks) -> None:
    """sigma(a, b) = (a xor b, a) of the first nodes. It makes AES(sigma(x)) xor sigma(x) safe under delta."""
    source, target = nodes.reshape(-1), mixed.reshape(-1)
    for block in range(len(target) // 2):
        target[2 * block] = source[2 * block] ^ source[2 * block + 1]
        target[2 * block + 1] = source[2 * block]


@_compiled("u8[::1](u8[:, ::1], u8[:, ::1], u8[:, ::1])")
def split(nodes: Blocks, mixed: Blocks, permuted: Blocks) -> Blocks:
    """Of n nodes, node j becomes its hash, and node n + j its old value xor that. Gives the hashes' XOR."""
    count, words = mixed.shape
    left_sums = np.zeros(words, np.uint64)
    for node in range(count):
        for word in range(words):
            left = mixed[node, word] ^ permuted[node, word]
            nodes[count + node, word] = nodes[node, word] ^ left
            nodes[node, word] = left
            left_sums[word] ^= left
    return left_sums


@_compiled("void(u8[:, :, ::1], intp[::1], intp, u8[:, ::1], u8[:, ::1])")
def correct_children(
    nodes: Blocks, parents: NDArray[np.intp], count: int, sums: Blocks, wanted: Blocks
) -> None:
    """Change both children of each tree's unknown parent, so that the left children XOR to what is wanted."""
    for tree in range(len(parents)):
        for word in range(2):
            gap = sums[tree, word] ^ wanted[tree, word]
            nodes[parents[tree], tree, word] ^= gap
            nodes[count + parents[tree], tree, word] ^= gap


@_compiled("void(u8[:, ::1], u8[:, ::1], u2[:, ::1])")
def add_code(keys: Blocks, table: Blocks, code: NDArray[np.uint16]) -> None:
    """XOR into each key the ten keys of the table that its line of the code names."""
    for line in range(len(keys)):
        low, high = keys[line, 0], keys[line, 1]
        for tap in range(10):  # a constant, so that the loop is unrolled
            low ^= table[code[line, tap], 0]
            high ^= table[code[line, tap], 1]
        keys[line, 0], keys[line, 1] = low, high
