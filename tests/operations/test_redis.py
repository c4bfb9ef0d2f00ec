import pytest

import veilml
from tests.operations.journeys import findings
from tests.servers import Redis, eventually
from tests.services.wire import refused
from veilml import Reason, VeilError
from veilml.local.processes import HOST
from veilml_services.runner.session_store import open_session_store
from veilml_services.settings import RunnerSettings

UNLISTED = "127.0.0.2"  # in no certificate, as a pod's address would not be


def connect(server, **changes):
    return open_session_store(RunnerSettings(**server.settings | changes))


def works(store):
    store.put(b"id", b"value", 60)
    return store.take(b"id") == b"value"


def test_doctor_says_when_there_is_no_redis():
    with veilml.local_stack(redis=False) as stack:
        found = findings(stack)
    assert "runner to redis" not in found
    assert found["sessions"].status == "warning" and "no Redis" in found["sessions"].detail


def test_sentinel_with_tls_may_announce_addresses_and_have_its_own_password():
    with Redis("sentinel", tls=True, announced=UNLISTED, sentinel_password="another password") as server:
        server.settings["redis_url"] = server.settings["redis_url"].replace(HOST, "localhost")
        store = connect(server)
        assert works(store) and works(connect(server, redis_server_name="redis"))
        for wrong, advice in [
            ({"redis_server_name": "another.test"}, "VEILML_REDIS_SERVER_NAME"),
            ({"redis_ca_file": None}, "VEILML_REDIS_CA_FILE"),
            ({"redis_sentinel_password": ""}, "VEILML_REDIS_SENTINEL_PASSWORD"),
            ({"redis_password": "wrong"}, "VEILML_REDIS_PASSWORD"),
        ]:
            with refused(Reason.UNREACHABLE) as caught:
                connect(server, **wrong).check()
            assert advice in caught.value.hint
        server.fail_over()
        assert eventually(lambda: works(store), ignoring=VeilError)


@pytest.mark.parametrize("tls", [False, True])
def test_sentinel_may_have_no_password(tls):
    with Redis("sentinel", tls, sentinel_password="") as server:
        assert works(connect(server))
