"""The audit log, deleting, copying, the time left, and fair places."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import veilml
from tests.clustering.jobs import SQUARE, points, propose, reason, sql, start
from tests.servers import eventually
from veilml import Reason
from veilml.clustering.proposal import make_terms
from veilml.clustering.status import Job
from veilml_core.clustering.setting import Setting
from veilml_protos import clustering_pb2 as pb
from veilml_services.runner.jobs.job import Workspace
from veilml_services.runner.jobs.kmeans import KMeansJob
from veilml_services.store.jobs import scheduling

QUICK = {"init": [[1, 1], [9, 9]], "max_iter": 1}


def test_an_owner_deletes_only_its_own_result_and_the_audit_log_has_it_all(pair, alice, bob):
    job = start([alice, bob], points(40), **QUICK)
    labels = bob.result(job).labels_
    alice.result(job)
    alice.delete_result(job)
    alice.delete_result(job)
    assert reason(lambda: alice.result(job)) is Reason.JOB_STATE
    assert np.array_equal(bob.result(job).labels_, labels)
    owners = "SELECT DISTINCT owner FROM job_results WHERE job_id = ? ORDER BY owner"
    assert all(sql(stack, owners, job.id) == [("",), (bob.account,)] for stack in pair.stacks)
    bob.delete_result(job)
    assert not any(sql(stack, owners, job.id) for stack in pair.stacks)

    cancelled = bob.cancel(propose([alice, bob]))
    assert reason(lambda: alice.delete_result(cancelled)) is Reason.JOB_STATE
    for client in alice.clients:
        events = [(event.action, event.model, event.user, event.rows) for event in client.audit()][::-1]
        assert events == [
            ("propose_job", job.id, alice.account, None),
            ("join_job", job.id, alice.account, 20),
            ("finish_job", job.id, alice.account, None),
            ("fetch_result", job.id, alice.account, None),
            ("delete_result", job.id, alice.account, None),
            ("propose_job", cancelled.id, alice.account, None),
            ("cancel_job", cancelled.id, bob.account, None),
        ]


def test_a_result_outlives_another_owners_account(pair, alice):
    password = "a password to delete with"
    clients = [stack.connect() for stack in pair.stacks]
    for client in clients:
        client.register("leaver", password)
    job = start([veilml.ClusterClient(*clients), alice], points(40), **QUICK)
    labels = alice.result(job).labels_
    clients[0].delete_account(password)
    assert np.array_equal(alice.result(job).labels_, labels)
    assert not sql(pair.stacks[0], "SELECT 1 FROM job_results WHERE owner = 'leaver'")


def test_an_old_jobs_terms_are_copied(alice, bob):
    columns = {"categories": {"c": ["a", "b"]}, "fill": {"x": 3, "c": "b"}, "weights": {"y": 2}}
    owners = {alice.account: ["x", "c"], bob.account: ["y"]}
    for method in (veilml.KMeans(4, epsilon=2, show_sizes=True), veilml.Hierarchy(9, standardize=True)):
        old = alice.propose(method, SQUARE, owners, **columns).terms
        new = bob.propose_like(old.id, days=1).terms
        assert new.id != old.id and new == replace(old, id=new.id, proposer=bob.account, expires=new.expires)
    assert bob.propose_like(old.id, veilml.KMeans(2)).terms.columns == old.columns
    assert reason(lambda: alice.propose_like(propose([alice], **QUICK))) is Reason.BAD_INPUT


@pytest.mark.parametrize(
    ("method", "rows", "runs"),
    [(veilml.KMeans(3), 344, 10), (veilml.KMeans(5), 10_000, 5), (veilml.KMeans(5), 100_000, 1)],
)
def test_the_number_of_runs_follows_from_the_size(method, rows, runs):
    terms = make_terms(method, SQUARE, ["a"], servers=("n", "s"), proposer="a", days=1)
    assert terms.n_init is None and terms.setting(rows).n_init == runs


def test_the_time_left_goes_by_the_finished_runs():
    terms = make_terms(veilml.KMeans(3, n_init=4), SQUARE, ["a"], servers=("n", "s"), proposer="a", days=1)
    progress = pb.JobProgress(phase=pb.JOB_PHASE_ITERATING, run=2, iteration=3, steps=14, step_seconds=10)
    uploads = [pb.JobUpload(owner="a", rows=99)]
    job = Job.from_views(
        [pb.Job(terms=terms.to_bytes(), state=pb.JOB_STATE_RUNNING, uploads=uploads, progress=progress)]
    )
    assert job.seconds_left == (6 + 10 + 10 + 1) * 10
    assert job.describe() == "run 2 of 4, iteration 4 of at most 300, about 4 minutes left"


def test_a_short_job_passes_another_accounts_long_ones(alice, bob):
    long_jobs = [start([alice], points(300, seed), 8, n_init=100) for seed in range(3)]
    try:
        eventually(lambda: sum(alice.status(job).seconds_left is not None for job in long_jobs) == 2)
        assert len(bob.result(start([bob], points(20), **QUICK), timeout=100).labels_) == 20
        assert not any(alice.status(job).ended for job in long_jobs)
        eventually(lambda: sum(alice.status(job).state == "running" for job in long_jobs) == 2)
    finally:
        for job in long_jobs:
            alice.cancel(job)


def job_row(name, *, ran=None, waited=5, **facts):
    now = time.time()
    lease = {"lease_until": 0, "queued_at": waited and now - waited}
    if ran is not None:
        lease = {"lease_until": now + 60, "leased_at": now - ran, "queued_at": 0}
    usual = {"id": name, "proposer": name[0], "leads": True, "postponed": False, "setbacks": 0}
    return SimpleNamespace(**usual | lease | facts)


def schedule_of(*rows):
    return scheduling.Schedule(SimpleNamespace(execute=lambda _: SimpleNamespace(all=lambda: rows)))


@pytest.mark.parametrize(
    ("rows", "displaced"),
    [
        ([("a1", {"ran": 9}), ("a2", {"ran": 2}), ("b1", {})], ["a2"]),  # the newest loses least
        ([("a1", {"ran": 9}), ("a2", {"ran": 2, "setbacks": 4}), ("b1", {})], ["a1"]),
        ([("a1", {"ran": 9}), ("a2", {"ran": 2}), ("b1", {"waited": 0.01})], []),
        ([("a1", {"ran": 9}), ("a2", {"ran": 2}), ("b1", {"waited": 0, "postponed": True})], []),
        ([("a1", {"ran": 99}), ("a2", {"ran": 99}), ("a3", {})], []),
        ([("a1", {"ran": 99}), ("c1", {"ran": 2}), ("b1", {})], ["a1"]),  # its time slice is over
    ],
)
def test_who_makes_way(rows, displaced):
    rows = [job_row(name, **facts) for name, facts in rows]
    schedule = schedule_of(*rows)
    assert [
        row.id for row in rows if row.lease_until and schedule.displacing(row, at_checkpoint=True)
    ] == displaced


def test_a_free_place_goes_to_the_account_with_the_fewest():
    rows = job_row("a1", ran=1), job_row("a2", waited=9), job_row("b1", waited=2), job_row("c1", waited=3)
    assert schedule_of(*rows).leasable() == ["c1", "b1", "a2"]


def test_a_job_that_waits_for_its_peer_holds_up_no_other():
    """Two servers may start two jobs in opposite orders."""
    both_waiting, setting = threading.Barrier(2, timeout=20), Setting(rows=4, columns=1, n_clusters=1)

    def open_shards(*_):
        both_waiting.wait()
        raise InterruptedError

    def start(_):
        terms, table = SimpleNamespace(setting=lambda rows: setting), SimpleNamespace(rows=4)
        job = KMeansJob(Workspace(terms, SimpleNamespace(start=bytes(8)), None, table, open_shards))
        with pytest.raises(InterruptedError):
            next(job.steps(None))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(start, range(2)))
