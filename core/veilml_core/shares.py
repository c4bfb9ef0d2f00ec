"""Steps that shares cannot take alone: finding a sign, and multiplying by a shared bit."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilml_core import bit_lookup
from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring

_DIGIT_BITS = bit_lookup.MOST_LEVELS - 1  # a share of the incoming carry takes the last level
_MOST_OTS_AHEAD = 1 << 19


def sign_digits(width: int) -> list[tuple[int, int]]:
    """(start, bits) of the digits under the sign bit. No carry enters the first, so it can be longer."""
    first_bits = (width - 3) % _DIGIT_BITS + 2
    return [(0, first_bits), *((start, _DIGIT_BITS) for start in range(first_bits, width - 1, _DIGIT_BITS))]


def sign_ots(width: int) -> int:
    """One for each bit under the sign, and one for each carry between digits."""
    return width - 1 + len(sign_digits(width)) - 1


@cache
def _carry_words(bits: int, depth: int) -> NDArray[np.uint64]:
    """Whether two digits carry. An index holds a digit, and above it any share of the incoming carry."""
    indexes = np.arange(1 << depth)
    digits, carry_shares = indexes % (1 << bits), indexes >> bits
    incoming = carry_shares[:, None] ^ carry_shares
    return bit_lookup.tabulate((digits[:, None] + digits + incoming) >> bits)


def is_negative(party: Party, ring: Ring, values: Elements) -> Bits:
    """XOR shares of the top bit of each additively shared value. Neither side learns anything.

    The top bit is the XOR of the two shares' top bits and the carry into them. That carry is followed
    from digit to digit, with one lookup and one round trip for each.
    """
    flat, carries = values.reshape(-1), np.zeros(values.size, np.uint8)
    digits = sign_digits(ring.width)
    if not party.has_silent_ots:  # one large extension is the quickest
        party.prepare(min(sign_ots(ring.width) * values.size, _MOST_OTS_AHEAD))
    for start, bits in digits:
        indexes = ring.digit(flat, start, bits) | carries << bits
        depth = bits + 1 if start else bits
        works_ahead = party.has_silent_ots and (start, bits) != digits[-1]
        ots_ahead = bit_lookup.MOST_LEVELS * values.size if works_ahead else 0
        if party.holds:
            carries = bit_lookup.offer(party, _carry_words(bits, depth), indexes, ots_ahead)
        else:
            carries = bit_lookup.pick(party, indexes, depth, ots_ahead)
    return (carries ^ ring.digit(flat, ring.width - 1, 1)).reshape(values.shape)


def times_bit(party: Party, flags: Bits, *vectors: tuple[Ring, Elements]) -> list[Elements]:
    """Shares of flag * vector, from XOR shares of the flags and shares of the vectors, by one OT each way.

    Vectors are [length, *flags.shape], or broadcast to it. Neither side learns anything.
    """
    party.prepare_both_ways(flags.size)
    keys = party.choose(flags[None])
    pairs = party.offer_pairs((1, *flags.shape))
    products = []
    for ring, values in vectors:
        # This side's part is (flag xor their flag) * values; their flag chooses between the two cases.
        if_clear = ring.keep(values, flags)
        if_set = ring.subtract(values, if_clear)
        share, message = lookup.offer(party.own_hash, pairs, ring, ring.subtract(if_set, if_clear)[None])
        party.send(message)
        products.append(ring.add(if_clear, share))
    for position, (ring, values) in enumerate(vectors):
        theirs = lookup.pick(party.their_hash, keys, flags, ring, (2, len(values)), party.receive)
        products[position] = ring.add(products[position], theirs)
    return products
