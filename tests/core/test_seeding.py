from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from tests.core.two_parties import both, split, split_bits
from tests.core.two_servers import blobs, number, on_both, tables_of
from veilml_core import conversions
from veilml_core.clustering import drawing, seeding
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import LocalShards
from veilml_core.ring import ring

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def extremes(rng, bits):
    return [0, 1, (1 << bits) - 1, *(int.from_bytes(rng.bytes(16)) % (1 << bits) for _ in range(20))]


def joined(target, shares):
    return target.to_ints(target.add(*shares)).tolist()


@settings(max_examples=25)
@given(seeds, st.integers(2, 90), st.integers(1, 38))
def test_conversions_keep_the_value(rng, width, extra):
    source, target, values = ring(width), ring(width + extra), extremes(rng, width - 1)
    widen = partial(conversions.widen, source=source, target=target)
    assert joined(target, both(widen, split(source, values, rng))) == values
    bits = split_bits(source.to_bits(source.from_ints(values)), rng)
    assert joined(target, both(partial(conversions.from_bits, target=target), bits)) == values


@settings(max_examples=10)
@given(seeds, st.integers(18, 87), st.sampled_from([0, 1, 6, None]))
def test_a_total_is_scaled_exactly(rng, width, total):
    wide, fractions = ring(width), extremes(rng, drawing.FRACTION_BITS)
    total = (1 << width - 1) - 1 if total is None else total
    bits = ring(drawing.FRACTION_BITS).to_bits(np.array(fractions, np.uint64))
    shares = both(
        lambda party, *own: drawing.scale(party, wide, *own), split(wide, [total], rng), split_bits(bits, rng)
    )
    assert joined(wide, shares) == [total * fraction >> drawing.FRACTION_BITS for fraction in fractions]


@pytest.mark.parametrize(("count", "bits"), [(1, 16), (7, 8), (30, 24)])
def test_each_threshold_falls_on_its_own_row(count, bits):
    rng = np.random.default_rng(count)
    setting = Setting(1 << 20, 2, 1, bits)
    wide, rows, weights = (
        setting.inertia_ring,
        rng.integers(1, 1 << bits, size=(count, 2)),
        rng.integers(4, size=count),
    )
    thresholds = np.arange(-2, weights.sum() + 2)
    shares = split(ring(64), rows.T, rng), split(wide, weights, rng), split(wide, thresholds, rng)
    drawn = both(lambda party, *own: drawing.draw_rows(party, setting, *own), *shares)
    assert joined(ring(bits), drawn) == [[0, 0]] * 2 + rows.repeat(weights, axis=0).tolist() + [[0, 0]] * 2


def seeded(rows, clusters, times, **options):
    setting, tables = Setting(*rows.shape, clusters), tables_of(rows)

    def server(side, peers):
        shards = LocalShards(peers, setting, tables[side], **options)
        return [seeding.seed(peers, setting, shards) for _ in range(times)]

    return np.array(list(map(number, *on_both(server))))


def test_seeds_come_in_the_proportions_of_greedy_k_means_plus_plus():
    values, times = np.array([0, 0, 9000, 30000, 65535]), 120
    expected = Counter()
    for first in values:
        weights = (values - first) ** 2
        left = [np.minimum(weights, (values - value) ** 2).sum() for value in values]
        for trials in product(np.flatnonzero(weights), repeat=2):
            chance = np.prod(weights[list(trials)] / weights.sum()) / len(values)
            expected[0, first] += times * chance
            expected[1, values[min(trials, key=left.__getitem__)]] += times * chance
    picks = seeded(values[:, None], 2, times)[..., 0]
    assert (picks[:, 0] != picks[:, 1]).all()
    for place in (0, 1):
        observed = [(picks[:, place] == value).sum() for value in set(values)]
        assert chisquare(observed, [expected[place, value] for value in set(values)]).pvalue > 1e-6


@pytest.mark.parametrize("resident_bytes", [0, 1 << 30])
def test_seeding_finds_lone_rows_in_any_shard(resident_bytes, monkeypatch):
    monkeypatch.setattr("veilml_core.clustering.shards._MOST_ROWS", 1200)
    rows = np.full((2400, 2), 500)
    rows[[3, 1199, 2399]] = blobs(np.random.default_rng(0), 3, 2, 3)
    for picks in seeded(rows, 4, 2, resident_bytes=resident_bytes):
        assert sorted(picks.tolist()) == np.unique(rows, axis=0).tolist()
