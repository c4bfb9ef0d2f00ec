import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.two_parties import both, split, split_bits
from veilml_core.best_of_k import Route, best_of_k, choose_route
from veilml_core.cost import Network
from veilml_core.garbling import argmax, arithmetic
from veilml_core.garbling.gates import Plain
from veilml_core.ring import ring
from veilml_core.shares import is_negative, times_bit

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def bits_of(numbers, width):
    return (numbers >> np.arange(width)[:, None]).astype(np.uint8) & 1


def number_of(bits):
    return (1 << np.arange(len(bits))) @ bits


def run(circuit, left, right):
    """The circuit's output in the clear, checked against its garbled output."""
    plain = Plain()
    expected = circuit(plain, plain.known(left), plain.known(right))[..., 0]
    garblers, evaluators = both(lambda party, bits: party.compute(circuit, bits), (left, right))
    assert (garblers ^ evaluators == expected).all()
    return expected


@given(seeds, st.integers(1, 40))
def test_add_subtract_and_compare(rng, width):
    x, y = rng.integers(1 << width, size=(2, 40))
    x[:4], y[:4] = [0, 0, (1 << width) - 1, y[4]], [0, (1 << width) - 1, 1, y[4]]
    inputs = bits_of(x, width), bits_of(y, width)
    assert (number_of(run(arithmetic.add, *inputs)) == x + y).all()
    assert (run(arithmetic.less, *inputs) == (x < y)).all()
    assert (
        number_of(run(lambda *args: arithmetic.subtract(*args)[0], *inputs)) == (x - y) % (1 << width)
    ).all()


@given(seeds, st.integers(1, 16), st.integers(1, 20), st.sampled_from([20, 2 * arithmetic.MANY_NUMBERS]))
def test_divide(rng, places, width, count):
    divisors = rng.integers(1, 1 << width, size=count)
    dividends = rng.integers(divisors << places)
    inputs = bits_of(dividends, places + width), bits_of(divisors, places + width)
    quotients = run(lambda gates, left, right: arithmetic.divide(gates, left, right[:width]), *inputs)
    assert (number_of(quotients) == dividends // divisors).all()


def hard_scores(rng, candidates, width, rows):
    """Scores relative to the first, with many ties, near ties and the widest gaps allowed."""
    top = (1 << width - 1) - 1
    values = np.array(
        [0, 1, top // 2, top - 1, top, *(int(share * top) % top for share in rng.random(5))], object
    )
    scores = rng.choice(values, size=(candidates, rows))
    return scores[1:] - scores[0], scores.argmax(axis=0)


@pytest.mark.parametrize("candidates", range(1, 103))
def test_every_route_finds_the_first_best(candidates):
    rng = np.random.default_rng(candidates)
    integers, tags = ring(int(rng.choice([8, 9, 22, 27, 33, 64, 65, 128]))), argmax.index_tags(candidates)
    scores, winners = hard_scores(rng, candidates, integers.width, 12)
    shares = split(integers, scores, rng)
    inputs = [Plain().known(argmax.input_bits(integers, share)) for share in shares]
    assert (number_of(argmax.argmax(Plain(), *inputs, tags)[..., 0]) == winners).all()
    for route in Route:
        first, second = both(
            lambda party, own, route=route: best_of_k(party, integers, own, tags, route), shares
        )
        assert (number_of(first ^ second) == winners).all()


@given(seeds, st.integers(1, 20), st.sampled_from(Route))
def test_one_hot_tags(rng, candidates, route):
    scores, winners = hard_scores(rng, candidates, 34, 30)
    tags = np.eye(candidates, dtype=np.uint8)
    first, second = both(
        lambda party, own: best_of_k(party, ring(34), own, tags, route), split(ring(34), scores, rng)
    )
    assert (first ^ second == tags[:, winners]).all()


@pytest.mark.parametrize("width", [*range(8, 15), 32, 33, 64, 67, 128])
def test_sign_follows_the_longest_carries(width):
    half = 1 << width - 1
    values = np.array([0, 1, -1, half - 1, -half] * 40, object)
    shares = split(ring(width), values, np.random.default_rng(width))
    first, second = both(lambda party, own: is_negative(party, ring(width), own), shares)
    assert (first ^ second == (values < 0)).all()
    assert 0.3 < first.mean() < 0.7


@given(seeds, st.sampled_from([20, 64, 128]))
def test_times_bit(rng, width):
    integers, flags = ring(width), rng.integers(2, size=(3, 10), dtype=np.uint8)
    values = rng.integers(1 << 20, size=(5, 1, 10))
    shares = both(
        lambda party, bits, own: times_bit(party, bits, (integers, own))[0],
        split_bits(flags, rng),
        split(integers, values, rng),
    )
    assert (integers.to_ints(integers.add(*shares)) == values * flags).all()


def test_a_slow_link_keeps_the_garbled_route_longer():
    near, far = Network(), Network(0.04)
    assert choose_route(3, 22, 1, near) is choose_route(3, 22, 300, far) is Route.GARBLED
    assert choose_route(3, 22, 300, near) is choose_route(3, 22, 10_000, far) is Route.LOOKUPS
