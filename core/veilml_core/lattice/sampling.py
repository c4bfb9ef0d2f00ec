"""The distributions of the public polynomials, the secrets and the noise, each read from a stream."""

import numpy as np
from numpy.typing import NDArray

from veilml_core.lattice.limbs import LIMB_BITS, Digits, Limbs, limb_count
from veilml_core.lattice.parameters import Parameters
from veilml_core.symmetric import Stream, digest


def public_polynomials(parameters: Parameters, seed: bytes, numbers: range) -> Limbs:
    """[limb, polynomial, N]: the uniform polynomials a_j of those numbers, which the seed fixes."""
    outline = limb_count(parameters.modulus_bits), parameters.degree
    polynomials = np.empty((outline[0], len(numbers), parameters.degree), np.uint16)
    for position, number in enumerate(numbers):
        stream = Stream(digest("lattice-public", seed, number.to_bytes(8, "big")))
        polynomials[:, position] = stream.read(outline, polynomials.dtype)
    return polynomials


def ternary(stream: Stream, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Uniform on -1, 0 and 1."""
    return (stream.read(shape, np.dtype(np.uint64)) % 3).astype(np.int64) - 1


def noise(stream: Stream, shape: tuple[int, ...]) -> NDArray[np.int8]:
    """The centred binomial of 64 coins, whose deviation is 4."""
    return np.bitwise_count(stream.read(shape, np.dtype(np.uint64))).view(np.int8) - np.int8(32)


def uniform_digits(stream: Stream, shape: tuple[int, ...], bits: int) -> Digits:
    """Uniform on 2^bits consecutive integers around zero, as balanced 16-bit digits."""
    digits = stream.read((limb_count(bits), *shape), np.dtype(np.int16)).astype(np.int64)
    digits[-1] >>= -bits % LIMB_BITS
    return digits
