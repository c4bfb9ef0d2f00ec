"""Arrays of integers modulo 2^width, in which additive shares live.

Bits above the width are left as they fall, and are masked only where a value is read.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Elements = NDArray[Any]
Bits = NDArray[Any]  # of uint8, one bit in each
Buffer = bytes | memoryview

_WIDE = np.dtype([("low", "<u8"), ("high", "<u8")])


class Ring:
    """Widths up to 64, as machine words."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.size = (width + 7) // 8  # bytes on the wire
        self.dtype: np.dtype[Any] = _WIDE if width > 64 else np.dtype("<u4" if width <= 32 else "<u8")
        # (offset, bytes) of each plane. Strided copies of whole words are far quicker than of odd sizes.
        self._planes: list[tuple[int, int]] = []
        offset = 0
        while offset < self.size:
            size = min(8, 1 << (self.size - offset).bit_length() - 1)
            self._planes.append((offset, size))
            offset += size

    def add(self, left: Elements, right: Elements) -> Elements:
        return left + right

    def subtract(self, left: Elements, right: Elements) -> Elements:
        return left - right

    def negate(self, values: Elements) -> Elements:
        return self.subtract(np.zeros(1, self.dtype), values)

    def keep(self, values: Elements, flags: NDArray[Any]) -> Elements:
        """The values where the flag is 1, and zero elsewhere."""
        return values * flags.astype(self.dtype)

    def sum(self, values: Elements, axis: int) -> Elements:
        return np.add.reduce(values, axis, self.dtype)

    def shift_left(self, values: Elements, bits: NDArray[Any]) -> Elements:
        """For shifts under 32."""
        return values << bits.astype(self.dtype)

    def digit(self, values: Elements, start: int, bits: int) -> NDArray[Any]:
        """Up to eight bits of each value, from bit `start` on."""
        return (values >> start).astype(np.uint8) & (1 << bits) - 1

    def to_bits(self, values: Elements) -> Bits:
        """[width, *values.shape], the lowest bit first."""
        octets = np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(octets, axis=1, count=self.width, bitorder="little")
        return bits.T.reshape(self.width, *values.shape)

    def from_bits(self, bits: Bits) -> Elements:
        padded = np.zeros((*bits.shape[1:], 8 * self.dtype.itemsize), np.uint8)
        padded[..., : len(bits)] = np.moveaxis(bits, 0, -1)
        return np.packbits(padded, bitorder="little").view(self.dtype).reshape(bits.shape[1:])

    def from_ints(self, values: NDArray[Any] | Sequence[int]) -> Elements:
        return (np.asarray(values, object) & (1 << self.width) - 1).astype(self.dtype)

    def to_ints(self, values: Elements) -> NDArray[np.object_]:
        return values.astype(object) & (1 << self.width) - 1

    def pack(self, values: Elements) -> bytes:
        """The low `size` bytes of the values, in planes: the widest word of each, then the next."""
        if self.size == self.dtype.itemsize:
            return values.tobytes()
        flat = np.ascontiguousarray(values).reshape(-1)
        return b"".join([self._plane(flat, offset, size).tobytes() for offset, size in self._planes])

    def unpack(self, data: Buffer, shape: tuple[int, ...]) -> Elements:
        if self.size == self.dtype.itemsize:
            return np.frombuffer(data, self.dtype).reshape(shape)
        count = len(data) // self.size
        flat = np.zeros(count, self.dtype)
        for offset, size in self._planes:
            self._plane(flat, offset, size)[:] = np.frombuffer(data, f"<u{size}", count, offset * count)
        return flat.reshape(shape)

    def _plane(self, flat: Elements, offset: int, size: int) -> Elements:
        return flat.view(f"<u{size}")[offset // size :: self.dtype.itemsize // size]


def _wide(low: Elements, high: Elements) -> Elements:
    values = np.empty(low.shape, _WIDE)
    values["low"], values["high"] = low, high
    return values


class WideRing(Ring):
    """Widths up to 128, as pairs of words."""

    def add(self, left: Elements, right: Elements) -> Elements:
        low = left["low"] + right["low"]
        return _wide(low, left["high"] + right["high"] + (low < left["low"]))

    def subtract(self, left: Elements, right: Elements) -> Elements:
        return _wide(left["low"] - right["low"], left["high"] - right["high"] - (left["low"] < right["low"]))

    def keep(self, values: Elements, flags: NDArray[Any]) -> Elements:
        return _wide(values["low"] * flags, values["high"] * flags)

    def sum(self, values: Elements, axis: int) -> Elements:
        bottom, middle = (values["low"] & 0xFFFFFFFF).sum(axis), (values["low"] >> 32).sum(axis)
        carry = (middle + (bottom >> 32)) >> 32
        return _wide(bottom + (middle << 32), values["high"].sum(axis) + carry)

    def shift_left(self, values: Elements, bits: NDArray[Any]) -> Elements:
        bits = bits.astype(np.uint64)
        return _wide(values["low"] << bits, values["high"] << bits | values["low"] >> 32 >> (32 - bits))

    def digit(self, values: Elements, start: int, bits: int) -> NDArray[Any]:
        if start >= 64:
            return super().digit(values["high"], start - 64, bits)
        return super().digit(values["low"] >> start | values["high"] << 1 << (63 - start), 0, bits)

    def from_ints(self, values: NDArray[Any] | Sequence[int]) -> Elements:
        values, word = np.asarray(values, object), ring(64)
        return _wide(word.from_ints(values), word.from_ints(values >> 64))

    def to_ints(self, values: Elements) -> NDArray[np.object_]:
        return super().to_ints(values["low"].astype(object) | values["high"].astype(object) << 64)


class XorRing(Ring):
    """Bytes under XOR, so that XOR shares can ride wherever additive ones do."""

    def __init__(self) -> None:
        super().__init__(8)
        self.dtype = np.dtype(np.uint8)

    def add(self, left: Elements, right: Elements) -> Elements:
        return left ^ right

    def subtract(self, left: Elements, right: Elements) -> Elements:
        return left ^ right

    def sum(self, values: Elements, axis: int) -> Elements:
        return np.bitwise_xor.reduce(values, axis)


XOR = XorRing()


@cache
def ring(width: int) -> Ring:
    return WideRing(width) if width > 64 else Ring(width)
