"""A charged row is a delivered row: under each fault, the rows charged are compared with the labels given."""

import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import veilml
from tests.faults.relay import Relay
from tests.privacy.protocol import NAME, Published
from tests.servers import eventually
from veilml import session, tables
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.errors import Reason, VeilError
from veilml_services.runner.access import CALL_SECONDS

ROWS = 4 * SLICE_ROWS
_STREAMS = r'^veilml_calls_total\{.*Classify".*\} (.*)'


class Job:
    """A user whose budget is just enough, on one runner."""

    def __init__(self, stack, rows=ROWS, budget=None, runner=None, **options):
        self.published = published = Published(stack)
        self.rows, self.labels = (published.rows * 2)[:rows], (published.labels * 2)[:rows]
        self.user = published.user(budget or rows)
        credential, runner = self.user.connection.credential, runner or stack.runner_addresses[0]
        self.client = veilml.connect(stack.address, stack.ca_file, credential=credential, runner=runner)
        self.classifier = self.client.classifier(published.token, **options)

    def predict(self, fault=None, **options):
        """The fault strikes once, just after the first labels."""
        faults = [fault] if fault else []

        def progress(done, total):
            if done and faults:
                faults.pop()()

        return self.classifier.predict(self.rows, progress=progress, **options).tolist()

    def fails(self, reason, fault=None, **options):
        """The number of labels that the error carries, which must be right and all that was charged."""
        with pytest.raises(VeilError) as caught:
            self.predict(fault, **options)
        assert caught.value.reason is reason
        return self.check_delivered(caught.value.labels)

    def check_delivered(self, labels):
        assert list(labels) == self.labels[: len(labels)]
        self.check_charged(len(labels))
        return len(labels)

    def check_charged(self, rows):
        eventually(lambda: self.published.grant_of(self.user).used_rows == rows, 15)


@pytest.mark.parametrize("route", ["lookups", "garbled"])
def test_a_runner_that_is_killed_and_restarted_costs_nothing(simple, route):
    job, runner = Job(simple, 2 * SLICE_ROWS, route=route), simple.processes["protocol-runner"]

    def crash():
        runner.kill()
        runner.start(wait=False)

    assert job.check_delivered(job.predict(crash)) == len(job.rows)


def test_a_runner_that_stays_away_leaves_the_labels_so_far(simple):
    job, runner = Job(simple), simple.processes["protocol-runner"]
    job.client.connection.restart_seconds = 0.3
    try:
        assert 0 < job.fails(Reason.UNREACHABLE, runner.kill) < ROWS
    finally:
        runner.start()


def test_an_answer_lost_on_a_cut_connection_is_fetched_again_for_free(simple):
    with Relay(simple.runner_addresses[0]) as relay:
        job = Job(simple, runner=relay.address)
        assert job.check_delivered(job.predict(relay.lose_answers_then_cut)) == ROWS


def test_a_stalled_store_is_waited_for(simple):
    job, store = Job(simple), simple.processes["model-store"].pid
    waking = threading.Timer(CALL_SECONDS + 1, os.kill, (store, signal.SIGCONT))

    def stall():
        os.kill(store, signal.SIGSTOP)
        waking.start()

    assert job.check_delivered(job.predict(stall)) == ROWS


def test_a_revocation_stops_at_the_next_slice(simple):
    job = Job(simple)
    delivered = job.fails(Reason.GRANT_REVOKED, lambda: job.published.owner.revoke(NAME, job.user.account))
    assert 0 < delivered <= SLICE_ROWS


def test_stop_acts_at_the_next_slice(simple):
    def stop():
        raise VeilError(Reason.FORBIDDEN, "You stopped this.")

    assert 0 < Job(simple).fails(Reason.FORBIDDEN, stop) <= SLICE_ROWS


def test_ctrl_c_during_a_payment_still_delivers_its_labels(simple, monkeypatch):
    job, collect, calls = Job(simple), session.Session._collect, []

    def interrupted(*arguments):
        calls.append(collect(*arguments))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(session.Session, "_collect", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        job.predict()
    assert job.check_delivered(caught.value.labels) == len(calls[0]) + len(calls[1])


def test_a_timeout_ends_the_wait_for_a_runner(simple):
    job, runner = Job(simple), simple.processes["protocol-runner"].pid
    assert job.classifier.version == 1
    os.kill(runner, signal.SIGSTOP)
    try:
        assert job.fails(Reason.TIMED_OUT, timeout=0.5) == 0
    finally:
        os.kill(runner, signal.SIGCONT)


def test_threads_that_race_for_one_budget_get_all_of_it_between_them(simple):
    job, both_begun = Job(simple, budget=(budget := ROWS + SLICE_ROWS + 1000)), threading.Barrier(2)

    def race(_):
        try:
            return job.predict(lambda: both_begun.wait(60))
        except VeilError as error:
            return error.labels.tolist() if error.reason is Reason.BUDGET_SPENT else error

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(race, range(2)))
    assert all(labels == job.labels[: len(labels)] for labels in results)
    assert ROWS < sum(map(len, results)) <= budget
    job.check_charged(sum(map(len, results)))


def test_resumed_work_goes_on_for_as_long_as_the_budget_lasts(simple):
    job, labels = Job(simple, budget=SLICE_ROWS + 300), []
    assert job.fails(Reason.BUDGET_SPENT) == 0
    with tables.open_table(job.rows, columns=job.classifier.schema.columns) as table:
        batches = job.classifier.predict_batches(table, start=100)
        with pytest.raises(VeilError) as caught:
            labels.extend(label for _, part in batches for label in part)
    assert caught.value.reason is Reason.BUDGET_SPENT
    assert labels == job.labels[100 : 100 + SLICE_ROWS + 300]
    job.check_charged(len(labels))


def test_one_large_call_is_spread_over_the_runners(simple):
    def streams():
        runners = [process for name, process in simple.processes.items() if "runner" in name]
        return np.array([sum(map(float, re.findall(_STREAMS, runner.metrics(), re.M))) for runner in runners])

    job, before = Job(simple, runner=",".join(simple.runner_addresses)), streams()
    assert job.check_delivered(job.predict()) == ROWS
    assert (streams() - before).tolist() == [1, 1]
