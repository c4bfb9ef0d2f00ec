"""Garbled circuits with several inputs and outputs, and the parts that clustering's circuits share."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from veilml_core.garbling.arithmetic import cheaper_add, less, widen
from veilml_core.garbling.gates import Gates, Wires, share_of
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring

Pair = tuple[Wires, Wires]  # the two sides' shares of one input


def compute(party: Party, circuit: Callable[..., Sequence[Wires]], *inputs: Bits) -> list[Bits]:
    """XOR shares of each output of circuit(gates, *pairs). Neither side learns anything."""
    gates, *sides = party.input_wires(np.concatenate(inputs, axis=None))
    ends = accumulate(bits.size for bits in inputs)
    pairs = [
        tuple(side[end - bits.size : end].reshape(*bits.shape, -1) for side in sides)
        for bits, end in zip(inputs, ends, strict=True)
    ]
    return [share_of(output) for output in circuit(gates, *pairs)]


def added(gates: Gates, shares: Pair) -> Wires:
    """The bits of a number, from the bits of its additive shares."""
    return cheaper_add(gates, *shares)[:-1]


def xored(shares: Pair) -> Wires:
    return shares[0] ^ shares[1]


def below(gates: Gates, number: Wires, bound: int) -> Wires:
    """Whether each number is under a public bound."""
    number = widen(number, max(len(number), bound.bit_length()))
    bits = np.array([bound >> place & 1 for place in range(len(number))], np.uint8)
    return less(gates, number, gates.known(np.broadcast_to(bits, number.shape[-2::-1]).T))


def to_bits(party: Party, values: Elements, source: Ring) -> Bits:
    """XOR shares [bit, ...] of the bits of additively shared values."""
    return compute(party, lambda gates, shares: [added(gates, shares)], source.to_bits(values))[0]
