import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.core.two_parties import both, split, split_bits
from veilml_core import bit_lookup, carry_chain, sign
from veilml_core.best_of_k import Route, best_of_k, choose_route
from veilml_core.cost import Network
from veilml_core.garbling import argmax, arithmetic
from veilml_core.garbling.gates import Plain
from veilml_core.ring import ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative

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


@given(seeds, st.integers(1, 20), st.sampled_from(Route), st.booleans())
def test_one_hot_tags(rng, candidates, route, silent):
    scores, winners = hard_scores(rng, candidates, 34, 30)
    tags = np.eye(candidates, dtype=np.uint8)
    first, second = both(
        lambda party, own: best_of_k(party, ring(34), own, tags, route),
        split(ring(34), scores, rng),
        silent=silent,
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


@given(seeds, st.integers(2, 128), st.integers(1, 64), st.booleans())
def test_every_cut_of_a_sign_into_runs_gives_the_top_bit(rng, width, count, silent):
    runs, half = sign.Runs(width, min(count, width // 2)), 1 << width - 1
    assume(max(runs.lengths) <= carry_chain.MOST_DIGITS)
    powers = [1 << int(place) for place in rng.integers(width - 1, size=20)]
    values = np.array([0, -1, half - 1, -half, *powers, *(-power for power in powers)], object)
    shares = split(ring(width), values, rng)
    with mock.patch.object(sign, "sign_runs", return_value=runs):
        first, second = both(lambda party, own: is_negative(party, ring(width), own), shares, silent=silent)
    assert (first ^ second == (values < 0)).all()


@pytest.mark.parametrize("silent", [False, True])
def test_a_lookup_longer_than_its_pads_is_refused(silent):
    bits, table = np.zeros((2, 3, 5), np.uint8), np.zeros((17, 8), np.uint8)
    with pytest.raises(ValueError, match="at most 16 lines"):
        both(lambda party, own: bit_lookup.of_shared_bits(party, own, table), bits, silent=silent)


@pytest.mark.parametrize("silent", [False, True])
def test_a_finished_lane_is_freed_without_the_collector(silent):
    def side(party):
        is_negative(party, ring(22), np.zeros(5, np.uint32))
        return weakref.ref(party)

    gc.disable()
    try:
        assert [party() for party in both(side, silent=silent)] == [None, None]
    finally:
        gc.enable()


def test_few_signs_take_one_round_trip_and_many_take_fewer_bytes():
    few, many = sign.sign_runs(28, 100), sign.sign_runs(28, 100_000)
    assert (few.lengths, few.table_bytes) == ([9], 81)
    assert many.count > 1 and many.table_bytes < few.table_bytes / 2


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
    assert choose_route(3, 22, 1, near) is choose_route(5, 22, 100, far) is Route.GARBLED
    assert choose_route(5, 22, 100, near) is choose_route(5, 22, 10_000, far) is Route.LOOKUPS
