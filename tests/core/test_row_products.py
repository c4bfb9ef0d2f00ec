from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.two_parties import both, split, split_bits
from veilml_core.clustering import lattice_products
from veilml_core.clustering.lattice_products import LatticeProducts, dot_sizes, sum_sizes
from veilml_core.clustering.product_routes import products_for
from veilml_core.clustering.row_products import OtProducts
from veilml_core.clustering.setting import MAX_COLUMNS, MAX_ROWS, Setting
from veilml_core.cost import Network
from veilml_core.lattice import limbs, sampling
from veilml_core.lattice.parameters import NOISE_DEVIATION, NOISE_TAIL
from veilml_core.ring import ring

seeds = st.integers(0, 2**32).map(np.random.default_rng)
WORDS = ring(64)


def numbers_of(parts, bits):
    """Limbs as integers centred on zero."""
    whole = sum(limb.astype(object) << 16 * place for place, limb in enumerate(parts))
    return (whole + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def two_passes(route, setting, columns, points, flags):
    """The second pass reuses what the first one set up."""

    def side(party, own_columns, own_points, own_flags):
        products = route(setting, own_columns)
        return [(products.dot(party, own_points), products.sums(party, own_flags)) for _ in range(2)]

    return zip(*both(side, columns, points, flags), strict=True)


@pytest.mark.parametrize("route", [OtProducts, LatticeProducts])
@settings(max_examples=12)
@given(
    seeds, st.integers(8, 24), st.integers(1, 5), st.sampled_from([1, 50, 2049, 4097]), st.integers(13, 27)
)
def test_products_are_exact(route, rng, bits, dimensions, rows, count_width):
    setting, top = Setting(1 << count_width, dimensions, 2, bits), (1 << bits) - 1
    columns = rng.choice([0, 1, top, rng.integers(top)], size=(dimensions, rows))
    points = rng.choice([0, -top, top, rng.integers(-top, top)], size=(3, dimensions))
    flags = np.stack([np.zeros(rows), np.ones(rows), rng.integers(2, size=rows)]).astype(np.uint8)
    shares = split(WORDS, columns, rng), split(WORDS, points, rng), split_bits(flags, rng)
    expected = points @ columns, flags @ np.vstack([columns, np.ones(rows, int)]).T
    for first, second in two_passes(route, setting, *shares):
        for own, other, wanted, width in zip(
            first, second, expected, (setting.distance_width - 1, setting.sum_width), strict=True
        ):
            assert not (own + other - wanted.astype(np.uint64) << 64 - width).any()


def test_many_columns_and_multipliers_go_in_groups():
    rng, setting = np.random.default_rng(0), Setting(100, 35, 36)
    columns, points = rng.integers(1 << 16, size=(35, 100)), rng.integers(1 << 16, size=(34, 35))
    flags = rng.integers(2, size=(34, 100), dtype=np.uint8)
    shares = split(WORDS, columns, rng), split(WORDS, points, rng), split_bits(flags, rng)
    (dots, sums), (other_dots, other_sums) = next(two_passes(LatticeProducts, setting, *shares))
    assert (ring(setting.distance_width - 1).to_ints(dots + other_dots) == points @ columns).all()
    assert (ring(setting.sum_width).to_ints(sums + other_sums)[:, :-1] == flags @ columns.T).all()


@pytest.mark.parametrize(("bits", "dimensions", "rows"), [(16, 2, 8192), (24, 4, 300)])
def test_the_noise_stays_within_its_bound_for_the_largest_shares(bits, dimensions, rows, monkeypatch):
    setting = Setting(MAX_ROWS, dimensions, 2, bits)
    points = np.full((2, dimensions), 1 << setting.distance_width - 2, np.uint64)
    weights = np.full((2, rows), 1 << setting.sum_width - 1, np.uint64)
    monkeypatch.setattr(lattice_products, "round_shares", lambda _party, _parameters, share: share)

    def side(party):
        zeros = np.zeros((dimensions, rows), np.uint64)
        by_batch = lattice_products._EncryptedByBatch(party, dot_sizes(setting), zeros)
        by_column = lattice_products._EncryptedByColumn(party, sum_sizes(setting, rows), zeros)
        return by_batch.cross_terms(party, points), by_column.cross_terms(party, weights)

    for parameters, first, second in zip(
        (dot_sizes(setting).parameters, sum_sizes(setting, rows).parameters), *both(side), strict=True
    ):
        noise = numbers_of(first.astype(np.int64) + second, parameters.modulus_bits).astype(float)
        deviation, room = np.sqrt((noise**2).mean()), 2.0 ** (parameters.scale_bits - 2)
        # With equal weights the sums give only one sample a column.
        assert deviation > 0 and deviation * (NOISE_TAIL if noise.shape[1] == rows else 2) < room


def test_every_polynomial_on_the_wire_has_fresh_wide_secrets(monkeypatch):
    """With every a_j set to 2^20, and zeros to multiply, a message reads 2^20 s + e or 2^20 u + e'."""
    setting, rows, sent = Setting(8192, 2, 2), 8192, []

    def constant_polynomials(parameters, _seed, numbers):
        polynomials = np.zeros(
            (limbs.limb_count(parameters.modulus_bits), len(numbers), parameters.degree), np.uint16
        )
        polynomials[1, :, 0] = 16
        return polynomials

    def side(party):
        for _ in range(2):  # as after a retry
            products = LatticeProducts(setting, np.zeros((2, rows), np.uint64))
            for _ in range(2):
                products.dot(party, np.zeros((2, 2), np.uint64))
                products.sums(party, np.zeros((2, rows), np.uint8))

    pack = limbs.pack
    monkeypatch.setattr(
        limbs, "pack", lambda parts, bits: sent.append(numbers_of(parts, bits)) or pack(parts, bits)
    )
    monkeypatch.setattr(lattice_products.Sizes, "unsent_limbs", 0)
    monkeypatch.setattr(sampling, "public_polynomials", constant_polynomials)
    monkeypatch.setattr(lattice_products, "from_bits", lambda _party, bits, _ring: bits[0].astype(np.uint64))
    both(side)

    polynomials = np.vstack([message.reshape(-1, 4096) for message in sent]).astype(np.int64)
    secrets = polynomials + (1 << 19) >> 20
    noises = polynomials - (secrets << 20)
    assert noises.std(axis=1).min() > 0.93 * NOISE_DEVIATION and len(np.unique(noises, axis=0)) == len(noises)
    is_ternary = np.abs(secrets).max(axis=1) == 1
    masks = secrets[~is_ternary]
    # Two sides, two set-ups, two passes, two products and two lines.
    assert len(masks) == len(np.unique(masks, axis=0)) == 32 and masks.std(axis=1).min() > NOISE_DEVIATION
    # Each s serves a_0 and two more a's: the columns of its batch, or the batches of its column.
    assert set(np.unique(secrets[is_ternary], axis=0, return_counts=True)[1]) == {3}


def test_ciphertexts_of_equal_values_are_unrelated(monkeypatch):
    """Two under one a and one s would differ only by noise."""
    sent, pack = [], limbs.pack
    monkeypatch.setattr(
        limbs, "pack", lambda parts, bits: sent.append(parts[-2].reshape(-1, 4096)) or pack(parts, bits)
    )
    zeros, flags = np.zeros((2, 8192), np.uint64), np.zeros((1, 8192), np.uint8)
    list(
        two_passes(LatticeProducts, Setting(8192, 2, 2), (zeros, zeros), (zeros[:, :2],) * 2, (flags, flags))
    )
    polynomials = np.vstack(sent)
    assert len(polynomials) == 2 * (6 + 6 + 2 * 3)
    assert max((first == second).mean() for first, second in combinations(polynomials, 2)) < 0.01


@given(st.integers(8, 24), st.integers(1, MAX_COLUMNS), st.integers(1, 1 << 15))
def test_every_job_has_secure_parameters(bits, columns, rows):
    setting = Setting(Setting(1, columns, 1).max_rows, columns, 1, bits)
    assert dot_sizes(setting).parameters.degree <= 8192 and sum_sizes(setting, rows).parameters.degree <= 8192


@pytest.mark.parametrize("network", [Network(), Network(0.04)])
def test_few_rows_go_by_ot_and_many_by_lattice(network):
    def route(rows, columns, passes):
        return type(
            products_for(Setting(rows, columns, 3), np.empty((columns, rows), np.uint64), passes, network)
        )

    assert route(400, 2, 11) is OtProducts and route(20, 10, 2) is OtProducts
    assert route(5000, 2, 11) is route(25_000, 2, 1) is route(1000, 40, 6) is LatticeProducts
