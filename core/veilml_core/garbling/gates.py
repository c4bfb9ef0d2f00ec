"""Half-gates with free XOR (Zahur, Rosulek and Evans, ePrint 2014/756), a whole layer at a time.

Wires are arrays whose last axis is the label, so XOR is `^`, a zero wire is zeros, and wiring is slicing.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from veilml_core.ot.delta import Delta
from veilml_core.ring import Bits, Buffer
from veilml_core.symmetric import BLOCK, Blocks, Hasher

Wires = NDArray[Any]
AND_SIZE = 2 * BLOCK
_MASKS = np.array([[0, 0], [-1, -1]]).astype(np.uint64)


class Gates(Protocol):
    def known(self, bits: Bits) -> Wires:
        """Wires for bits that the garbler knows. The evaluator's argument gives only the shape."""

    def not_(self, wires: Wires) -> Wires: ...

    def and_(self, left: Wires, right: Wires) -> Wires:
        """`left` may broadcast to the shape of `right`."""


def share_of(wires: Wires) -> Bits:
    """A label's lowest bit. The garbler's and the evaluator's are XOR shares of the wire's value."""
    return wires[..., 0].astype(np.uint8) & 1


class Plain:
    """Computes in the clear, and counts what garbling would cost."""

    def __init__(self) -> None:
        self.ands = self.layers = 0

    def known(self, bits: Bits) -> Wires:
        return bits[..., None]

    def not_(self, wires: Wires) -> Wires:
        return wires ^ 1

    def and_(self, left: Wires, right: Wires) -> Wires:
        self.ands += right.size
        self.layers += 1
        return left & right


def _inputs(left: Wires, right: Wires) -> tuple[Blocks, Blocks]:
    """Both inputs of a layer as [2, word], and masks that are all ones where a label's lowest bit is."""
    labels = np.empty((2, *right.shape), np.uint64)
    labels[0], labels[1] = left, right
    labels = labels.reshape(2, -1)
    return labels, _MASKS.take(labels.view(np.int64)[:, ::2] & 1, axis=0).reshape(2, -1)


class Garbler:
    """Holds each wire's label for 0."""

    def __init__(self, delta: Delta, hasher: Hasher, write: Callable[[bytes], None]) -> None:
        self._delta, self._hasher, self._write = delta, hasher, write

    def known(self, bits: Bits) -> Wires:
        # The evaluator's label is zero whatever the bit, so nothing is sent.
        return self._delta.times(bits)

    def not_(self, wires: Wires) -> Wires:
        return wires ^ self._delta.like(wires)

    def and_(self, left: Wires, right: Wires) -> Wires:
        labels, masks = _inputs(left, right)
        pairs = self._delta.pair(labels)
        out, table = self._hasher.hash_pairs(pairs)
        table ^= out
        table[0] ^= (pairs[1, 0] ^ labels[0]) & masks[1]
        masks &= table
        out ^= masks
        table[1] ^= labels[0]
        self._write(table.tobytes())
        return (out[0] ^ out[1]).reshape(right.shape)


class Evaluator:
    """Holds one label of each wire, and cannot tell which."""

    def __init__(self, hasher: Hasher, read: Callable[[int], Buffer]) -> None:
        self._hasher, self._read = hasher, read

    def known(self, bits: Bits) -> Wires:
        return np.zeros((*bits.shape, 2), np.uint64)

    def not_(self, wires: Wires) -> Wires:
        return wires

    def and_(self, left: Wires, right: Wires) -> Wires:
        labels, masks = _inputs(left, right)
        out = self._hasher.hash(labels)
        out[1] ^= labels[0] & masks[1]
        masks &= np.frombuffer(self._read(labels.nbytes), np.uint64).reshape(2, -1)
        out ^= masks
        return (out[0] ^ out[1]).reshape(right.shape)
