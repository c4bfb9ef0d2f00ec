"""Steps that shares cannot take alone: finding a sign, and multiplying by a shared bit."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring
from veilml_core.symmetric import random_bits

_DIGIT = 5  # with the carry's share, a digit picks one bit of a 64-bit word
_LEVEL_MASKS = np.array([sum(1 << v for v in range(64) if v >> level & 1) for level in range(6)], np.uint64)


def _digits(width: int) -> list[tuple[int, int]]:
    """(start, bits) of the digits under the sign bit. No carry enters the first, so it can be longer."""
    first = (width - 3) % _DIGIT + 2
    return [(0, first), *((start, _DIGIT) for start in range(first, width - 1, _DIGIT))]


def sign_cost(width: int) -> tuple[int, int]:
    """OTs, and round trips, for one sign."""
    return width - 2 + len(_digits(width)), len(_digits(width))


@cache
def _carry_words(bits: int, chained: bool) -> NDArray[np.uint64]:
    """Bit v of word h: whether the chooser's index v and the holder's h carry. Carry shares ride on top."""
    index = np.arange(1 << bits + chained)
    digit, carry_share = index % (1 << bits), index >> bits
    carries = digit[:, None] + digit + (carry_share[:, None] ^ carry_share) >> bits
    return np.bitwise_or.reduce(carries.astype(np.uint64) << index.astype(np.uint64), axis=1)


def _offer_bits(party: Party, words: NDArray[np.uint64], depth: int) -> Bits:
    """Share the bit of each word that the other side picks. One hash pads all 64 entries of a level."""
    zeros, ones = party.own_hash.hash_pairs(party.offer_pairs((depth, len(words))))[..., 0]
    pads = ones ^ zeros
    pads &= _LEVEL_MASKS[:depth, None]
    pads ^= zeros
    share = random_bits(len(words))
    # The chooser can decrypt every bit whose position ends in its index, so unused bits hold no share.
    entries_in_use = np.uint64((1 << (1 << depth)) - 1)
    party.send((np.bitwise_xor.reduce(pads) ^ words ^ share * entries_in_use).tobytes())
    return share


def _pick_bits(party: Party, indexes: lookup.Indexes, depth: int) -> Bits:
    keys = party.choose(lookup.index_bits(indexes, depth))
    party.flush()  # so that both sides hash at once
    pads = np.bitwise_xor.reduce(party.their_hash.hash(keys))[:, 0]
    words = np.frombuffer(party.receive(8 * len(indexes)), np.uint64) ^ pads
    return (words >> indexes).astype(np.uint8) & 1


def is_negative(party: Party, ring: Ring, values: Elements) -> Bits:
    """XOR shares of each shared value's top bit, by a chain of 1-out-of-64 lookups along the carry."""
    flat, carry = values.reshape(-1), np.zeros(values.size, np.uint8)
    for start, bits in _digits(ring.width):
        indexes, depth = ring.digit(flat, start, bits) | carry << bits, bits + bool(start)
        if party.holds:
            carry = _offer_bits(party, _carry_words(bits, bool(start)).take(indexes), depth)
        else:
            carry = _pick_bits(party, indexes, depth)
    return (carry ^ ring.digit(flat, ring.width - 1, 1)).reshape(values.shape)


def times_bit(party: Party, flags: Bits, *vectors: tuple[Ring, Elements]) -> list[Elements]:
    """Shares of flag * vector, by one OT each way. Vectors are [length, *flags.shape], or broadcast to it."""
    keys = party.choose(flags[None])
    pairs = party.offer_pairs((1, *flags.shape))
    products = []
    for ring, values in vectors:
        # This side's part is (flag xor their flag) * values; their flag chooses between the two cases.
        if_clear = ring.keep(values, flags)
        change = ring.subtract(ring.subtract(values, if_clear), if_clear)
        share, message = lookup.offer(party.own_hash, pairs, ring, change[None])
        party.send(message)
        products.append(ring.add(if_clear, share))
    for position, (ring, values) in enumerate(vectors):
        theirs = lookup.pick(party.their_hash, keys, flags, ring, (2, len(values)), party.receive)
        products[position] = ring.add(products[position], theirs)
    return products


def to_additive(party: Party, bits: Bits) -> Elements:
    """Additive shares modulo 2^64 of numbers whose bits [bit, ...] are XOR-shared."""
    weights = (np.uint64(1) << np.arange(len(bits), dtype=np.uint64)).reshape(1, -1, *[1] * (bits.ndim - 1))
    return times_bit(party, bits, (Ring(64), party.public(weights)))[0][0].sum(axis=0)
