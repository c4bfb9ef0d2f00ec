"""Extended OTs wait in a pool with random choices. One sent bit, a flip, turns each into a real choice."""

from collections import deque
from math import prod
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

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


class _Queue:
    """Arrays joined end to end, but copied only where a take straddles two."""

    def __init__(self, first: NDArray[Any]) -> None:
        self.parts = deque([first])

    def take(self, count: int) -> NDArray[Any]:
        taken = []
        while count > len(self.parts[0]):
            taken.append(self.parts.popleft())
            count -= len(taken[-1])
        last, self.parts[0] = self.parts[0][:count], self.parts[0][count:]
        return np.concatenate([*taken, last]) if any(map(len, taken)) else last


class Pool:
    def __init__(self, *arrays: NDArray[Any]) -> None:
        self.size, self._queues = len(arrays[0]), [_Queue(array) for array in arrays]

    def add(self, other: Self) -> None:
        self.size += other.size
        for queue, more in zip(self._queues, other._queues, strict=True):
            queue.parts += more.parts

    def take(self, count: int) -> list[NDArray[Any]]:
        self.size -= count
        return [queue.take(count) for queue in self._queues]


AnyPool = TypeVar("AnyPool", bound=Pool)


def joined(pools: list[AnyPool]) -> AnyPool:
    for pool in pools[1:]:
        pools[0].add(pool)
    return pools[0]


class ChooserPool(Pool):
    """Made from keys, and their random choices."""

    def choose(self, bits: Bits) -> tuple[Blocks, bytes]:
        """The keys that the bits choose, and the flips to send."""
        keys, choices = self.take(bits.size)
        return keys.reshape(*bits.shape, 2), pack_bits(choices ^ bits.ravel())


class HolderPool(Pool):
    def __init__(self, keys: Blocks, delta: Delta) -> None:
        super().__init__(keys)
        self.delta = delta

    def offer(self, shape: tuple[int, ...], flips: Buffer) -> Blocks:
        """The keys of choice 0. Those of choice 1 differ by delta."""
        zeros = self.delta.times(unpack_bits(flips, shape))
        zeros ^= self.take(prod(shape))[0].reshape(zeros.shape)
        return zeros
