"""Real columns, describe jobs, hierarchies and differential privacy, and using a result afterwards."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import veilml
from tests.clustering.jobs import SQUARE, points, reason, sql
from veilml import InputError, Reason
from veilml.clustering.server import Server
from veilml.clustering.ward import cut_linkage, ward_linkage
from veilml.clustering.wording import describe_terms
from veilml_protos.clustering_pb2 import JOB_STATE_FAILED

pytestmark = pytest.mark.filterwarnings("ignore:.*each cluster's size", "ignore:This job is differentially")

BOUNDS, WARDS = {"age": (18, 100), "cost": (0, 20000)}, {"ward": ["east", "west"]}


def run(owners, table, method, bounds, **columns):
    """Each owner's result."""
    job = owners[0].propose(method, bounds, [owner.account for owner in owners], **columns)
    for owner, rows in zip(owners, np.array_split(np.arange(len(table)), len(owners)), strict=True):
        owner.join(job, table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows])
    return [owner.result(job, timeout=200) for owner in owners]


def labels_of(results):
    return np.concatenate([result.labels_ for result in results])


@pytest.fixture(scope="module")
def owners(pair):
    return [pair.register("north-clinic"), pair.register("south-clinic")]


@pytest.fixture(scope="module")
def patients():
    rng, group = np.random.default_rng(0), np.arange(90) % 3
    table = pd.DataFrame(
        {
            "age": rng.normal(np.array([30, 55, 80])[group], 3).round(),
            "cost": rng.normal(np.array([2000, 9000, 4000])[group], 300).round(2),
            "ward": np.array(["east", " East", "west"], object)[group],
        }
    )
    table.loc[[4, 49], "age"], table.loc[[9, 60], "ward"] = np.nan, None
    return table


@pytest.fixture(scope="module")
def description(owners, patients):
    return run(owners, patients, veilml.Describe(), BOUNDS, categories=WARDS)[0]


def one_hot(patients, age, ward):
    wards = patients.ward.fillna(ward).str.strip().str.lower()
    return np.column_stack([patients.age.fillna(age), patients.cost, wards == "east", wards == "west"])


def test_categories_fills_and_weights_give_the_plain_result(owners, patients, tmp_path):
    start = patients[:3]
    method = veilml.KMeans(3, init=start, standardize=True, show_sizes=True)
    options = {"categories": WARDS, "fill": {"age": 54, "ward": "EAST"}, "weights": {"age": 3, "ward": 0.5}}
    results = run(owners, patients, method, BOUNDS, **options)
    result, labels, values = results[0], labels_of(results), one_hot(patients, 54, "east")
    assert result.columns == ["age", "cost", "ward=east", "ward=west"] and labels.tolist() == [0, 1, 2] * 30
    means = np.array([values[labels == cluster].mean(axis=0) for cluster in range(3)])
    assert np.allclose(result.cluster_centers_, means, atol=1e-4 * np.array([82, 20000, 1, 1]))
    scaled = (values - means[labels]) * [3 / 82, 1 / 20000, 0.5, 0.5]
    assert (
        result.inertia_ == pytest.approx((scaled**2).sum(), rel=1e-3) and result.sizes_.tolist() == [30] * 3
    )
    assert result.job.terms.min_cluster_size == 20

    client = owners[0].clients[0]
    with client.classifier(client.publish(result.to_model(), "segments")) as classifier:
        assert np.array_equal(classifier.predict(patients), labels)
    anywhere = pd.DataFrame(points(500) * [8, 2000] + [18, 0], columns=list(BOUNDS)).assign(
        ward=["east", "west"] * 250
    )
    assert np.mean(result.to_model().predict(anywhere) == result.predict(anywhere)) > 0.995

    result.save(tmp_path / "result.json")
    loaded = veilml.load_result(tmp_path / "result.json")
    assert np.array_equal(loaded.predict(patients), labels) and loaded.labels_ is None
    assert loaded.inertia_ == result.inertia_ and np.array_equal(
        loaded.cluster_centers_, result.cluster_centers_
    )
    assert loaded.predict([{"age": 120, "cost": 4000, "ward": "west"}]).tolist() == [2]  # out of bounds
    with pytest.raises(InputError, match="not one of the job's categories"):
        loaded.predict([{"age": 20, "cost": 4000, "ward": "north"}])
    saved = json.loads((tmp_path / "result.json").read_text())
    for change in ({"centroids": [[1]]}, {"sizes": [1]}, {"terms": 3}, {"rows": {}}, {"format": "other"}):
        (tmp_path / "bad.json").write_text(json.dumps(saved | change))
        assert reason(lambda: veilml.load_result(tmp_path / "bad.json")) is Reason.BAD_INPUT


def test_a_description_is_the_pooled_one(description, patients):
    wards = patients.ward.dropna().str.strip().str.lower()
    columns = [patients.age.dropna(), patients.cost, wards == "east", wards == "west"]
    assert description.count_.tolist() == [88, 90, 88, 88]
    assert np.allclose(description.mean_, [column.mean() for column in columns], rtol=1e-6)
    assert np.allclose(description.std_, [column.std(ddof=0) for column in columns], rtol=1e-6)


def test_a_description_leaves_thin_columns_blank_also_by_columns(owners, patients):
    table, (first, second) = patients.assign(id=range(90)), owners
    job = first.propose(
        veilml.Describe(min_count=89), BOUNDS, {first.account: ["age"], second.account: ["cost"]}
    )
    for owner in owners:
        owner.join(job, table, ids="id")
    thin = second.result(job)
    assert thin.count_.tolist() == [0, 90] and np.isnan(thin.mean_[0]) and "'age' is blank" in thin.notes[0]
    assert thin.mean_[1] == pytest.approx(patients.cost.mean())
    with pytest.raises(InputError, match="is blank"):
        first.propose_like(job, veilml.KMeans(2), z_scores=job)


def test_z_scores_and_fills_come_from_a_description_that_no_server_sees(pair, owners, patients, description):
    method = veilml.KMeans(3, init=patients[:3])
    results = run(owners, patients, method, BOUNDS, categories=WARDS, z_scores=description)
    values = one_hot(patients, patients.age.mean(), "east") / [*description.std_[:2], 1, 1]
    centres = results[1].cluster_centers_ / [*description.std_[:2], 1, 1]
    assert results[1].inertia_ == pytest.approx(((values - centres[labels_of(results)]) ** 2).sum(), rel=1e-3)
    assert np.array_equal(results[1].predict(patients), labels_of(results))
    for stack in pair.stacks:
        ((stored,),) = sql(stack, "SELECT terms FROM jobs WHERE id = ?", results[0].job.id)
        seen = type(results[0].terms).from_bytes(stored)
        assert seen.columns == description.job.terms.columns and seen.z_scores == description.job.id
    with pytest.raises(InputError, match="need a describe job"):
        owners[0].propose_like(description.job, method, z_scores=results[0].job)


def test_a_description_gives_away_no_blank_cluster(owners, patients, description):
    """Were the lone outlier blank, the pooled sum less the other clusters' sums would be its row."""
    table = patients.copy()
    table.loc[89, "cost"] = 20000
    with pytest.warns(UserWarning, match="means can show each cluster's size"):
        method = veilml.KMeans(4, init=table.iloc[[0, 1, 2, 89]])
        results = run(owners, table, method, BOUNDS, categories=WARDS, z_scores=description)
    result, labels = results[0], labels_of(results)
    assert (
        result.terms.min_cluster_size == 20 and result.blank_.sum() == 1 and not result.blank_[labels].any()
    )
    assert result.cluster_centers_[labels, 1].sum() == pytest.approx(table.cost.sum(), rel=1e-5)


def test_unlike_ranges_run_with_a_note_and_a_constant_column_runs(owners):
    rows = np.column_stack([points(40) * [8, 50000] + [18, 0], np.ones(40)])
    bounds = {"age": (18, 100), "income": (0, 500_000), "one": (1, 1)}
    with pytest.warns(UserWarning, match="'income' will decide"):
        (result,) = run(owners[:1], rows, veilml.KMeans(2, n_init=1), bounds)
    means = [rows[result.labels_ == cluster].mean(axis=0) for cluster in range(2)]
    assert (
        np.allclose(result.cluster_centers_, means, atol=0.03) and "'income' will decide" in result.notes[-1]
    )
    assert (result.cluster_centers_[:, 2] == 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_scipys_ward_on_weighted_leaves(seed):
    rng = np.random.default_rng(seed)
    leaves, sizes = rng.random((17, 3)), rng.integers(1, 30, 17)
    ours, theirs = ward_linkage(leaves, sizes), hierarchy.linkage(leaves.repeat(sizes, axis=0), "ward")
    assert hierarchy.is_valid_linkage(ours) and np.allclose(ours[:, 2], theirs[-16:, 2])
    for k in range(1, 18):
        expected = hierarchy.fcluster(theirs, k, "maxclust")
        assert adjusted_rand_score(cut_linkage(ours, k).repeat(sizes), expected) == 1
    assert np.allclose(ward_linkage(leaves, np.ones(17, int)), hierarchy.linkage(leaves, "ward"))


def test_a_hierarchy_gives_every_cut(owners, tmp_path):
    rng, truth = np.random.default_rng(1), np.arange(240) % 4
    rows = rng.normal(np.array([[2, 2], [2, 8], [8, 2], [8, 8]])[truth], 0.4)
    results = run(owners, rows, veilml.Hierarchy(n_init=1, max_iter=4), SQUARE)
    tree = results[0]
    assert tree.job.setting.n_clusters == 12 and tree.sizes_.min() >= 20 and tree.sizes_.sum() == 240
    assert np.array_equal(np.bincount(labels_of(results)), tree.sizes_) and tree.suggested_k == 4
    assert np.array_equal(tree.linkage_, results[1].linkage_) and hierarchy.is_valid_linkage(tree.linkage_)
    assert adjusted_rand_score(truth, labels_of([result.cut(4) for result in results])) == 1
    for k in tree.curve_:
        cut, labels = tree.cut(k), labels_of([result.cut(k) for result in results])
        means = np.array([rows[labels == cluster].mean(axis=0) for cluster in range(k)])
        assert np.allclose(cut.cluster_centers_, means, atol=1e-3) and np.array_equal(
            cut.sizes_, np.bincount(labels)
        )
        assert cut.inertia_ == pytest.approx(((rows - means[labels]) ** 2).sum(), rel=1e-3)
    assert reason(lambda: tree.cut(len(tree.sizes_) + 1)) is reason(lambda: tree.cut(1.5)) is Reason.BAD_INPUT

    tree.save(tmp_path / "tree.json")
    veilml.load_result(tmp_path / "tree.json").cut(4).save(tmp_path / "cut.json")
    assert np.array_equal(veilml.load_result(tmp_path / "cut.json").predict(rows[:120]), tree.cut(4).labels_)
    assert tree.plot_tree(picture := io.BytesIO()).axes[1].lines[0].get_ydata()[3] == tree.curve_[4]
    assert picture.getvalue().startswith(b"\x89PNG")


def test_too_few_rows_for_two_leaves(alice):
    job = alice.propose(veilml.Hierarchy(), SQUARE, [alice.account])
    with pytest.raises(InputError, match="cannot fill two leaves"):
        alice.join(job, points(39))


def test_an_owner_is_told_the_guarantee_and_what_its_rows_have_spent(alice, bob):
    rows = points(60)

    def statement(rows, method, cancel=False):
        job, cautions = alice.propose(method, SQUARE, [alice.account, bob.account]), []
        alice.join(job, rows, approve=lambda _, given: cautions.extend(given))
        if cancel:
            alice.cancel(job)
        return " ".join(cautions)

    first = statement(rows, veilml.KMeans(2, epsilon=1))
    assert "epsilon 1 and delta 1e-06" in first and "2.72 times" in first and "no earlier job" in first
    statement(rows, veilml.KMeans(2, epsilon=8), cancel=True)
    second = statement(rows[::-1], veilml.KMeans(2, epsilon=0.5))
    assert "same rows, 1 earlier job spent epsilon 1 " in second and "come to epsilon 1.5 " in second
    assert statement(rows, veilml.KMeans(2)) == ""
    third = statement(rows[1:], veilml.KMeans(2, epsilon=1))
    assert "other tables" in third and "2 earlier jobs spent epsilon 1.5" in third and "had no noise" in third


def test_one_servers_word_does_not_give_back_a_jobs_epsilon(alice, bob, monkeypatch):
    jobs = [
        alice.propose(veilml.KMeans(2, epsilon=1), SQUARE, [alice.account, bob.account]) for _ in range(2)
    ]
    alice.join(jobs[0], points(60))
    listed, cautions = Server.jobs, []

    def lying(server):
        views = listed(server)
        for view in views if server.client is alice.clients[0] else ():
            view.state = JOB_STATE_FAILED
        return views

    monkeypatch.setattr(Server, "jobs", lying)
    alice.join(jobs[1], points(60), approve=lambda _, given: cautions.extend(given))
    assert "1 earlier job spent epsilon 1 " in cautions[-1]


def test_private_jobs_show_no_inertia_and_owners_of_columns_no_labels(pair, owners):
    rows = np.repeat([[2, 2], [8, 8]], 200, axis=0)
    results = run(owners, rows, veilml.Hierarchy(5, epsilon=50, max_iter=2), SQUARE)
    tree = results[0]
    assert tree.inertia_ is None and tree.n_iter_ == 2 and np.abs(tree.sizes_ - 200).max() < 10
    assert np.abs(tree.cluster_centers_[labels_of(results)] - rows).max() < 0.5

    first, second = owners
    job = first.propose(veilml.KMeans(2, epsilon=1), SQUARE, {first.account: ["x"], second.account: ["y"]})
    assert ("Owners get", "the centroids and no labels") in describe_terms(job.terms)
    with warnings.catch_warnings(action="ignore"):
        first.join(job, rows[:, :1], ids=range(400))
        second.join(job, rows[:, 1:], ids=range(400))
    result = first.result(job)
    assert result.labels_ is None and result.sizes_ is None and result.inertia_ is None
    assert all(
        len(sql(stack, "SELECT 1 FROM job_results WHERE job_id = ?", job.id)) == 1 for stack in pair.stacks
    )
