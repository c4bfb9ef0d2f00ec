"""Centroids in the form that the shards multiply by."""

from dataclasses import dataclass

import numpy as np

from veilml_core.conversions import from_bits
from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import Bits, ring
from veilml_core.shares import times_bit

WORDS = ring(64)


@dataclass(frozen=True, repr=False)
class Points:
    """Additive shares modulo 2^64."""

    coordinates: Words  # [point, column]
    norms: Words  # squared


def to_points(party: Party, bits: Bits) -> Points:
    """From XOR shares [bit, point, column]. Neither side learns anything."""
    coordinates = from_bits(party, bits, WORDS)
    # c^2 is the sum over the bits of c of bit * (c << place).
    shifted = coordinates << np.arange(len(bits), dtype=np.uint64)[:, None, None]
    (terms,) = times_bit(party, bits, (WORDS, shifted[None]))
    return Points(coordinates, terms[0].sum(axis=(0, 2)))
