"""Clients ride out each fault by themselves. `Traffic` checks labels, budgets and acknowledged changes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis

import veilml
from tests.faults.traffic import Traffic
from tests.privacy.protocol import ROUTES, Published
from tests.servers import PostgreSQL, Redis, eventually

RUNNERS = ["protocol-runner", "protocol-runner-2"]


@pytest.fixture(scope="module")
def replicated():
    with Redis("sentinel") as sentinel, PostgreSQL() as postgresql:
        settings = sentinel.settings | postgresql.new_database()
        with veilml.local_stack(runners=2, settings=settings) as stack:
            yield SimpleNamespace(stack=stack, redis=sentinel, postgresql=postgresql)


def crash(*processes):
    for process in processes:
        process.kill()
    for process in processes:
        process.start(wait=False)
    for process in processes:
        process.start()


def test_the_other_runner_carries_on_after_a_kill(simple):
    with Traffic(simple) as traffic:
        simple.processes["protocol-runner"].kill()
        try:
            traffic.recovers()
        finally:
            simple.processes["protocol-runner"].start()


def test_each_service_is_killed_in_turn(simple):
    with Traffic(simple) as traffic:
        for names in (RUNNERS, ["key-holder"], ["model-store"]):
            crash(*(simple.processes[name] for name in names))
            traffic.recovers()


def test_redis_is_restarted_and_flushed(simple):
    with Traffic(simple) as traffic, closing(redis.Redis.from_url(simple.redis_url)) as server:
        crash(simple.processes["redis"])
        for _ in range(3):
            traffic.recovers()
            server.flushall()


def test_a_rolling_restart_fails_no_call_and_costs_no_row(simple):
    with Traffic(simple) as traffic:
        for name in RUNNERS:
            simple.processes[name].restart()
            traffic.recovers()
    served = [user.served for user in traffic.users]
    eventually(lambda: [traffic.published.grant_of(u.client).used_rows for u in traffic.users] == served, 15)


@pytest.mark.parametrize("route", ROUTES)
def test_redis_loses_its_latest_writes(simple, route):
    """As when a replica that lags is promoted: the session is back as it was before its first batch."""
    published = Published(simple)
    with closing(redis.Redis.from_url(simple.redis_url)) as server:
        server.flushall()
        classifier = published.user().classifier(published.token, route=route)
        assert classifier.version == 1
        earlier = {key: server.get(key) for key in server.scan_iter()}
        published.check(classifier)
        server.mset(earlier)
    published.check(classifier)


def test_a_classifier_that_waits_holds_up_no_other(simple):
    published = Published(simple)
    waiting, other = published.user(), published.user()
    nowhere = simple.reserve_address("nobody")
    stuck = veilml.connect(
        simple.address, simple.ca_file, credential=waiting.connection.credential, runner=nowhere
    )
    assert stuck.account  # a client that has worked is patient
    retries = []
    stuck.connection.on_wait = retries.append
    with ThreadPoolExecutor(1) as pool, stuck:
        attempt = pool.submit(published.check, stuck.classifier(published.token))
        eventually(lambda: retries)
        published.check(other.classifier(published.token))
        assert not attempt.done()


def test_postgresql_and_its_store_crash(replicated):
    with Traffic(replicated.stack) as traffic:
        replicated.postgresql.restart()
        traffic.recovers()
        crash(replicated.stack.processes["model-store"])


def test_sentinel_fails_over(replicated):
    with Traffic(replicated.stack):
        replicated.redis.fail_over()
