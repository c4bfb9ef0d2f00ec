"""Exact products of polynomials modulo X^N + 1, by floating-point FFTs on their digits.

Coefficients i and i + N/2 make one complex number. Twisted by the 2N-th roots of unity, a cyclic FFT of
half the length then gives the product that wraps around with a change of sign.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.lattice import limbs
from veilml_core.lattice.limbs import LIMB_BITS, Digits, Limbs

Frequencies = NDArray[np.complex128]

# Bits of a digit plus log2 of its multiplier's Euclidean length. The FFT's error then has a deviation under
# 0.045, which a test measures, so rounding it away fails with a chance of about 2^-90.
EXACT_BITS = 48


@cache
def _twist(degree: int) -> Frequencies:
    return np.exp(1j * np.pi * np.arange(degree // 2) / degree)


def forward(coefficients: NDArray[Any]) -> Frequencies:
    """Small signed coefficients [..., N] to frequencies [..., N / 2]."""
    degree = coefficients.shape[-1]
    folded = np.empty((*coefficients.shape[:-1], degree // 2), np.complex128)
    folded.real, folded.imag = coefficients[..., : degree // 2], coefficients[..., degree // 2 :]
    folded *= _twist(degree)
    return np.fft.fft(folded, out=folded)


def unrounded_inverse(frequencies: Frequencies) -> Frequencies:
    """The folded coefficients with the FFT's error still in them. The frequencies are used up."""
    folded = np.fft.ifft(frequencies, out=frequencies)
    folded *= _twist(2 * folded.shape[-1]).conj()
    return folded


def inverse(frequencies: Frequencies, count: int | None = None) -> NDArray[np.int64]:
    """All coefficients, or the first `count`. The frequencies are used up."""
    half = frequencies.shape[-1]
    count = count or 2 * half
    folded = unrounded_inverse(np.ascontiguousarray(frequencies))[..., :count]
    np.rint(folded.view(np.float64), out=folded.view(np.float64))
    coefficients = np.empty((*folded.shape[:-1], count), np.int64)
    coefficients[..., :half], coefficients[..., half:] = folded.real, folded.imag[..., : max(0, count - half)]
    return coefficients


@dataclass(frozen=True, repr=False)
class Spectrum:
    """Polynomials modulo 2^bits, cut into digits and transformed: [digit, ..., N / 2]."""

    frequencies: Frequencies
    bits: int
    digit_bits: int

    @classmethod
    def of(cls, polynomials: Limbs, bits: int, multiplier_length: float = math.inf) -> "Spectrum":
        """In as few digits as stay exact when multiplied by a polynomial of that Euclidean length.

        With no length the digits have 16 bits, as `times_digits` needs.
        """
        room = EXACT_BITS - math.log2(multiplier_length)
        digit_bits, count = LIMB_BITS, 0
        if room >= 32:
            digit_bits, count = 32, 1 + max(0, math.ceil((bits - room) / 32))
        return cls(forward(limbs.balanced_digits(polynomials, bits, digit_bits, count)), bits, digit_bits)

    def __getitem__(self, index: Any) -> "Spectrum":
        """Some of the polynomials."""
        return replace(self, frequencies=self.frequencies[(slice(None), *np.index_exp[index])])

    def times(self, small: Frequencies) -> "Spectrum":
        """The product with polynomials that have small coefficients. The two broadcast."""
        return replace(self, frequencies=self.frequencies * small)

    def times_digits(self, digits: Frequencies) -> "Spectrum":
        """The product with polynomials given as the frequencies of their balanced 16-bit digits."""
        assert self.digit_bits == LIMB_BITS
        product = self.frequencies * digits[0]
        for position in range(1, min(len(digits), len(product))):
            product[position:] += self.frequencies[:-position] * digits[position]
        return replace(self, frequencies=product)

    def digits(self, count: int | None = None) -> Digits:
        """Of all coefficients, or of the first `count`. The spectrum is used up."""
        return inverse(self.frequencies, count)

    def carry(self, digits: Digits) -> Limbs:
        return limbs.carry(digits, self.bits, self.digit_bits)
