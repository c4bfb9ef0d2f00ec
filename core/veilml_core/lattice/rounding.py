"""From noisy shares of D v modulo q to exact shares of v modulo 2^w, with one OT for each value.

Each side keeps its top w bits. What is missing is the carry out of the two lower parts. With D / 4 added,
the noise lies between 0 and D / 2, so the lower parts carry exactly when either has its top bit set.
"""

import numpy as np

from veilml_core.cost import Cost
from veilml_core.lattice.limbs import Limbs, read_bits
from veilml_core.lattice.parameters import Parameters
from veilml_core.ot import lookup
from veilml_core.ot.interface import OtCost
from veilml_core.party import Party
from veilml_core.ring import Elements, ring


def rounding_cost(parameters: Parameters, values: int, ots: OtCost) -> Cost:
    return Cost(0.3e-3, round_trips=1) + (ots.each + Cost(60e-9, ring(parameters.width).size)) * values


def round_shares(party: Party, parameters: Parameters, share: Limbs) -> Elements:
    """Exact additive shares, if the noise is under D / 4. Neither side learns a value or its noise."""
    integers = ring(parameters.width)
    one = integers.from_ints([1])
    values = read_bits(share, parameters.scale_bits, integers)
    quarters = (read_bits(share, parameters.scale_bits - 2, ring(2)) & 3).astype(np.uint8)
    if not party.holds:
        top_bits = quarters >> 1
        keys = party.choose(top_bits[None])
        return integers.add(
            values, lookup.pick(party.their_hash, keys, top_bits, integers, (2, 1), party.receive)[0]
        )

    quarters += 1
    overflows, top_bits = quarters >> 2, quarters >> 1 & 1
    # a or b = a + (1 - a) b, where the chooser's b selects the second term.
    table = integers.keep(one, 1 - top_bits)[None, None]
    carries, message = lookup.offer(party.own_hash, party.offer_pairs((1, *values.shape)), integers, table)
    party.send(message)
    return integers.add(integers.add(values, carries[0]), integers.keep(one, overflows + top_bits))
