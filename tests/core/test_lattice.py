"""The lattice primitives against Python's integers, with their margins measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.two_parties import both, random_elements
from veilml_core.errors import Reason, VeilError
from veilml_core.lattice import fft, limbs, sampling
from veilml_core.lattice.fft import Spectrum
from veilml_core.lattice.parameters import NOISE_DEVIATION, Parameters
from veilml_core.lattice.rlwe import Secret
from veilml_core.lattice.rounding import round_shares
from veilml_core.ring import ring
from veilml_core.symmetric import Stream

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def integers_of(parts, bits):
    return sum(part.astype(object) << 16 * place for place, part in enumerate(parts)) % (1 << bits)


def limbs_from(values, bits):
    return np.array([values >> start & 0xFFFF for start in range(0, bits, 16)]).astype(np.uint16)


def centred(values, bits):
    return (values + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def random_limbs(rng, bits, *shape):
    extremes = rng.choice([0, 0x7FFF, 0x8000, 0xFFFF], size=(limbs.limb_count(bits), *shape))
    return np.where(rng.random(shape) < 0.3, extremes, rng.integers(1 << 16, size=extremes.shape)).astype(
        np.uint16
    )


def coefficient(left, right, index):
    """Of the product modulo X^N + 1."""
    return int(np.dot(left, np.concatenate([right[index::-1], -right[:index:-1]])))


@pytest.mark.parametrize("sizes", [(4096, 112, 40), (8192, 208, 64), (16384, 384, 128), (2048, 48, 16)])
def test_parameters_past_the_security_bounds_are_refused(sizes):
    with pytest.raises(VeilError) as caught:
        Parameters(*sizes)
    assert caught.value.reason is Reason.WEAK_KEY


@given(seeds, st.integers(1, 47).map(lambda size: 8 * size))
def test_limbs_survive_the_wire_and_digits(rng, bits):
    parts = random_limbs(rng, bits, 3, 5)
    sent = limbs.pack(parts, bits)
    assert len(sent) == 15 * bits // 8
    assert (integers_of(limbs.unpack(sent, bits, (3, 5)), bits) == integers_of(parts, bits)).all()
    for digit_bits in (16, 32):
        back = limbs.carry(limbs.balanced_digits(parts, bits, digit_bits), bits, digit_bits)
        assert (integers_of(back, bits) == integers_of(parts, bits)).all()


@given(seeds, st.integers(8, 128), st.sampled_from([40, 104, 136, 272]), st.integers(1, 300))
def test_weighted_sums_are_exact(rng, width, bits, terms):
    weights, parts = random_elements(ring(width), (2, terms), rng), random_limbs(rng, bits, terms, 7)
    sums = limbs.carry(limbs.weighted_sums(limbs.weights_of(weights, width), parts, bits), bits)
    expected = centred(ring(width).to_ints(weights), width).dot(integers_of(parts, 16 * len(parts)))
    assert (integers_of(sums, bits) == expected % (1 << bits)).all()


@pytest.mark.parametrize(("degree", "bits"), [(4096, 40), (4096, 104), (8192, 136), (16384, 360)])
@pytest.mark.parametrize("largest", [1, 7, 1000, 1 << 24])
@pytest.mark.parametrize("signed", [True, False])
def test_products_are_exact_with_a_wide_margin(degree, bits, largest, signed):
    rng = np.random.default_rng(degree + largest)
    wide = rng.integers(1 << 16, size=(limbs.limb_count(bits), degree), dtype=np.uint16)
    small = rng.integers(-largest * signed, largest + 1, degree)
    product = Spectrum.of(wide, bits, np.linalg.norm(small.astype(float))).times(fft.forward(small))

    unrounded = fft.unrounded_inverse(product.frequencies.copy()).view(np.float64)
    assert (unrounded - np.rint(unrounded)).std(axis=1).max() < 0.045
    got = integers_of(product.carry(product.digits()), bits)
    for index in (0, 1, degree // 2, degree - 1):
        assert got[index] == coefficient(integers_of(wide, bits), small.astype(object), index) % (1 << bits)


def test_a_product_of_two_wide_polynomials_is_exact():
    rng = np.random.default_rng(0)
    wide, digits = random_limbs(rng, 136, 8192), sampling.uniform_digits(Stream(bytes(32)), (8192,), 44)
    product = Spectrum.of(wide, 136).times_digits(fft.forward(digits))
    other = centred(integers_of(digits, 48), 48)
    assert 0.99 < (other.max() - other.min()) / 2**44 < 1
    assert integers_of(product.carry(product.digits(9)), 136)[8] == coefficient(
        integers_of(wide, 136), other, 8
    ) % (1 << 136)


def test_secrets_and_noise_have_their_stated_spread():
    stream = Stream(bytes(32))
    noise, secret = sampling.noise(stream, (100_000,)), sampling.ternary(stream, (100_000,))
    assert abs(noise.mean()) < 0.05 and abs(noise.std() - NOISE_DEVIATION) < 0.05
    assert np.allclose(np.bincount(secret + 1) / 100_000, 1 / 3, atol=0.01)


@pytest.mark.parametrize("parameters", [Parameters(4096, 56, 22), Parameters(16384, 272, 128)])
def test_a_ciphertext_is_the_scaled_value_under_a_mask_and_noise(parameters):
    bits, integers = parameters.modulus_bits, ring(parameters.width)
    public, secret = (
        sampling.public_polynomials(parameters, b"seed", range(1)),
        Secret.ternary(parameters, Stream.random()),
    )
    values = random_elements(integers, (1, 3000), np.random.default_rng(0))
    ciphertext = secret.encrypt(Spectrum.of(public, bits, secret.length), values)
    unmasked = integers_of(ciphertext, bits) + integers_of(secret.share(public, 3000), bits)
    noise = centred(unmasked - (integers.to_ints(values) << parameters.scale_bits), bits).astype(float)
    assert abs(noise.std() - NOISE_DEVIATION) < 0.3


@given(seeds, st.sampled_from([8, 22, 32, 47, 64, 65, 128]), st.integers(3, 60))
def test_rounding_is_exact_up_to_a_quarter_of_noise(rng, width, spare):
    parameters, integers = Parameters.with_room(width, spare), ring(width)
    bits, quarter = parameters.modulus_bits, 1 << parameters.scale_bits - 2
    values = integers.to_ints(random_elements(integers, (2, 100), rng))
    noise = rng.choice(np.array([-quarter, -1, 0, 1, quarter - 1], object), values.shape)
    first = random_limbs(rng, bits, *values.shape)
    second = limbs_from((values << parameters.scale_bits) + noise - integers_of(first, bits), bits)
    shares = both(lambda party, own: round_shares(party, parameters, own), (first, second))
    assert (integers.to_ints(integers.add(*shares)) == values).all()
