from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.integer_kmeans import integer_kmeans, nearest
from tests.core.two_parties import both, converse
from tests.core.two_servers import blobs, cluster, number, on_both, opened, tables_of
from veilml_core.best_of_k import Route
from veilml_core.clustering import finishing
from veilml_core.clustering.grid import Grid, split
from veilml_core.clustering.highest import round_robin
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.setting import MAX_ROWS, ProductRoute, Setting
from veilml_core.clustering.shards import LocalShards, shard_spans
from veilml_core.cost import Network
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.ot_setup import start_ot
from veilml_core.products import Factors
from veilml_core.ring import ring
from veilml_protos.checkpoint_pb2 import KMeansCheckpoint
from veilml_services.runner.jobs.kmeans_checkpoints import decode_checkpoint, encode_checkpoint

seeds = st.integers(0, 2**32).map(np.random.default_rng)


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
    equal_bytes = np.frombuffer(first[-4000:], np.uint8) == np.frombuffer(second[-4000:], np.uint8)
    assert equal_bytes.mean() < 3 / 256


@settings(max_examples=12)
@given(
    seeds,
    st.integers(1, 9),
    st.integers(1, 4),
    st.sampled_from([8, 13, 16, 22]),
    st.sampled_from([2, 4, 16]),
    st.sampled_from([0, 0, 200]),
)
def test_all_routes_equal_the_integer_reference(rng, clusters, columns, bits, base, tolerance):
    rows = blobs(rng, int(rng.choice([9, 63, 64, 150])), columns, clusters, bits, spread=0.3)
    start = rng.integers(1 << bits, size=(clusters, columns))
    centroids, labels, iterations = integer_kmeans(rows, start, 4, tolerance)
    for route, products in zip([*Route, None], [None, *ProductRoute], strict=True):
        got = cluster(
            rows,
            clusters,
            start,
            bits=bits,
            base=base,
            route=route,
            products=products,
            max_iter=4,
            tol_steps=tolerance,
        )
        assert (got[0] == centroids * ~got[3][:, None]).all() and (got[1] == labels).all()
        assert got[2] == iterations


@pytest.mark.parametrize("resident_bytes", [0, 1 << 30])
def test_shards_with_swapped_roles_in_memory_or_not(resident_bytes, monkeypatch):
    monkeypatch.setattr("veilml_core.clustering.shards._MOST_ROWS", 2500)
    rows, shards = (
        blobs(np.random.default_rng(1), 4500, 2, 4),
        partial(LocalShards, resident_bytes=resident_bytes),
    )
    expected, got = integer_kmeans(rows, rows[:4], 2), cluster(rows, 4, rows[:4], shards=shards, max_iter=2)
    assert (got[0] == expected[0]).all() and (got[1] == expected[1]).all()


def test_more_shards_than_lanes_with_lattice_products_and_silent_ots(monkeypatch):
    monkeypatch.setattr("veilml_core.clustering.shards._MOST_ROWS", 250)
    monkeypatch.setattr("veilml_core.clustering.peers._LEAST_SILENT_GAIN", -1)
    rows = blobs(np.random.default_rng(5), 1500, 3, 3)
    got = cluster(rows, 3, rows[:3], max_iter=1, products=ProductRoute.LATTICE)
    expected = integer_kmeans(rows, rows[:3], 1)
    assert (got[0] == expected[0]).all() and (got[1] == expected[1]).all()


@given(seeds, st.integers(2, 7), st.integers(18, 59))
def test_a_round_robin_finds_the_first_best(rng, candidates, width):
    top = (1 << width - 1) - 1
    scores = rng.choice([0, 1, top // 2, top - 1, top], size=(candidates, 40))
    shares = split((scores[1:] - scores[0]).astype(np.uint64))
    own = [share.astype(ring(width).dtype) for share in shares]
    first, second = both(lambda party, share: round_robin(party, ring(width), share), own)
    assert (first ^ second == (np.arange(candidates)[:, None] == scores.argmax(axis=0))).all()


@given(st.integers(1, MAX_ROWS), st.integers(1, 32), st.integers(1, 64))
def test_shards_cover_the_rows_evenly(rows, columns, groups):
    spans = shard_spans(Setting(rows, columns, 1), groups)
    sizes = [span.stop - span.start for span in spans]
    assert [span.start for span in spans] == [0, *np.cumsum(sizes)[:-1]] and sum(sizes) == rows
    assert 1 <= min(sizes) >= max(sizes) - 1 and max(sizes) * columns <= 1 << 20
    assert len(spans) % groups == 0 or rows < groups


def test_a_job_resumed_from_any_checkpoint_ends_the_same():
    rows = blobs(np.random.default_rng(2), 40, 2, 3, spread=0.3)
    setting, tables = Setting(40, 2, 3, max_iter=2, n_init=2, min_cluster_size=1), tables_of(rows)
    starts = split(rows[:3].astype(np.uint64))

    def server(side, peers):
        lloyd = Lloyd(peers, setting, LocalShards(peers, setting, tables[side]), starts[side])
        saved = [encode_checkpoint(state, setting) for state in lloyd.steps()]
        states = [decode_checkpoint(data, setting) for data in saved]
        return [lloyd.finish([state, *lloyd.steps(state)][-1]) for state in states]

    for summaries in zip(*on_both(server), strict=True):
        for got, expected in zip(opened(summaries, tables), integer_kmeans(rows, rows[:3], 2), strict=False):
            assert np.array_equal(got, expected)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"version": 3}, Reason.UNSUPPORTED_VERSION),
        ({"finished_runs": 1}, Reason.MALFORMED_MESSAGE),
        ({"run": {"centroids": bytes(13), "small": bytes(1)}}, Reason.MALFORMED_MESSAGE),
        ({"run": {"centroids": bytes(12), "small": b""}}, Reason.MALFORMED_MESSAGE),
        ({"run": {"centroids": bytes(12), "small": bytes(1), "iteration": 301}}, Reason.MALFORMED_MESSAGE),
        ({"trailing": b"\xff"}, Reason.MALFORMED_MESSAGE),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(fields, reason):
    good, setting = {"version": 2, "run": {"centroids": bytes(12), "small": bytes(1)}}, Setting(40, 2, 3)
    assert decode_checkpoint(KMeansCheckpoint(**good).SerializeToString(), setting).run
    trailing = (fields := good | fields).pop("trailing", b"")
    with pytest.raises(VeilError) as caught:
        decode_checkpoint(KMeansCheckpoint(**fields).SerializeToString() + trailing, setting)
    assert caught.value.reason is reason


@pytest.mark.parametrize(("bits", "columns"), [(8, 1), (16, 3), (24, 300)])
def test_the_inertia_is_exact_also_past_64_bits(bits, columns):
    rng = np.random.default_rng(bits)
    rows = rng.choice([0, (1 << bits) - 1, 77], size=(300, columns))
    setting, tables = Setting(*rows.shape, 2, bits), tables_of(rows)
    wide, starts = setting.inertia_ring, split(rows[:2].astype(np.uint64))

    def server(side, peers):
        lloyd = Lloyd(peers, setting, LocalShards(peers, setting, tables[side]), starts[side])
        centroids = next(lloyd.steps()).run.centroids
        tallies, norms = lloyd.label(centroids)
        return wide.add(norms, peers.run(finishing.cost, setting, centroids, tallies))

    expected = ((rows - rows[nearest(rows, rows[:2])]).astype(object) ** 2).sum()
    assert wide.to_ints(wide.add(*on_both(server))) == [expected] and (wide.width > 64) == (bits == 24)


def test_fewer_distinct_rows_than_clusters():
    centroids, labels, _, blank = cluster(np.array([[0]] * 10 + [[65535]] * 10), 3, min_cluster_size=5)
    assert sorted(centroids[~blank, 0]) == [0, 65535] and blank.sum() == 1
    assert (centroids[labels, 0] == [0] * 10 + [65535] * 10).all()


def test_small_clusters_are_blanked():
    rows = np.array([[100]] * 5 + [[60000]] * 4)
    centroids, _, _, blank = cluster(rows, 2, rows[[0, -1]], min_cluster_size=5)
    assert centroids.tolist() == [[100], [0]] and blank.tolist() == [False, True]


def test_a_centroid_made_from_one_row_stays_blank_when_others_join_it():
    rows = np.array([[0]] * 50 + [[480]] * 10 + [[600]])
    _, labels, _, blank = cluster(rows, 2, np.array([[0], [1000]]), min_cluster_size=5, max_iter=1)
    assert (labels == 1).sum() == 11 and blank.tolist() == [False, True]


def test_the_best_of_several_runs_is_kept():
    rows = blobs(np.random.default_rng(3), 60, 2, 5, spread=0.3)
    setting, tables = Setting(60, 2, 4, n_init=4, max_iter=1, min_cluster_size=1), tables_of(rows)

    def server(side, peers):
        lloyd = Lloyd(peers, setting, LocalShards(peers, setting, tables[side]))
        states = list(lloyd.steps())
        return [state.run.centroids for state in states if state.run and state.run.iteration], lloyd.finish(
            states[-1]
        )

    (first_runs, first), (second_runs, second) = on_both(server)
    runs = list(map(number, first_runs, second_runs))
    inertias = [((rows - run[nearest(rows, run)]) ** 2).sum() for run in runs]
    assert len(runs) == 4 and (opened((first, second), tables)[0] == runs[np.argmin(inertias)]).all()


def test_traffic_has_one_outline_and_looks_uniform_for_any_data():
    outlines = []
    for rows in (np.zeros((300, 2), int), blobs(np.random.default_rng(4), 300, 2, 3)):
        log = []
        cluster(rows, 3, log=log, max_iter=1)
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
    for bad in [((0, 1), (0, 1e9)), ((2, 1),), ((0, np.inf),), ((0, np.nan),), ((1e18, 1e18 + 256),), ()]:
        with pytest.raises(InputError):
            Grid.fitting(bad)
    for row in ([1e9 - 1, 0.0], [1e9, np.nan]):
        with pytest.raises(InputError):
            grid.encode(np.array([row]))


def test_servers_of_two_protocol_versions_fail_before_any_work():
    def older(link):
        return link.run(partial(start_ot, session=b"job", first=False))

    with pytest.raises(VeilError) as caught:
        converse(lambda link: Peers(link, b"job", True, Network()), older)
    assert caught.value.reason is Reason.INCONSISTENT_OT
