"""The OT sender's secret offset, which is also the garbler's."""

import os

import numpy as np

from veilml_core.ot.transpose import KEY_BIT_OF_COLUMN
from veilml_core.ring import Bits
from veilml_core.symmetric import BLOCK, Blocks, as_blocks

_MOST_KEPT_WORDS = 1 << 17


class Delta:
    """Its lowest bit is set, so that a wire's two labels differ in that bit."""

    def __init__(self, secret: bytes) -> None:
        self._secret = bytes([secret[0] | 1]) + secret[1:]
        self._multiples = as_blocks(bytes(BLOCK) + self._secret, 2)
        self._copies: Blocks = self._multiples[1]

    @classmethod
    def generate(cls) -> "Delta":
        return cls(os.urandom(BLOCK))

    def export_secret(self) -> bytes:
        return self._secret

    def columns(self) -> Bits:
        """Its bits in the order of the extension's columns: the choices of the base OTs."""
        return np.unpackbits(np.frombuffer(self._secret, np.uint8), bitorder="little")[KEY_BIT_OF_COLUMN]

    def times(self, bits: Bits) -> Blocks:
        return self._multiples.take(bits, axis=0)

    def like(self, blocks: Blocks) -> Blocks:
        """Copies in the shape of `blocks`. NumPy broadcasts slowly over so short a last axis."""
        copies = self._copies  # read once, since lanes share a delta
        if len(copies) < blocks.size:
            copies = self._multiples[1:].repeat(blocks.size // 2, axis=0).reshape(-1)
            copies.flags.writeable = False
            if blocks.size <= _MOST_KEPT_WORDS:
                self._copies = copies
        return copies[: blocks.size].reshape(blocks.shape)

    def pair(self, blocks: Blocks) -> Blocks:
        """[2, ...]: the blocks, and the blocks xor delta."""
        pairs = np.empty((2, *blocks.shape), np.uint64)
        pairs[0] = blocks
        np.bitwise_xor(pairs[0], self.like(blocks), out=pairs[1])
        return pairs
