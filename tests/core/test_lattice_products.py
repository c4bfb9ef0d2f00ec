"""The dense and sparse products against Python's integers, and what each side sees of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.tables import plain_scores, random_messages, random_rows, random_table, shapes, shared_tables
from tests.core.test_lattice import centred, integers_of
from tests.core.two_parties import both
from veilml_core.channel import Reader
from veilml_core.classification import dense, sparse
from veilml_core.classification.dense import DenseProduct
from veilml_core.classification.sparse import EncryptedTable, Layout, SparseProduct, TableKey
from veilml_core.errors import Reason, VeilError
from veilml_core.lattice import limbs
from veilml_core.lattice.rlwe import receive_limbs
from veilml_core.ring import ring
from veilml_core.shape import Rows, Shape

TEXT = Shape(3, 36, (), (10,) * 5000, 1000)


def run(product, shape, table, rows, log=None):
    """The sum of the two sides' shares, as [row, class - 1]."""
    users, runners = shared_tables(shape, table)

    def side(party):
        if party.holds:
            return product.runner(b"session", runners)(party, len(rows))
        return product.user(b"session", users)(party, rows)

    return ring(shape.width).to_ints(ring(shape.width).add(*both(side, log=log))).T


def is_exact(product, shape, rows, rng):
    table = random_table(shape, rng)
    return (run(product, shape, table, rows) == plain_scores(shape, table, rows) % (1 << shape.width)).all()


def looks_uniform(values, bits):
    return abs(np.abs(centred(values, bits).astype(float)).mean() / 2.0**bits - 0.25) < 0.01


@pytest.mark.parametrize("kind", [DenseProduct, SparseProduct])
@settings(max_examples=12)
@given(shapes.filter(lambda shape: 1 < shape.classes < 24), st.integers(1, 40), st.integers(0, 2**32))
def test_a_product_equals_the_integers(kind, shape, count, seed):
    rng, product = np.random.default_rng(seed), kind(shape)
    if product.most_rows:
        assert is_exact(product, shape, random_rows(shape, count, rng), rng)


@pytest.mark.parametrize(
    ("shape", "count"),
    [(Shape(2, 47, (3,), (32, 16)), 4097), (Shape(3, 60, (40,), (32,) * 100), 50), (Shape(2, 8, (2,)), 4096)],
)
def test_dense_full_and_short_batches(shape, count):
    rng = np.random.default_rng(0)
    assert is_exact(DenseProduct(shape), shape, random_rows(shape, count, rng), rng)


@pytest.mark.parametrize(
    ("shape", "count"), [(TEXT, 2), (TEXT, 515), (Shape(2, 48, (), (20,) * 300, 1 << 20), 99)]
)
def test_sparse_rows_across_digests_and_keys(shape, count):
    rng = np.random.default_rng(0)
    assert is_exact(SparseProduct(shape), shape, random_messages(shape, count, rng), rng)


@pytest.mark.parametrize("kind", [DenseProduct, SparseProduct])
def test_the_noise_stays_far_inside_what_rounding_allows(kind, monkeypatch):
    shape, rng, noisy = Shape(3, 37, (), (10,) * 64, 1000), np.random.default_rng(0), []
    module = dense if kind is DenseProduct else sparse
    round_shares = module.round_shares
    monkeypatch.setattr(
        module, "round_shares", lambda *given: noisy.append(given[1:]) or round_shares(*given)
    )
    rows = random_messages(shape, 2, rng)[:1]
    rows = Rows(np.zeros((500, 0), np.uint32), rows.dense_numbers.repeat(500, axis=0))
    run(kind(shape), shape, random_table(shape, rng), rows)
    (parameters, first), (_, second) = noisy
    noise = centred(integers_of(first, 400) + integers_of(second, 400), parameters.scale_bits).astype(float)
    assert 0 < 8.4 * noise.std() < 2.0 ** (parameters.scale_bits - 2)


def dense_messages(shape, count):
    """For each batch of equal rows: the user's b_0, its first ciphertexts, and the runner's digests."""
    product, log = DenseProduct(shape), []
    rows = Rows(np.ones((count, 1), np.uint32), np.zeros((count, 0), np.uint32))
    run(product, shape, np.zeros((shape.lines, shape.columns), object), rows, log)
    sent = [Reader(b"".join(data for side, _, data in log if side == index)[16:]).read for index in (1, 0)]

    def polynomials(read, count):
        parameters = product.parameters
        return integers_of(receive_limbs(read, parameters, count, 4096), parameters.modulus_bits)

    outlines = [(sent[0], 1), (sent[0], product.lines), (sent[1], shape.columns)]
    return product.parameters.modulus_bits, [[polynomials(*each) for each in outlines] for _ in range(2)]


def test_no_pair_of_an_a_and_an_s_encrypts_twice():
    bits, (first, second) = dense_messages(Shape(3, 22, (3,)), 8192)
    assert looks_uniform(first[1] - second[1], bits)  # two batches
    assert looks_uniform(first[1][0] - first[1][1], bits)  # two lines
    assert looks_uniform(first[1][1] - first[0][0], bits)  # a line and b_0


def test_each_dense_digest_has_a_u_of_its_own():
    bits, (first, second) = dense_messages(Shape(3, 22, (3,)), 8192)
    across_batches = first[2] - second[2]
    assert looks_uniform(across_batches, bits)
    assert looks_uniform(across_batches[0] - across_batches[1], bits)  # and across classes


@pytest.mark.parametrize("classes", [2, 5, 100])
def test_a_cheater_who_steers_u_into_its_scores_finds_it_wide(classes, monkeypatch):
    shape, seen = Shape(classes, 22, (2,)), []
    product = DenseProduct(shape)
    bits, one = product.parameters.modulus_bits, np.zeros((16, 1, 4096), np.uint16)
    one[0, 0, 0] = 1
    monkeypatch.setattr(dense, "round_shares", lambda party, parameters, share: seen.append(share) or 0)

    def side(party):
        if party.holds:
            return product.runner(b"session", np.zeros((classes - 1, 2), np.uint32))(party, 4096)
        party.send(
            limbs.pack(one[: limbs.limb_count(bits)], bits) + bytes(4096 * bits // 8)
        )  # b_0 = 1, b_1 = 0
        return receive_limbs(party.receive, product.parameters, classes - 1, 4096)

    both(side)
    u = centred(integers_of(seen[0], bits), bits).astype(float)
    assert np.ptp(u, axis=1).min() > 0.99 * 2.0 ** (4 * (classes - 1).bit_length() + 8)


def sparse_ends(shape=TEXT):
    layout, zeros = Layout(shape), np.zeros((shape.columns, shape.lines), ring(shape.width).dtype)
    key = TableKey(layout)
    messages = list(key.encrypt(zeros))
    return layout, key, messages, EncryptedTable(layout, zeros, Reader(b"".join(messages)).read)


def test_each_class_and_each_key_has_an_s_of_its_own():
    layout, key, messages, _ = sparse_ends()
    bits = layout.modulus_bits
    classes = [
        integers_of(limbs.unpack(data, bits, (1 + layout.polynomials, 4096)), bits) for data in messages[1:]
    ]
    assert looks_uniform(classes[0] - classes[1], bits)
    assert messages[0] != sparse_ends()[2][0]
    assert not np.allclose(key._secrets().frequencies, sparse_ends()[1]._secrets().frequencies)


def test_a_sparse_secret_is_as_wide_as_the_noise():
    layout, key, *_ = sparse_ends()
    one = np.zeros((8, 1, 4096), np.uint16)
    one[0, 0, 0] = 1
    secret = centred(integers_of(key._secrets().share(one), layout.modulus_bits), layout.modulus_bits)
    assert secret.astype(float).std() > 3.2


def test_each_sparse_digest_has_a_u_and_noise_of_its_own():
    layout, _, _, table = sparse_ends()
    bits, sent = layout.modulus_bits, []
    empty = Rows(np.zeros((2, 0), np.uint32), np.zeros((2, 5000), np.uint32))
    table.digest(empty, sent.append)
    first, second = (integers_of(limbs.unpack(data, bits, (4096,)), bits) for data in sent)
    assert looks_uniform(first - second, bits)


def test_a_key_answers_a_quarter_of_the_degree_in_bits():
    for classes, rows in [(2, 1024), (3, 512), (20, 204)]:
        key = TableKey(Layout(Shape(classes, 30, (), (4,) * 10)))
        key.spend(rows - 1)
        with pytest.raises(VeilError) as caught:
            key.shares(2, lambda size: bytes(size))
        assert caught.value.reason is Reason.TABLE_KEY_RETIRED


def test_a_stream_takes_a_new_key_for_each_quarter():
    log, product = [], SparseProduct(TEXT)
    rng = np.random.default_rng(0)
    run(product, TEXT, random_table(TEXT, rng), random_messages(TEXT, 513, rng), log)
    assert sum(len(data) for side, _, data in log if side == 0) > 2 * product._layout(256).key_bytes


def test_a_row_longer_than_the_bound_is_refused_before_it_is_sent():
    *_, table = sparse_ends()
    sent = []
    with pytest.raises(VeilError) as caught:
        table.digest(Rows(np.zeros((1, 0), np.uint32), np.full((1, 5000), 15, np.uint32)), sent.append)
    assert caught.value.reason is Reason.BAD_INPUT and not sent


def test_shapes_past_the_security_bounds_have_no_sparse_route():
    assert not SparseProduct(Shape(2, 80, (), (16,) * 100)).most_rows
