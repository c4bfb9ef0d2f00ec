"""The two sides' steps. Arrays broadcast, so a caller arranges its a's and s's as its problem needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from veilml_core.lattice import fft, limbs, sampling
from veilml_core.lattice.fft import Frequencies, Spectrum
from veilml_core.lattice.limbs import Digits, Limbs
from veilml_core.lattice.parameters import NOISE_DEVIATION, Parameters
from veilml_core.ring import Elements
from veilml_core.symmetric import Stream


def ternary_length(parameters: Parameters) -> float:
    """A bound on the Euclidean length of a ternary secret."""
    return math.sqrt(parameters.degree)


def noise_length(parameters: Parameters) -> float:
    """The Euclidean length of a polynomial of noise, which hardly varies."""
    return NOISE_DEVIATION * math.sqrt(parameters.degree)


@dataclass(frozen=True, repr=False)
class Secret:
    """The encrypting side's polynomials s."""

    parameters: Parameters
    frequencies: Frequencies  # [..., N / 2]
    length: float

    @classmethod
    def ternary(cls, parameters: Parameters, stream: Stream, *shape: int) -> "Secret":
        coefficients = sampling.ternary(stream, (*shape, parameters.degree))
        return cls(parameters, fft.forward(coefficients), ternary_length(parameters))

    @classmethod
    def as_wide_as_noise(cls, parameters: Parameters, stream: Stream, *shape: int) -> "Secret":
        """For a secret of which a cheater may learn some bits."""
        coefficients = sampling.noise(stream, (*shape, parameters.degree))
        return cls(parameters, fft.forward(coefficients), noise_length(parameters))

    def encrypt(self, public: Spectrum, values: Elements | None = None) -> Limbs:
        """b = a s + e + D v, for unsigned values [..., count] in the first `count` coefficients.

        With no values it gives all of b_0. Under Ring-LWE the receiver learns nothing, unless this pair of an
        a and an s has encrypted before. `public` must have been cut for this secret's `length`.
        """
        return self.encrypt_under(Stream.random(), public, values)

    def encrypt_under(self, noise: Stream, public: Spectrum, values: Elements | None) -> Limbs:
        masks = public.times(self.frequencies)
        digits = masks.digits(None if values is None else values.shape[-1])
        digits[0] += sampling.noise(noise, digits.shape[1:])
        if values is not None:
            pieces = limbs.limbs_of(values)[: limbs.limb_count(self.parameters.width)]
            limbs.add_shifted(digits, masks.digit_bits, pieces, self.parameters.scale_bits)
        return masks.carry(digits)

    def share(self, digests: Limbs, count: int | None = None) -> Limbs:
        """The encrypting side's share -s d, in all coefficients or in the first `count`."""
        product = Spectrum.of(digests, self.parameters.modulus_bits, self.length).times(-self.frequencies)
        return product.carry(product.digits(count))


class Blinding:
    """The digesting side's u and e', uniform on `bits` bits. One object hides one set of digests.

    Sums are 16-bit digits [digit, *shape, coefficient]. a_0 and b_0 are spectra in 16-bit digits.
    """

    def __init__(self, parameters: Parameters, bits: int, *shape: int) -> None:
        stream, outline = Stream.random(), (*shape, parameters.degree)
        self._mask = fft.forward(sampling.uniform_digits(stream, outline, bits))
        self._noise = sampling.uniform_digits(stream, outline, bits)

    def digest(self, public_sums: Digits, first_public: Spectrum) -> Limbs:
        """d = sum(a_j m_j) + a_0 u + e'. Under Ring-LWE the receiver learns nothing of the m_j."""
        digits = first_public.times_digits(self._mask).digits()
        digits += public_sums
        digits[: len(self._noise)] += self._noise
        return first_public.carry(digits)

    def share(self, ciphertext_sums: Digits, first_ciphertext: Spectrum) -> Limbs:
        """The digesting side's share sum(b_j m_j) + b_0 u, in as many coefficients as the sums have."""
        digits = first_ciphertext.times_digits(self._mask).digits(ciphertext_sums.shape[-1])
        digits += ciphertext_sums
        return first_ciphertext.carry(digits)


def receive_limbs(read: Callable[[int], bytes | memoryview], parameters: Parameters, *shape: int) -> Limbs:
    """Read what `limbs.pack` made of an array of coefficients."""
    return limbs.unpack(read(math.prod(shape) * parameters.size), parameters.modulus_bits, shape)
