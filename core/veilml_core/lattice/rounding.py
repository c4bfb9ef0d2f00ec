"""From noisy shares of D v modulo q to exact shares of v modulo 2^w, with one OT for each value.

Each side keeps its top w bits. What is missing is the carry out of the two lower parts. With D / 4 added,
the noise lies between 0 and D / 2, so the lower parts carry exactly when either has its top bit set.
"""

import numpy as np

from veilml_core.conversions import either
from veilml_core.cost import Cost
from veilml_core.lattice.limbs import Limbs, read_bits
from veilml_core.lattice.parameters import Parameters
from veilml_core.ot.interface import OtCost
from veilml_core.party import Party
from veilml_core.ring import Elements, ring


def rounding_cost(parameters: Parameters, values: int, ots: OtCost) -> Cost:
    return Cost(0.3e-3, round_trips=1) + (ots.each + Cost(60e-9, ring(parameters.width).size)) * values


def round_shares(party: Party, parameters: Parameters, share: Limbs) -> Elements:
    """Exact additive shares, if the noise is under D / 4. Neither side learns a value or its noise."""
    integers = ring(parameters.width)
    values = read_bits(share, parameters.scale_bits, integers)
    quarters = (read_bits(share, parameters.scale_bits - 2, ring(2)) & 3).astype(np.uint8)
    if party.holds:
        quarters += 1
        values = integers.add(values, integers.keep(integers.from_ints([1]), quarters >> 2))
    return integers.add(values, either(party, integers, quarters >> 1 & 1))
