"""Extended OTs wait in a pool with random choices. One sent bit, a flip, turns each into a real choice."""

from math import prod

import numpy as np

from veilml_core.errors import malformed
from veilml_core.ot.delta import Delta
from veilml_core.ring import Bits, Buffer
from veilml_core.symmetric import Blocks


def packed_size(bits: int) -> int:
    return (bits + 7) // 8


def pack_bits(bits: Bits) -> bytes:
    return np.packbits(bits, bitorder="little").tobytes()


def unpack_bits(data: Buffer, shape: tuple[int, ...]) -> Bits:
    if len(data) != packed_size(prod(shape)):
        raise malformed("A field of bits has the wrong length.")
    return np.unpackbits(np.frombuffer(data, np.uint8), count=prod(shape), bitorder="little").reshape(shape)


class ChooserPool:
    def __init__(self, keys: Blocks, choices: Bits) -> None:
        self.keys, self._choices = keys, choices

    def choose(self, bits: Bits) -> tuple[Blocks, bytes]:
        """The keys that the bits choose, and the flips to send."""
        count = bits.size
        keys, flips = self.keys[:count], self._choices[:count] ^ bits.ravel()
        self.keys, self._choices = self.keys[count:], self._choices[count:]
        return keys.reshape(*bits.shape, 2), pack_bits(flips)


class HolderPool:
    def __init__(self, keys: Blocks, delta: Delta) -> None:
        self.keys, self.delta = keys, delta

    def offer(self, shape: tuple[int, ...], flips: Buffer) -> Blocks:
        """The keys of choice 0. Those of choice 1 differ by delta."""
        zeros = self.delta.times(unpack_bits(flips, shape))
        zeros ^= self.keys[: prod(shape)].reshape(zeros.shape)
        self.keys = self.keys[prod(shape) :]
        return zeros
