"""Sizes, inertia, leaves, noise and totals, and what a server sees of each."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tests.core.test_views import assert_unrelated, bits_of, spy
from tests.core.two_parties import both, split_bits
from tests.core.two_servers import blobs, number, on_both, tables_of
from veilml_core.clustering import describing, finishing, noise, private
from veilml_core.clustering.assigning import Tallies
from veilml_core.clustering.grid import split
from veilml_core.clustering.noise import Noise
from veilml_core.clustering.setting import Privacy, Setting
from veilml_core.clustering.shards import LocalShards
from veilml_core.clustering.state import FinishedRun, Run
from veilml_core.clustering.variants import lloyd_for
from veilml_core.party import Party
from veilml_core.ring import ring

TOP = (1 << 16) - 1
PRIVACY = Privacy(1.0, 1e-6, (TOP, TOP))
LEAVES = {"merge_small": True, "show_sizes": True, "show_inertia": True, "min_cluster_size": 20}


def run_job(rows, clusters, start=None, log=None, **parameters):
    """The opened summary, and the labels."""
    setting, tables = Setting(*rows.shape, clusters, **parameters), tables_of(rows)
    starts = (None, None) if start is None else split(start.astype(np.uint64))

    def server(side, peers):
        lloyd = lloyd_for(setting)(peers, setting, LocalShards(peers, setting, tables[side]), starts[side])
        return lloyd.finish(list(lloyd.steps())[-1])

    first, second = on_both(server, log)
    return first.open(second), tables[0].labels ^ tables[1].labels


def inertia_of(rows, centroids, labels):
    return int(((rows - centroids.astype(np.int64)[labels]) ** 2).sum())


def tallies_of(sums, counts):
    shares = (split(np.array(values, np.int64).astype(np.uint64)) for values in (sums, counts))
    return [Tallies(*own) for own in zip(*shares, strict=True)]


def bit_shares(values, width=16):
    return split_bits(ring(width).to_bits(np.asarray(values, np.uint32)), np.random.default_rng(0))


def test_sizes_and_inertia_are_exact_and_only_there_when_shown():
    rows = np.vstack([blobs(np.random.default_rng(0), 60, 2, 2) // 2, [[TOP, TOP]] * 2])
    start = rows[[0, 1, -1]]
    summary, labels = run_job(rows, 3, start, show_sizes=True, show_inertia=True)
    assert summary.blank.tolist() == [False, False, True]
    assert summary.sizes.tolist() == [*np.bincount(labels)[:2], 0] and not summary.centroids[2].any()
    assert summary.inertia == inertia_of(rows[:-2], summary.centroids, labels[:-2])
    plain, _ = run_job(rows, 3, start, max_iter=1)
    assert plain.sizes is None and plain.inertia is None


def test_small_leaves_join_their_neighbours_and_the_means_are_taken_again():
    """Each of three groups starts as three small leaves. A stray pair of rows has a leaf of its own."""
    rng, centres = np.random.default_rng(1), np.array([[8000, 8000], [8000, 50000], [50000, 30000]])
    rows = np.vstack([centres.repeat(27, axis=0) + rng.integers(-2000, 2000, (81, 2)), [[60000, 40000]] * 2])
    summary, labels = run_job(rows, 10, rows[[*range(0, 81, 9), -1]], max_iter=2, **LEAVES)
    shown = np.flatnonzero(~summary.blank)
    assert sorted(summary.sizes[shown]) == [27, 27, 29] and set(labels) == set(shown)
    assert [len(set(labels[group])) for group in (slice(27), slice(27, 54), slice(54, None))] == [1, 1, 1]
    for leaf in shown:
        assert np.abs(summary.centroids[leaf] - rows[labels == leaf].mean(axis=0)).max() <= 0.5
    assert summary.inertia == inertia_of(rows, summary.centroids, labels)


def test_no_row_is_left_in_a_small_leaf():
    """The middle leaf hands its count to the left one, but half of its rows then go to the right one."""
    rows = np.repeat([1000, 10000, 12000, 22000], [10, 6, 6, 30])[:, None]
    summary, labels = run_job(rows, 3, np.array([[11000], [1000], [22000]]), max_iter=1, **LEAVES)
    assert summary.sizes.sum() == len(rows) and not summary.blank[labels].any()


@pytest.mark.parametrize("iterations", [1, 4])
def test_the_accounting_adds_up_to_the_stated_epsilon(iterations):
    """The worst neighbours, priced by OpenDP's composition of each iteration's Gaussian mechanisms."""
    from opendp.combinators import make_composition, make_fix_delta, make_zCDP_to_approxDP

    extents = np.array([TOP, 999, 0])
    privacy = Privacy(0.7, 1e-7, tuple(extents.tolist()))
    mechanisms = []
    for iteration in range(1, iterations + 1):
        own = Noise.of_iteration(privacy, iteration, iterations)
        farthest = np.linalg.norm(np.maximum(own.centre, extents - own.centre))
        stays = np.linalg.norm(extents) / own.sum_deviation
        moves = math.sqrt(2) * math.hypot(farthest / own.sum_deviation, 1 / own.count_deviation)
        mechanisms.append(noise._gaussian(1 / max(stays, moves)))
    epsilon, _ = make_fix_delta(make_zCDP_to_approxDP(make_composition(mechanisms)), privacy.delta).map(1.0)
    assert 0.999 * privacy.epsilon < epsilon <= privacy.epsilon


def noisy_update(setting, sums, counts, old, iteration=0):
    """The opened centroids, small flags and noisy counts."""
    runs = [Run(iteration, False, share, np.zeros(len(counts), np.uint8)) for share in bit_shares(old)]
    (first, first_counts), (second, second_counts) = both(
        lambda party, run, tallies: private.noisy_update(party, setting, run, tallies),
        runs,
        tallies_of(sums, counts),
    )
    return (
        number(first.centroids, second.centroids),
        first.small ^ second.small,
        number(first_counts, second_counts),
    )


def test_each_server_adds_the_whole_noise():
    """So what comes out has twice the variance that the accounting needs."""
    clusters, size, mean = 256, 4000, 50000
    setting = Setting(clusters * size, 1, clusters, max_iter=1, privacy=replace(PRIVACY, extents=(TOP,)))
    sums, counts = np.full((clusters, 1), mean * size), np.full(clusters, size)
    draws = [noisy_update(setting, sums, counts, np.zeros((clusters, 1))) for _ in range(4)]
    means, noisy_counts = (np.concatenate([draw[part].ravel() for draw in draws]) for part in (0, 2))
    wanted = Noise.of_iteration(setting.privacy, 1, 1)
    on_centred_sums = (means - wanted.centre[0]) * noisy_counts - (mean - wanted.centre[0]) * size
    # With 1024 draws, these limits are over five standard errors wide. One server's noise alone gives 0.71.
    assert 0.87 < np.sqrt(np.mean((noisy_counts - size) ** 2) / 2) / wanted.count_deviation < 1.13
    assert 0.87 < np.sqrt(np.mean(on_centred_sums**2.0) / 2) / wanted.sum_deviation < 1.13


def test_noisy_tallies_decide_what_is_small_and_means_stay_in_bounds(monkeypatch):
    extents = (TOP, 1000)
    setting = Setting(5000, 2, 6, max_iter=2, min_cluster_size=50, privacy=Privacy(100, 1e-6, extents))
    # Half of each error comes from each server.
    on_sums = np.array([[0, 0], [-(10**7), 10**7], [10**13, -(10**13)], [0, 0], [0, 0], [2 * 10**5, 0]])
    on_counts = np.array([0, 0, 0, -60, -2000, 100])
    monkeypatch.setattr(Noise, "draw", lambda *_: (on_sums // 2, on_counts // 2))
    counts = np.array([3000, 100, 100, 100, 100, 0])
    sums, old = counts[:, None] * [40000, 500], np.full((6, 2), 7)
    centroids, small, sizes = noisy_update(setting, sums, counts, old, iteration=1)
    assert small.tolist() == [0, 0, 0, 1, 1, 0] and sizes[small == 0].tolist() == [3000, 100, 100, 100]
    assert centroids.tolist() == [[40000, 500], [0, 1000], [TOP, 0], [7, 7], [7, 7], [2000, 0]]

    restarted = noisy_update(setting, sums, counts, old, iteration=0)[0]
    assert np.array_equal(restarted[small == 0], centroids[small == 0])
    assert (np.abs(restarted[small == 1] - [40000, 500]) <= 0.1 * np.array(extents)).all()


def test_a_private_job_finds_plain_clusters_and_labels_by_what_it_shows():
    centres = np.array([[15000, 15000], [50000, 50000]])
    rows = centres.repeat(600, axis=0) + np.random.default_rng(2).integers(-3000, 3000, (1200, 2))
    summary, labels = run_job(rows, 2, max_iter=4, privacy=replace(PRIVACY, epsilon=30), show_sizes=True)
    assert np.abs(np.sort(summary.centroids.astype(int), axis=0) - centres).max() < 1500
    assert summary.iterations == 4 and summary.inertia is None and np.abs(summary.sizes - 600.0).max() < 15
    assert np.array_equal(
        labels, ((rows[:, None] - summary.centroids.astype(int)) ** 2).sum(axis=2).argmin(axis=1)
    )


@pytest.mark.parametrize(
    ("parameters", "opened_bits"),
    [(LEAVES | {"max_iter": 1}, 1), ({"privacy": PRIVACY, "max_iter": 2, "show_sizes": True}, 0)],
    ids=["leaves", "private"],
)
def test_servers_open_nothing_new_and_their_traffic_does_not_depend_on_the_rows(
    monkeypatch, parameters, opened_bits
):
    opened, traffic = spy(monkeypatch, Party, "open"), []
    for rows in (np.zeros((80, 2), int), blobs(np.random.default_rng(3), 80, 2, 4)):
        run_job(rows, 4, log=(log := []), **parameters)
        traffic.append(sorted((side, lane, len(data)) for side, lane, data in log))
    assert traffic[0] == traffic[1]
    assert sum(bits.size for _, bits in opened) == 2 * 2 * opened_bits  # two servers, in two jobs


def test_a_servers_share_of_a_summary_shows_no_size_and_no_blank():
    rng, clusters = np.random.default_rng(4), 256
    setting = Setting(clusters * 64, 1, clusters, min_cluster_size=32, show_sizes=True)
    counts, centroids = rng.integers(64, size=clusters), rng.integers(TOP, size=(clusters, 1))
    none = np.zeros(clusters, np.uint8)
    runs = [FinishedRun(share, none, none[:1], None) for share in bit_shares(centroids)]
    shares = both(
        lambda party, run, tallies: finishing.summarize(party, setting, run, tallies, None),
        runs,
        tallies_of(centroids * counts[:, None], counts),
    )
    assert np.array_equal(shares[0].open(shares[1]).sizes, counts * (counts >= 32))
    for share in shares:
        view = np.vstack(
            [bits_of(share.sizes, setting.count_width), bits_of(share.centroids.T, 16), share.blank]
        )
        assert_unrelated(view, [bits_of(counts, 6), bits_of(centroids.T, 16)])


def test_totals_are_pooled_exactly_and_a_server_cannot_tell_which_are_blank(monkeypatch):
    rng, wide = np.random.default_rng(5), describing.RING
    present = rng.random((3, 1000, 14)) < 0.5  # [owner, coordinate, row]
    values = rng.integers(1 << 24, size=present.shape).astype(np.uint64) * present
    totals = np.array([describing.totals_of(*own) for own in zip(values, present, strict=True)])
    totals[0, 2] += 1 << 70  # as many rows would
    masks = np.frombuffer(rng.bytes(16 * totals.size), wide.dtype).reshape(totals.shape)
    words = [
        share.reshape(3, -1).view(np.uint64).T
        for share in (masks, wide.subtract(wide.from_ints(totals), masks))
    ]
    opened = spy(monkeypatch, Party, "open")
    shares = both(lambda party, own: describing.pool(party, own, 21), words)
    counts = present.sum(axis=(0, 2))
    assert np.array_equal(wide.to_ints(wide.add(*shares)), totals.sum(axis=0) * (counts >= 21))
    assert np.array_equal(totals.sum(axis=0)[1], values.sum(axis=(0, 2))) and not opened
    for share in shares:
        assert_unrelated(bits_of(share), [counts >= 21, bits_of(counts, 4)])
