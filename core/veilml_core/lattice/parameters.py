"""The sizes of a lattice product, and the bounds that keep it secure and exact."""

import math
from dataclasses import dataclass

from veilml_core.errors import InputError, Reason

# For each degree: the homomorphic encryption standard's modulus for 128 bits of security, less a margin.
MOST_MODULUS_BITS = {4096: 104, 8192: 200, 16384: 376}
NOISE_DEVIATION = 4.0
# Noise passes this many deviations with a chance under 2^-50, so under 2^-40 for a row of 1,024 scores.
NOISE_TAIL = 8.4


@dataclass(frozen=True)
class Parameters:
    degree: int  # N
    modulus_bits: int  # Q, a whole number of bytes
    width: int  # w

    def __post_init__(self) -> None:
        if not self.width + 2 <= self.modulus_bits <= MOST_MODULUS_BITS.get(self.degree, 0):
            raise InputError("These lattice parameters would not be secure.", reason=Reason.WEAK_KEY)
        if self.modulus_bits % 8:
            raise InputError("A lattice modulus must be a whole number of bytes.")

    @classmethod
    def with_room(cls, width: int, spare_bits: float) -> "Parameters":
        """The smallest secure parameters that leave at least that many bits under each value."""
        modulus_bits = 8 * math.ceil((width + spare_bits) / 8)
        secure = (degree for degree, most in MOST_MODULUS_BITS.items() if modulus_bits <= most)
        return cls(next(secure, 0), modulus_bits, width)

    @classmethod
    def for_multipliers(cls, width: int, length: float) -> "Parameters":
        """Parameters for exact rounding, where all the m_j, u and s together have that Euclidean length."""
        worst_noise = NOISE_TAIL * NOISE_DEVIATION * length
        return cls.with_room(width, 2 + math.log2(worst_noise))  # rounding needs the noise under D / 4

    @property
    def scale_bits(self) -> int:
        """log2 D."""
        return self.modulus_bits - self.width

    @property
    def size(self) -> int:
        """Bytes of one coefficient on the wire."""
        return self.modulus_bits // 8
