"""Arrays of integers too wide for a machine word. The first axis runs from the lowest part to the highest.

`Limbs` are the stored and sent form: 16 bits each, with any bits above the modulus left as they fall.
`Digits` are the working form: signed, 16 or 32 bits apart, and free to overflow until `carry`.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.ring import Buffer, Elements, Ring

Limbs = NDArray[np.uint16]
Digits = NDArray[np.int64]
LIMB_BITS = 16
MOST_TERMS = 1 << 18  # 8 sums of so many products of two limbs stay exact in a float64
_TILE_VALUES = 1 << 16  # to stay in cache
_TILE_PRODUCTS = 1 << 18  # past so many, OpenBLAS wakes its threads, which then spin on the other cores


def limb_count(bits: int) -> int:
    return -(-bits // LIMB_BITS)


def limbs_of(values: Elements) -> Limbs:
    """A view of unsigned words, or of a ring's elements."""
    return np.moveaxis(values[..., None].view(np.uint16), -1, 0)


def read_bits(limbs: Limbs, start: int, ring: Ring) -> Elements:
    """The ring's width of bits, from bit `start` on."""
    values = np.zeros(limbs.shape[1:], ring.dtype)
    first, shift = divmod(start, LIMB_BITS)
    for position, target in enumerate(limbs_of(values)[: limb_count(ring.width)], first):
        target[:] = limbs[position] >> shift
        if shift and position + 1 < len(limbs):
            target |= limbs[position + 1] << (LIMB_BITS - shift)
    return values


def pack(limbs: Limbs, bits: int) -> bytes:
    """Limb after limb, little-endian. A last limb of 8 bits takes one byte."""
    whole = bits // LIMB_BITS
    return b"".join([np.ascontiguousarray(limbs[:whole]), limbs[whole:].astype(np.uint8)])  # type: ignore[list-item]


def unpack(data: Buffer, bits: int, shape: tuple[int, ...]) -> Limbs:
    whole = bits // LIMB_BITS
    limbs = np.frombuffer(data, np.uint16, whole * prod(shape)).reshape(whole, *shape)
    if not bits % LIMB_BITS:
        return limbs
    return np.concatenate([limbs, np.frombuffer(data, np.uint8, offset=limbs.nbytes).reshape(1, *shape)])


def balanced_digits(limbs: Limbs, bits: int, digit_bits: int = LIMB_BITS, count: int = 0) -> Digits:
    """The numbers modulo 2^bits, in digits centred on zero. The last of `count` takes all that is left."""
    count = count or -(-bits // digit_bits)
    digits = np.zeros((count, *limbs.shape[1:]), np.int64)
    add_shifted(digits, digit_bits, limbs[: limb_count(bits)])
    for position, digit in enumerate(digits):
        own_bits = digit_bits if position + 1 < count else bits - position * digit_bits
        excess = (digit + (1 << own_bits - 1)) >> own_bits
        digit -= excess << own_bits
        if position + 1 < count:
            digits[position + 1] += excess
    return digits


def add_shifted(digits: Digits, digit_bits: int, limbs: Limbs, shift: int = 0) -> None:
    """Add limbs * 2^shift to the digits."""
    for position, limb in enumerate(limbs):
        offset = shift + LIMB_BITS * position
        place = min(offset // digit_bits, len(digits) - 1)
        digits[place] += limb * np.int64(1 << offset - place * digit_bits)


def carry(digits: Digits, bits: int, digit_bits: int = LIMB_BITS) -> Limbs:
    """The limbs of the numbers modulo 2^bits. The digits are used up."""
    limbs = np.empty((limb_count(bits), *digits.shape[1:]), np.uint16)
    running = digits[0]
    for position in range(len(limbs)):
        if position:
            running >>= LIMB_BITS
            place, offset = divmod(position * LIMB_BITS, digit_bits)
            if not offset and place < len(digits):
                running += digits[place]
        limbs[position] = running
    return limbs


def weights_of(values: Elements, width: int) -> NDArray[np.float64]:
    """Values [output, term] modulo 2^width, read as signed, in the form that `weighted_sums` takes."""
    parts, unused_bits = limbs_of(values)[: limb_count(width)], -width % LIMB_BITS
    weights = parts.astype(np.float64, order="C")
    weights[-1] = (parts[-1] << unused_bits).view(np.int16) >> unused_bits
    return weights


def weighted_sums(weights: NDArray[np.float64], limbs: NDArray[Any], bits: int) -> Digits:
    """The matrix product [output, term] x [term, column] modulo 2^bits, as 16-bit digits.

    Products of limbs are exact in floating point, which lets BLAS do the work.
    """
    _, outputs, terms = weights.shape
    assert terms <= MOST_TERMS
    count, columns = limb_count(bits), limbs.shape[-1]
    sums = np.empty((count, outputs, columns), np.int64)
    step = max(8, min(_TILE_VALUES // max(terms, count * outputs), _TILE_PRODUCTS // (outputs * terms)))
    for start in range(0, columns, step):
        tile = limbs[:count, :, start : start + step]
        total = np.zeros((count, outputs, tile.shape[-1]))
        for position, limb in enumerate(tile):
            used = weights[: count - position]
            total[position : position + len(used)] += used @ limb.astype(np.float64)
        sums[..., start : start + step] = total
    return sums
