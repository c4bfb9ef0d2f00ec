import json

import numpy as np
import pytest

import veilml
from tests.clustering.jobs import assert_exact, finish, points, propose, sql, start
from tests.servers import PostgreSQL, eventually
from veilml import Reason, VeilError
from veilml.clustering.server import Server
from veilml_protos.clustering_pb2 import JOB_STATE_CANCELLED, JOB_STATE_DONE, JOB_STATE_QUEUED
from veilml_services.common.checkpoints import worth_keeping

# From a start in one corner, these take many iterations.
ROWS = points(5000)
FIRST = ROWS[np.argsort(ROWS.sum(axis=1))[:6]]


def under_way(owner, **method):
    """A job of which both servers hold a checkpoint."""
    job = start([owner], ROWS, len(FIRST), **{"init": FIRST, "max_iter": 25, "route": "lookups"} | method)
    for client in owner.clients:
        eventually(lambda client=client: Server(client).get(job.id).progress.iteration)
    return job


def endless(owner):
    job = start([owner], ROWS, 6, n_init=100, route="lookups")
    eventually(lambda: owner.status(job).phase)
    return job


def idle(stack):
    return "veilml_running_jobs 0.0" in stack.processes["protocol-runner"].metrics()


def resumed_steps(runner, job):
    events = [json.loads(line) for line in runner.log().splitlines() if job.id in line]
    return [event["step"] for event in events if "step" in event]


@pytest.mark.parametrize("side", [0, 1])
def test_a_killed_runner_resumes_from_its_checkpoint(pair, alice, side):
    job, runner = under_way(alice), pair.stacks[side].processes["protocol-runner"]
    runner.kill()
    try:
        eventually(lambda: alice.status(job).state == "waiting_for_peer")
        assert "Cannot reach the runner" in alice.status(job).problem
    finally:
        runner.start()
    result, labels = finish([alice], job)
    assert_exact(result, labels, ROWS, FIRST)
    assert result.job.attempts >= 2 and resumed_steps(runner, job)[-1] > 0


@pytest.mark.parametrize("side", [0, 1])
def test_a_cancel_at_one_server_stops_both(pair, alice, side):
    job = endless(alice)
    Server(alice.clients[side]).cancel(job.id)
    eventually(lambda: Server(alice.clients[1 - side]).get(job.id).state == JOB_STATE_CANCELLED)
    eventually(lambda: all(map(idle, pair.stacks)))


@pytest.mark.parametrize("lost", [0, 1])
def test_a_join_that_was_cut_off_is_never_paired_and_can_be_repeated(alice, monkeypatch, lost):
    rows, upload = points(40), Server.upload
    job = propose([alice], init=rows[:2])
    for side in (lost, 1 - lost):  # leaves each server with a share of another splitting

        def cut_off(server, *arguments, side=side):
            if server.client is alice.clients[side]:
                raise VeilError(Reason.UNREACHABLE, "Cut off.")
            return upload(server, *arguments)

        with monkeypatch.context() as patch, pytest.raises(VeilError, match="Join again"):
            patch.setattr(Server, "upload", cut_off)
            alice.join(job, rows)
    eventually(lambda: Server(alice.clients[0]).get(job.id).state == JOB_STATE_QUEUED)
    assert (alice.status(job).state, alice.status(job).attempts) == ("open", 0)
    alice.join(job, rows)
    assert_exact(*finish([alice], job), rows, rows[:2])


@pytest.mark.parametrize("side", [0, 1])
def test_a_server_that_missed_the_end_learns_it_from_the_other(pair, alice, side):
    job = start([alice], points(20))
    labels = alice.result(job).labels_
    sql(pair.stacks[side], "UPDATE jobs SET state = ?, postponed = 1 WHERE id = ?", JOB_STATE_QUEUED, job.id)
    eventually(lambda: Server(alice.clients[side]).get(job.id).state == JOB_STATE_DONE)
    assert np.array_equal(alice.result(job).labels_, labels)


def test_classification_goes_on_during_a_job(alice):
    job, client = endless(alice), alice.clients[0]
    token = client.publish(veilml.train([{"sky": "wet", "go": "no"}, {"sky": "dry", "go": "yes"}], "go"), "m")
    with client.classifier(token) as classifier:
        assert [classifier.predict([["wet"]])[0] for _ in range(10)] == ["no"] * 10
    assert alice.status(job).state == "running"
    alice.cancel(job)


def test_replicas_take_over_on_postgresql_and_a_dead_peer_fails_the_job():
    with PostgreSQL() as postgres, veilml.local_pair(runners=2) as pair:
        for stack in pair.stacks:
            stack.processes["model-store"].restart(**postgres.new_database())
        alice, runners = pair.register("alice"), [runners_of(stack) for stack in pair.stacks]
        job = under_way(alice, max_iter=40)
        for runner in [
            runner for side in runners for runner in side if "running_jobs 1.0" in runner.metrics()
        ]:
            runner.stop(wait=False)
        result, labels = finish([alice], job)
        assert_exact(result, labels, ROWS, FIRST)
        assert result.job.attempts >= 2 and [own.id for own in alice.jobs()] == [job.id]

        for runner in runners[0]:
            runner.kill()
        pair.stacks[1].processes["model-store"].restart(peer_seconds=2)
        with pytest.raises(VeilError, match="no contact for 2 s"):
            alice.result(start([alice], points(10)), timeout=60)


def runners_of(stack):
    return [process for name, process in stack.processes.items() if "runner" in name]


def test_servers_far_apart_still_share_a_recent_checkpoint():
    for ahead in range(1, 300):
        kept = {step for step in range(1, ahead + 1) if worth_keeping(step, ahead)}
        assert len(kept) <= 2 * ahead.bit_length()
        for behind in range(ahead // 2 + 1, ahead + 1):
            common = max(step for step in kept if step <= behind and worth_keeping(step, behind))
            assert behind - common <= ahead - behind
