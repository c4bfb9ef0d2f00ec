import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import veilml
from tests.clustering.jobs import SQUARE, points, propose, sql, start, stored_share, upload
from veilml import InputError, KMeans, Reason, VeilError
from veilml.clustering.proposal import make_terms
from veilml.clustering.server import Server
from veilml_common.jobs import terms_digest
from veilml_protos.clustering_pb2 import JoinJobHeader


@pytest.fixture(scope="module")
def erin(pair):
    return pair.register("erin")


def terms_of(owner, servers=("north", "south")):
    return make_terms(KMeans(2), SQUARE, [owner.account], servers=servers, proposer=owner.account, days=1)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([[1, 2], [3, 10.5]], r"Row 2 .*'y'.*10\.5.* outside the job's bounds, 0 to 10"),
        ([[1, 2], [np.nan, 3]], r"Row 2 .*'x'.* missing"),
        ([[1, "tall"], [1, 2]], "tall"),
        (pd.DataFrame({"a": [1, 2], "b": [1, 2]}), "'x'"),
        (np.ones((4, 3)), "3"),
        (pd.DataFrame({"x": [], "y": []}), "no rows"),
        ([[1, 2]], "2 clusters but only 1 rows"),
    ],
)
def test_bad_rows_are_refused_before_any_share_leaves(pair, erin, rows, words):
    job = propose([erin])
    with pytest.raises(InputError, match=words):
        erin.join(job, rows)
    assert not any(sql(stack, "SELECT 1 FROM blobs WHERE account = 'erin'") for stack in pair.stacks)
    assert erin.cancel(job).state == "cancelled"


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ({"n_clusters": 0}, {}, "clusters must be from 1"),
        ({"n_clusters": 2.5}, {}, "whole number"),
        ({"max_iter": -1}, {}, "iterations"),
        ({"tol": float("nan")}, {}, "tol"),
        ({"base": 3}, {}, "base"),
        ({"route": "fast"}, {}, "route"),
        ({"init": "random"}, {}, "k-means"),
        ({"init": [[1, 1]]}, {}, "1 centroids, for 8"),
        ({"n_clusters": 1, "init": [[1, 11]]}, {}, "outside"),
        ({"n_clusters": 1, "init": [[1, 1]], "n_init": 2}, {}, "n_init"),
        ({}, {"bounds": {"x": (3, 1)}}, "lower first"),
        ({}, {"bounds": {"x": 3}}, "pair of numbers"),
        ({}, {"bounds": {}}, "needs a column"),
        ({}, {"bounds": {"x": (0, 1), "X": (0, 1)}}, "name of its own"),
        ({}, {"bounds": {"x": (0, 1), "y": (0, 1e9)}}, "rounded away"),
        ({"epsilon": 0}, {}, "epsilon must be"),
        ({"epsilon": float("nan")}, {}, "epsilon must be"),
        ({"epsilon": 1, "delta": 0}, {}, "delta must be"),
        ({"delta": 1e-6}, {}, "needs an epsilon"),
        ({"epsilon": 1, "n_init": 2}, {}, "one run"),
        ({"epsilon": 1, "tol": 0.1}, {}, "no tol"),
        ({"epsilon": 1, "show_inertia": True}, {}, "no inertia"),
        ({"epsilon": 1, "n_clusters": 1, "init": [[1, 1]]}, {}, "no given start"),
        ({"epsilon": 1}, {"z_scores": "0" * 16}, "void differential privacy"),
        ({"standardize": True}, {"z_scores": "0" * 16}, "Choose one"),
        ({}, {"fill": {"x": 11}}, "within its bounds"),
        ({}, {"fill": {"z": 1}}, "no bounds or categories"),
        ({}, {"weights": {"x": 0}}, "above 0"),
        ({}, {"weights": {"x": "heavy"}}, "must be a number"),
        ({}, {"categories": {"x": ["a"]}}, "either bounds or"),
        ({}, {"categories": {"c": ["a", "A"]}}, "must differ"),
        ({}, {"categories": {"c": ["a"]}, "fill": {"c": "b"}}, "not one of its categories"),
        ({}, {"owners": []}, "owners"),
        ({}, {"owners": ["erin", "Erin"]}, "once"),
        ({}, {"owners": {"erin": ["x"]}}, "No owner holds the column 'y'"),
        ({}, {"owners": ["erin", "nobody"]}, "no account nobody"),
        ({}, {"days": 90}, "30 days"),
    ],
)
def test_bad_terms(erin, method, arguments, words):
    with pytest.raises(VeilError, match=words):
        erin.propose(KMeans(**method), **{"bounds": SQUARE, "owners": ["erin"]} | arguments)


def test_a_proposal_that_one_server_refuses_is_withdrawn_at_the_other(pair, alice):
    pair.stacks[0].register("half")
    with pytest.raises(VeilError, match="no account half at south"):
        alice.propose(KMeans(2), SQUARE, ["half"])
    assert "cancelled" in Server(alice.clients[0]).jobs()[0].problem.message


def test_an_unknown_peer(alice):
    with pytest.raises(VeilError, match="Both servers are called north"):
        propose([veilml.ClusterClient(alice.clients[0], alice.clients[0])])
    with pytest.raises(VeilError) as caught:
        Server(alice.clients[0]).propose(terms_of(alice, ("north", "east")).to_bytes(), b"")
    assert caught.value.reason is Reason.UNKNOWN_PEER


def test_terms_that_differ_stop_the_owner_and_failing_that_the_servers(pair, alice):
    terms, servers = terms_of(alice), [Server(client) for client in alice.clients]
    both = terms.to_bytes(), replace(terms, bits=12).to_bytes()
    for server, own in zip(servers, both, strict=True):
        server.propose(own, b"")
    with pytest.raises(VeilError, match="different terms"):
        alice.join(terms.id, points(10))
    assert not any(stored_share(stack, terms) for stack in pair.stacks)
    for server, own in zip(servers, both, strict=True):
        header = JoinJobHeader(
            id=terms.id, terms_digest=terms_digest(own), rows=10, tag=bytes(16), seed=bytes(32)
        )
        upload(server, header, np.zeros((3, 10)))
    for server in servers:
        with pytest.raises(VeilError, match="different terms"):
            list(server.watch(terms.id, threading.Event()))


@pytest.mark.parametrize(
    ("changes", "words", "reason"),
    [
        ({}, 29, Reason.MALFORMED_MESSAGE),
        ({}, 31, Reason.MALFORMED_MESSAGE),
        ({"seed": b""}, 30, Reason.UNSUPPORTED_VERSION),
        ({"seed": b"short"}, 30, Reason.MALFORMED_MESSAGE),
        ({"tag": b""}, 30, Reason.MALFORMED_MESSAGE),
        ({"terms_digest": bytes(32)}, 30, Reason.TERMS_DIFFER),
        ({"rows": 2**63}, 30, Reason.TOO_LARGE),
        ({"rows": 1}, 3, Reason.BAD_INPUT),
        ({"id": "\0"}, 30, Reason.JOB_NOT_FOUND),
    ],
)
def test_the_store_checks_uploads_itself(erin, changes, words, reason):
    job = propose([erin])
    header = {"id": job.id, "terms_digest": terms_digest(job.terms.to_bytes()), "rows": 10, "tag": bytes(16)}
    with pytest.raises(VeilError) as caught:
        upload(
            Server(erin.clients[0]), JoinJobHeader(**header | {"seed": bytes(32)} | changes), np.zeros(words)
        )
    assert caught.value.reason is reason and erin.cancel(job).rows == {}


def test_misaligned_rows(alice, bob):
    job = alice.propose(KMeans(2), SQUARE, {alice.account: ["x"], bob.account: ["y"]})
    column = points(10)[:, :1]
    with pytest.raises(InputError, match="row ids"):
        alice.join(job, column)
    with pytest.raises(InputError, match="9 ids for 10 rows"):
        alice.join(job, column, ids=range(9))
    alice.join(job, column, ids=range(10))
    with pytest.raises(VeilError, match="numbers of rows differ"):
        bob.join(job, column[:9], ids=range(9))
    bob.join(job, column, ids=[1, 0, *range(2, 10)])
    with pytest.raises(VeilError, match="row ids differ") as caught:
        alice.result(job)
    assert caught.value.reason is Reason.ROWS_DIFFER and bob.status(job).state == "failed"


def test_loose_bounds_are_warned_of_and_an_owner_can_decline(pair, alice, bob):
    job = propose([alice, bob], bounds={"x": (0, 1e5), "y": (0, 1e5)})

    def decline(offered, warnings):
        assert offered.terms == job.terms and len(warnings) == 2
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        alice.join(job, points(20), approve=decline)
    assert not stored_share(pair.stacks[0], job)
    with pytest.warns(UserWarning, match=r"cover only \d steps"):
        alice.join(job, points(20))


def test_calls_out_of_order(alice, bob):
    job = propose([alice, bob])
    with pytest.raises(VeilError, match="lacks your rows"):
        alice.result(job)
    assert alice.join(job, points(10)).waiting_for == [bob.account]
    with pytest.raises(VeilError, match="did not end"):
        alice.result(job, timeout=0.1)
    bob.cancel(job)
    with pytest.raises(VeilError, match=f"cancelled by {bob.account}"):
        bob.join(job, points(10))
    done = start([alice], points(10))
    alice.result(done)
    with pytest.raises(VeilError, match="already joined"):
        alice.join(done, points(10))
    with pytest.raises(VeilError, match="already done"):
        alice.cancel(done)


def test_the_quota_counts_unfinished_jobs_and_the_list_has_pages(alice):
    proposed = [alice.cancel(propose([alice])) for _ in range(19)] + [propose([alice]) for _ in range(8)]
    with pytest.raises(VeilError, match="8 unfinished jobs"):
        propose([alice])
    assert [job.id for job in alice.jobs()] == [job.id for job in reversed(proposed)]
