from functools import partial
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.integer_kmeans import integer_kmeans, nearest
from tests.core.two_parties import both, converse
from veilml_core.best_of_k import Network, Route
from veilml_core.clustering.grid import Grid, split, with_norms
from veilml_core.clustering.lloyd import START, Lloyd
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.seeding import seed
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import Checkpoint, Summary
from veilml_core.errors import InputError
from veilml_core.products import Factors

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def on_both(function, log=None):
    def side(index, link):
        return function(index, Peers(link, b"job", index == 0, Network()))

    return converse(partial(side, 0), partial(side, 1), log)


def shared_rows(rows):
    return split(with_norms(rows.T.astype(np.uint64)))


def opened(first, second):
    centroids, blank, iterations = Summary.from_bytes(first[0].to_bytes()).open(second[0])
    return centroids.astype(np.int64), first[1] ^ second[1], iterations, blank


def cluster(rows, clusters, start=None, log=None, **terms):
    setting = Setting(*rows.shape, clusters, **{"min_size": 1} | terms)
    shares, starts = shared_rows(rows), (None, None) if start is None else split(start.astype(np.uint64))

    def server(index, peers):
        lloyd = Lloyd(peers, setting, shares[index], starts[index])
        return lloyd.finish(list(lloyd.steps())[-1])

    return opened(*on_both(server, log))


def blobs(rng, rows, columns, clusters, bits=16, spread=0.05):
    centres = rng.random((clusters, columns))
    points = centres[rng.integers(clusters, size=rows)] + rng.normal(0, spread, (rows, columns))
    return np.rint(points.clip(0, 1) * ((1 << bits) - 1)).astype(np.int64)


@pytest.mark.parametrize("base", [2, 4, 16])
@given(seeds, st.integers(8, 24), st.integers(20, 64), st.integers(1, 30))
def test_products(base, rng, bits, width, rows):
    factors = rng.choice([0, 1, (1 << bits) - 1, rng.integers(1 << bits)], size=(3, 2)).astype(np.uint64)
    columns = rng.integers(2**64, size=(1, 2, rows), dtype=np.uint64)

    def side(party, own_factors, own_columns):
        return Factors(party, own_factors, bits, base).multiply(party, own_columns, width)

    error = sum(both(side, split(factors), split(columns))) - factors @ columns[0]
    assert not (error << 64 - width).any()


def test_two_products_with_the_same_factors_share_no_pad():
    log, zeros = [], np.zeros((1, 1, 500), np.uint64)

    def side(party):
        factors = Factors(party, zeros[..., 0], 16)
        factors.multiply(party, zeros, 32)
        factors.multiply(party, zeros, 32)

    both(side, log=log)
    first, second = [data for side, _, data in log if side == 0][-2:]
    assert first[-1000:] != second[-1000:]


@settings(max_examples=12)
@given(
    seeds,
    st.integers(1, 9),
    st.integers(1, 4),
    st.sampled_from([8, 13, 16, 22]),
    st.sampled_from([2, 4, 16]),
    st.sampled_from([0, 0, 200]),
)
def test_both_routes_equal_the_integer_reference(rng, clusters, columns, bits, base, tolerance):
    rows = blobs(rng, int(rng.choice([9, 63, 64, 150])), columns, clusters, bits, spread=0.3)
    start = rng.integers(1 << bits, size=(clusters, columns))
    centroids, labels, iterations = integer_kmeans(rows, start, 4, tolerance)
    for route in Route:
        got = cluster(
            rows, clusters, start, bits=bits, base=base, route=route, max_iterations=4, tolerance=tolerance
        )
        assert (got[0] == centroids * ~got[3][:, None]).all() and (got[1] == labels).all()
        assert got[2] == iterations


def test_many_chunks_with_swapped_roles():
    rows = blobs(np.random.default_rng(1), 9000, 2, 4)
    expected, got = integer_kmeans(rows, rows[:4], 2), cluster(rows, 4, rows[:4], max_iterations=2)
    assert (got[0] == expected[0]).all() and (got[1] == expected[1]).all()


def test_a_resumed_job_ends_the_same():
    rows = blobs(np.random.default_rng(2), 100, 2, 3, spread=0.3)
    setting, shares, starts = Setting(100, 2, 3), shared_rows(rows), split(rows[:3].astype(np.uint64))

    def interrupted(index, peers):
        return list(islice(Lloyd(peers, setting, shares[index], starts[index]).steps(START), 2))[
            -1
        ].to_bytes()

    def resumed(index, peers):
        lloyd = Lloyd(peers, setting, shares[index], starts[index])
        return lloyd.finish(list(lloyd.steps(Checkpoint.from_bytes(saved[index])))[-1])

    saved = on_both(interrupted)
    for got, expected in zip(opened(*on_both(resumed)), integer_kmeans(rows, rows[:3]), strict=False):
        assert np.array_equal(got, expected)


def test_seeding_picks_distinct_rows_in_proportion_to_their_distance():
    rows = np.array([[0], [0], [0], [65535], [65535], [30000]])
    shares = shared_rows(rows)
    picks = sum(
        np.array(s)
        for s in on_both(lambda i, peers: [seed(peers, Setting(6, 1, 3), shares[i]) for _ in range(25)])
    )
    assert (np.sort(picks[..., 0]) == [0, 30000, 65535]).all()
    assert len(set(picks[:, 0, 0])) > 1


def test_fewer_distinct_rows_than_clusters():
    centroids, labels, _, blank = cluster(np.array([[0]] * 10 + [[65535]] * 10), 3, min_size=5)
    assert sorted(centroids[~blank, 0]) == [0, 65535] and blank.sum() == 1
    assert (centroids[labels, 0] == [0] * 10 + [65535] * 10).all()


def test_small_clusters_are_blanked():
    rows = np.array([[100]] * 5 + [[60000]] * 4)
    centroids, _, _, blank = cluster(rows, 2, rows[[0, -1]], min_size=5)
    assert centroids.tolist() == [[100], [0]] and blank.tolist() == [False, True]


def test_a_centroid_made_from_one_row_stays_blank_when_others_join_it():
    rows = np.array([[0]] * 50 + [[480]] * 10 + [[600]])
    _, labels, _, blank = cluster(rows, 2, np.array([[0], [1000]]), min_size=5, max_iterations=1)
    assert (labels == 1).sum() == 11 and blank.tolist() == [False, True]


def test_the_best_of_several_runs_is_kept():
    rows = blobs(np.random.default_rng(3), 60, 2, 5, spread=0.3)
    setting, shares = Setting(60, 2, 4, runs=4, max_iterations=1, min_size=1), shared_rows(rows)

    def server(index, peers):
        lloyd = Lloyd(peers, setting, shares[index])
        states = list(lloyd.steps())
        return [
            state.centroids for state in states if state.iteration and state.centroids.size
        ], lloyd.finish(states[-1])

    (first_runs, first), (second_runs, second) = on_both(server)
    runs = [np.tensordot(1 << np.arange(16), a ^ b, 1) for a, b in zip(first_runs, second_runs, strict=True)]
    inertias = [((rows - run[nearest(rows, run)]) ** 2).sum() for run in runs]
    assert len(runs) == 4 and (opened(first, second)[0] == runs[np.argmin(inertias)]).all()


def test_traffic_has_one_outline_and_looks_uniform_for_any_data():
    outlines = []
    for rows in (np.zeros((300, 2), int), blobs(np.random.default_rng(4), 300, 2, 3)):
        log = []
        cluster(rows, 3, log=log, max_iterations=1)
        outlines.append(
            [(side, lane, len(data)) for side, lane, data in sorted(log, key=lambda frame: frame[:2])]
        )
        for _, _, data in log:
            bits = np.unpackbits(np.frombuffer(data, np.uint8))
            assert abs(bits.mean() - 0.5) < 3 / np.sqrt(bits.size) + 8 / bits.size
    assert outlines[0] == outlines[1]


def test_the_grid_keeps_every_column_accurate_or_says_why_not():
    bounds = ((1e9, 1e9 + 1), (0.0, 500.0))
    grid, rows = Grid.fitting(bounds), np.array([[1e9 + 0.123456, 321.0], [1e9 + 1, 0.0]])
    assert (np.abs(grid.decode(grid.encode(rows).T) - rows) < [1e-4, 500e-4]).all()
    assert Grid.fitting(((0, 1), (0, 1e9)), standardize=True).bits == 16
    for bad in [((0, 1), (0, 1e9)), ((1, 1),), ((0, np.inf),), ((0, np.nan),), ((1e18, 1e18 + 256),), ()]:
        with pytest.raises(InputError):
            Grid.fitting(bad)
    for row in ([1e9 - 1, 0.0], [1e9, np.nan]):
        with pytest.raises(InputError):
            grid.encode(np.array([row]))
