"""The loops between silent OT's AES calls, compiled by Numba. An import compiles or loads them.

AES comes as a `Chain`, so pi of a word is its `chained` word xor its `previous` one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from veilml_core.ot.silent import TAPS
from veilml_core.symmetric import Blocks

_ONE, _TOP_BIT, _HALF_BITS, _LOW_HALF = map(np.uint64, (1, 63, 32, 0xFFFFFFFF))
_FIELD_POLYNOMIAL = np.uint64(0x1B)  # X^64 is X^4 + X^3 + X + 1
_FIRST_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101)


def _compiled(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(signature, nogil=True, cache=True)(function)
        except RuntimeError:  # Numba has no folder that it may write its cache to
            return njit(signature, nogil=True)(function)

    return compile_kernel


@_compiled("u8[:, ::1](u8[:, :, ::1], u8[:, :, ::1], u8[:, :, ::1], u8[:, :, ::1])")
def split(parents: Blocks, chained: Blocks, previous: Blocks, children: Blocks) -> Blocks:
    """Of n parents [group, node, word], number j has the children j and n + j. Gives the left ones' XOR.

    The left child of x is pi(x) xor sigma(x), which hides delta, and the right one is x xor that. Sigma takes
    the halves (a, b) of each word to (b, a xor b).
    """
    groups, count, words = parents.shape
    left_sums = np.zeros((groups, words), np.uint64)
    for group in range(groups):
        for node in range(count):
            for word in range(words):
                parent = parents[group, node, word]
                sigma = (parent << _HALF_BITS) ^ (parent >> _HALF_BITS) ^ (parent & _LOW_HALF)
                left = chained[group, node, word] ^ previous[group, node, word] ^ sigma
                children[group, node, word], children[group, count + node, word] = left, parent ^ left
                left_sums[group, word] ^= left
    return left_sums


@_compiled("void(u8[:, :, ::1], intp[:, :], u8[:, ::1], u8[:, :])")
def correct_children(children: Blocks, parents: NDArray[np.intp], sums: Blocks, wanted_sums: Blocks) -> None:
    """XOR the gap between the two sums into both children of each tree's one unknown parent."""
    count = children.shape[1] // 2
    for group in range(len(sums)):
        for word in range(sums.shape[1]):
            parent, gap = parents[group, word // 2], sums[group, word] ^ wanted_sums[group, word]
            children[group, parent, word] ^= gap
            children[group, count + parent, word] ^= gap


@_compiled("u8(u8)")
def _times_x(word: np.uint64) -> np.uint64:
    """In the field of 2^64 elements."""
    return (word << _ONE) ^ ((word >> _TOP_BIT) * _FIELD_POLYNOMIAL)


@_compiled("void(u8[:, :, ::1], u8[:, ::1])")
def fold(planes: Blocks, folded: Blocks) -> None:
    """From three planes [line, plane, word] to first + X * second + X^2 * third, word by word."""
    for line in range(len(folded)):
        for word in range(folded.shape[1]):
            upper = planes[line, 1, word] ^ _times_x(planes[line, 2, word])
            folded[line, word] = planes[line, 0, word] ^ _times_x(upper)


@intrinsic  # type: ignore[untyped-decorator]
def _xor_key(_typing: Any, total: Any, table: Any, place: Any) -> Any:
    """The pair of words `total` xor table[place], in one 128-bit step. Numba alone would take two."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        block, halves = ir.VectorType(ir.IntType(64), 2), [ir.IntType(32)(half) for half in range(2)]
        start = context.make_array(table)(context, builder, arguments[1]).data
        key = builder.load(builder.gep(builder.bitcast(start, block.as_pointer()), [arguments[2]]), align=8)
        value = block(None)
        for half in halves:
            value = builder.insert_element(value, builder.extract_value(arguments[0], half.constant), half)
        value = builder.xor(value, key)
        return context.make_tuple(builder, total, [builder.extract_element(value, half) for half in halves])

    return total(total, table, types.uint64), generate


@_compiled("void(u8[:, ::1], u8, u8[:, ::1], u2[::1])")
def add_code(leaves: Blocks, choice_mask: np.uint64, table: Blocks, code: NDArray[np.uint16]) -> None:
    """Clear each leaf's bits of choice, and XOR in the table's keys that its line of the code names."""
    for line in range(len(leaves)):
        key = leaves[line, 0] & ~choice_mask, leaves[line, 1]
        for tap in range(TAPS):
            key = _xor_key(key, table, code[np.uint64(TAPS * line + tap)])
        leaves[line, 0], leaves[line, 1] = key


@_compiled("void(u8[:, :, :, ::1], intp[:, :])")
def flip_choices(keys: Blocks, leaves: NDArray[np.intp]) -> None:
    """In keys [group, node, tree, 2], at one leaf of each tree of each plane: [group, plane * tree]."""
    for group in range(len(leaves)):
        for place, leaf in enumerate(leaves[group]):
            plane, tree = divmod(place, keys.shape[2])
            keys[group, leaf, tree, 0] ^= _ONE << np.uint64(plane)


@_compiled("void(u8[::1], u8[:, ::1], u8[:, ::1])")
def offset_keys(keys: Blocks, offsets: Blocks, shifted: Blocks) -> None:
    """[offset, word]: a block of zeros and then all the keys, xor each offset."""
    for entry in range(len(offsets)):
        low, high = offsets[entry]
        shifted[entry, 0], shifted[entry, 1] = low, high
        for key in range(len(keys) // 2):
            shifted[entry, 2 * key + 2] = keys[2 * key] ^ low
            shifted[entry, 2 * key + 3] = keys[2 * key + 1] ^ high


@_compiled("void(u8[:, ::1], u8[:, ::1], u8[:, ::1], u1[:, ::1])")
def hash_to_pads(shifted: Blocks, chained: Blocks, previous: Blocks, pads: NDArray[np.uint8]) -> None:
    """Bit v of pad j is bit v of byte j of pi(x) xor x, for the key x of entry v, from `offset_keys`.

    The chooser has one key for each OT, and takes all eight bits from it.
    """
    entries, words = shifted.shape
    hashes = shifted[0] ^ previous[0]  # the same for every entry, since its offset cancels
    for entry in range(entries):
        mask = _FIRST_BIT_OF_EACH_BYTE << np.uint64(entry) if entries > 1 else ~np.uint64(0)
        for word in range(words):
            hashes[word] ^= chained[entry, word] & mask
    halves = np.empty((2, pads.shape[1]), np.uint64)
    for place in range(pads.shape[1]):
        halves[0, place], halves[1, place] = hashes[2 * place + 2], hashes[2 * place + 3]
    for number in range(len(pads)):
        half, shift = halves[number // 8], np.uint64(8 * (number % 8))
        for place in range(len(half)):
            pads[number, place] = half[place] >> shift
