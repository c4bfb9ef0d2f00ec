"""Multiplying shares by a shared bit."""

from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring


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
    party.flush()
    for position, (ring, values) in enumerate(vectors):
        theirs = lookup.pick(party.their_hash, keys, flags, ring, (2, len(values)), party.receive)
        products[position] = ring.add(products[position], theirs)
    return products
