"""Changes in the form of a sharing, at one OT for each bit that must cross from one form to the other.

Neither side learns anything: the chooser sends only OT flips, and the holder only values under an OT's pads.
"""

import numpy as np

from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring


def _times_choosers_bit(party: Party, target: Ring, bits: Bits, values: Elements) -> Elements:
    """Additive shares of the chooser's `bits` times the holder's `values`. The other two are ignored."""
    if party.holds:
        pairs = party.offer_pairs((1, *bits.shape))
        share, message = lookup.offer(party.own_hash, pairs, target, values[None, None])
        party.send(message)
        party.flush()  # so that the chooser does not wait for this side's next step
        return share[0]
    keys = party.choose(bits[None])
    return lookup.pick(party.their_hash, keys, bits, target, (2, 1), party.receive)[0]


def either(party: Party, target: Ring, bits: Bits, weight: int = 1) -> Elements:
    """Additive shares of weight * (a or b), for the holder's bits a and the chooser's b."""
    weights = target.from_ints([weight])
    # a or b = a + b(1 - a)
    product = _times_choosers_bit(party, target, bits, target.keep(weights, bits ^ 1))
    return target.add(product, target.keep(weights, bits)) if party.holds else product


def from_bits(party: Party, bits: Bits, target: Ring) -> Elements:
    """Additive shares of the numbers whose bits [bit, ...] are XOR-shared, the lowest first."""
    weights = target.from_ints([1 << place for place in range(len(bits))]).reshape(-1, *[1] * (bits.ndim - 1))
    # a xor b = a + b(1 - 2a)
    own = target.keep(weights, bits)
    terms = _times_choosers_bit(party, target, bits, target.subtract(target.keep(weights, bits ^ 1), own))
    return target.sum(target.add(terms, own) if party.holds else terms, 0)


def widen(party: Party, values: Elements, source: Ring, target: Ring) -> Elements:
    """Shares in a wider ring of values whose top bit is clear in `source`.

    The two shares of such a value overflow exactly if the top bit of either is set.
    """
    if source.width > 64:
        shares = target.from_ints(source.to_ints(values))
    else:
        shares = np.zeros(values.shape, target.dtype)
        low_words = shares["low"] if target.width > 64 else shares
        low_words[...] = values & (1 << source.width) - 1
    top_bits = source.digit(values, source.width - 1, 1)
    return target.subtract(shares, either(party, target, top_bits, 1 << source.width))
