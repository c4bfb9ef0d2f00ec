import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Redis, eventually
from tests.services.wire import refused
from veilml_core.errors import Reason, VeilError
from veilml_services.runner.session_store import MemorySessionStore, open_session_store
from veilml_services.settings import RunnerSettings


def connect(server, **changes):
    return open_session_store(RunnerSettings(**server.settings | changes))


def check_contract(store):
    ids = [os.urandom(32) for _ in range(40)]
    for session_id in ids:
        store.put(session_id, session_id * 100, 60)
    with ThreadPoolExecutor(4) as pool:
        taken = list(pool.map(store.take, [session_id for session_id in ids for _ in range(4)]))
    assert [value for value in taken if value] == [session_id * 100 for session_id in ids]
    payment = os.urandom(32)
    assert not store.holds(payment)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(store.mark, [payment] * 4, [60] * 4)) == [False, False, False, True]
    assert store.holds(payment)


def works(store):
    store.put(b"id", b"value", 60)
    return store.take(b"id") == b"value"


def test_memory_is_bounded_and_expires():
    check_contract(MemorySessionStore(1 << 20))
    store = MemorySessionStore(10_000)
    for number in range(10):
        store.put(bytes([number]), bytes(3000), 60)
    assert [number for number in range(10) if store.take(bytes([number]))] == [7, 8, 9]
    store.put(b"id", b"value", 0)
    assert store.take(b"id") is None


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("mode", ["alone", "sentinel", "cluster"])
def test_redis(mode, tls):
    with Redis(mode, tls) as server:
        store = connect(server)
        check_contract(store)
        for number in range(30):
            store.put(bytes([number]), b"value", 60)
        for node in map(server.client, server.primaries()):
            assert 0 < node.ttl(node.randomkey()) <= 60

        for wrong in [{"redis_password": "wrong"}] + [{"redis_ca_file": None}] * tls:
            with refused(Reason.UNREACHABLE):
                connect(server, **wrong).check()

        if mode == "sentinel":
            server.fail_over()
        else:
            for node in server.nodes:
                node.kill()
            with refused(Reason.UNREACHABLE):
                store.take(b"id")
            for node in server.nodes:
                node.start()
        assert eventually(lambda: works(store), ignoring=VeilError)


def test_a_full_redis_is_busy():
    with Redis() as server:
        server.client(server.nodes[0]).config_set("maxmemory", 1)
        with refused(Reason.BUSY):
            connect(server).put(b"id", b"value", 60)


@pytest.mark.parametrize(
    "url", ["localhost:6379", "redis+other://a", "redis+sentinel://a", "redis://:secret@a:b"]
)
def test_a_bad_url_is_named_but_not_shown(url):
    with refused(Reason.BAD_INPUT) as caught:
        open_session_store(RunnerSettings(redis_url=url))
    assert "VEILML_REDIS_URL" in str(caught.value)
    assert "secret" not in str(caught.value)
