import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans as PlainKMeans

import veilml
from tests.clustering.jobs import SQUARE, assert_exact, bounds_of, finish, points, propose, start

SETS = {"lsun": 3, "hepta": 7, "s1": 15}


def public_rows(shared, name):
    return np.loadtxt(shared / "data" / "clustering" / f"{name}.csv", delimiter=",", skiprows=1)[:, :-1]


def inertia_ratio(owners, rows, clusters, runs):
    """Our median inertia with default seeding, over scikit-learn's."""
    ours = []
    for _ in range(runs):
        result, labels = finish(owners, start(owners, rows, clusters, bounds_of(rows), min_cluster_size=1))
        ours.append(((rows - result.cluster_centers_[labels]) ** 2).sum())
    plain = [PlainKMeans(clusters, random_state=seed).fit(rows).inertia_ for seed in range(10)]
    return np.median(ours) / np.median(plain)


@pytest.mark.parametrize("route", ["garbled", "lookups"])
@pytest.mark.parametrize("name", SETS)
def test_one_start_gives_scikit_learns_result_and_the_integer_one(shared, alice, bob, name, route):
    rows, clusters = public_rows(shared, name), SETS[name]
    first = rows[np.linspace(0, len(rows) - 1, clusters).astype(int)]
    job = start([alice, bob], rows, clusters, bounds_of(rows), init=first, route=route)
    result, labels = finish([alice, bob], job)
    plain = PlainKMeans(clusters, init=first, n_init=1, tol=0, algorithm="lloyd").fit(rows)
    assert (labels == plain.labels_).mean() >= 0.999
    assert (np.abs(result.cluster_centers_ - plain.cluster_centers_) <= 1e-4 * np.ptp(rows, axis=0)).all()
    assert_exact(result, labels, rows, first)


def test_default_seeding_is_as_good_as_scikit_learns(shared, alice):
    assert inertia_ratio([alice], public_rows(shared, "hepta"), SETS["hepta"], runs=10) < 1.05


@pytest.mark.parametrize("base", [2, 4, 16])
def test_each_base_with_a_tolerance(alice, base):
    rows = points(80)
    assert_exact(
        *finish([alice], start([alice], rows, 3, init=rows[:3], base=base, tol=0.02)), rows, rows[:3]
    )


def test_fewer_distinct_rows_than_clusters(alice, bob):
    rows = np.repeat([[0], [1]], 10, axis=0)
    result, labels = finish([alice, bob], start([alice, bob], rows, 3, {"x": (0, 1)}))
    assert np.array_equal(result.cluster_centers_[labels], rows)
    assert result.blank_.sum() == 1 and "1 cluster is blank" in result.notes[0]


def test_a_cluster_under_the_minimum_size_is_blank(alice):
    rows = np.repeat([[1, 1], [9, 9]], [5, 4], axis=0)
    result, labels = finish([alice], start([alice], rows, init=rows[[0, -1]]))
    assert result.blank_.tolist() == [False, True] and np.isnan(result.cluster_centers_[1]).all()
    assert labels.tolist() == [0] * 5 + [1] * 4


def test_the_best_of_several_runs(alice):
    rows = np.repeat([[1, 1], [5, 9], [9, 1]], 8, axis=0)
    result, labels = finish([alice], start([alice], rows, 3, n_init=2))
    assert np.allclose(result.cluster_centers_[labels], rows, atol=1e-3) and result.job.run == 2


def test_owners_of_different_columns(alice, bob):
    rows = np.random.default_rng(1).random((60, 3)) * 10
    table = pd.DataFrame(rows, columns=list("xyz")).assign(id=range(60))
    held = {alice.account: ["z", "x"], bob.account: ["y"]}
    job = alice.propose(veilml.KMeans(3, init=rows[:3]), SQUARE | {"z": (0, 10)}, held)
    alice.join(job, table[["id", "z", "x"]], ids="id")
    bob.join(job.id, rows[:, 1:2], ids=[str(number) for number in range(60)])
    for owner in (alice, bob):
        result = owner.result(job)
        assert_exact(result, result.labels_, rows, rows[:3])


def test_seeding_by_columns_adds_up_the_owners_norms(alice, bob):
    rows = np.repeat([[1, 1], [1, 9], [9, 1], [9, 9]], 5, axis=0)
    job = alice.propose(veilml.KMeans(4, max_iter=1), SQUARE, {alice.account: ["x"], bob.account: ["y"]})
    alice.join(job, rows[:, :1], ids=range(20))
    bob.join(job, rows[:, 1:], ids=range(20))
    result = bob.result(job)
    assert np.allclose(result.cluster_centers_[result.labels_], rows, atol=1e-3)


@pytest.mark.parametrize("standardize", [False, True])
def test_far_bounds_and_unequal_columns_stay_accurate(alice, standardize):
    bounds = {"x": (1e9, 1e9 + 1), "y": (0, 400)}
    rows = points(50) * [0.1, 40] + [1e9, 0]
    result, _ = finish([alice], start([alice], rows, 1, bounds, standardize=standardize))
    assert (np.abs(result.cluster_centers_[0] - rows.mean(axis=0)) < [1e-4, 400e-4]).all()


def test_fifty_megabytes_of_rows(alice):
    rows = np.random.default_rng(2).random((1_100_000, 5))
    job = propose([alice], 1, dict.fromkeys("abcde", (0, 1)), init=rows[:1], max_iter=1, bits=8, base=2)
    sent = []
    alice.join(job, rows, progress=lambda done, total: sent.append(total))
    result = alice.result(job)
    assert sent[0] > 100e6 and len(result.labels_) == len(rows) and not result.labels_.any()
    assert np.allclose(result.cluster_centers_[0], rows.mean(axis=0), atol=4e-3)
