"""Host names, which only a name server of the test's own is asked for."""

import signal
import threading
from contextlib import closing

import grpc
import psutil
import pytest

import veilml
from tests.operations.journeys import classifies, small_model
from tests.servers import eventually
from tests.services import wire
from veilml.local.processes import HOST
from veilml_common.transport.channels import HEALTH_CHECK
from veilml_services.common.roles import RUNNER, STORE

NAME = "model-store.test"
# gRPC's own pauses grow by 1.6 from one second, so it would need over five minutes for as many.
LOOKUPS = 13


class NameServer:
    def __init__(self, folder, group):
        self.port, self._hosts, self._log = group.reserve_port(), folder / "hosts", folder / "queries.log"
        self._hosts.touch()
        options = f"""--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --log-queries
            --bind-interfaces --listen-address={HOST} --port={self.port} --addn-hosts={self._hosts}"""
        with open(self._log, "w") as log:
            self._process = group.spawn(["/usr/sbin/dnsmasq", *options.split()], stderr=log)
        eventually(lambda: "started" in self._log.read_text())

    def answer(self, address):
        self._hosts.write_text(f"{address} {NAME}\n" if address else "")
        self._process.send_signal(signal.SIGHUP)

    def lookups(self):
        return self._log.read_text().count(f"query[A] {NAME} ")


@pytest.fixture(scope="module")
def stack():
    with veilml.local_stack(redis=False) as running:
        yield running


def answers(check):
    return check.future(b"", timeout=5).code() is grpc.StatusCode.OK


@pytest.mark.parametrize("earlier", [None, "127.0.0.2"], ids=["never there", "its pod has gone"])
def test_an_absent_name_is_looked_up_without_backing_off(stack, group, tmp_path, earlier):
    names = NameServer(tmp_path, group)
    names.answer(earlier)
    target = f"dns://{HOST}:{names.port}/{NAME}:{stack.internal_address.split(':')[1]}"
    with closing(wire.identity(stack, RUNNER).channel(target, STORE)) as channel:
        check = channel.unary_unary(HEALTH_CHECK)
        assert not answers(check)
        names.answer(None)
        eventually(lambda: not answers(check) and names.lookups() >= LOOKUPS)
        names.answer(HOST)
        eventually(lambda: answers(check), seconds=20)


def test_a_list_of_names_works_while_one_of_them_does(stack, group):
    def behind_dead_ones(address):
        first, second = (f"localhost:{group.reserve_port()}" for _ in range(2))
        return f"{first},{address.replace(HOST, 'localhost')},{second}"

    stack.processes[RUNNER].restart(
        store_address=behind_dead_ones(stack.internal_address),
        key_holder_address=behind_dead_ones(stack.key_holder_address),
    )
    token = stack.register("owner", wire.PASSWORD).publish(small_model(), name="wards")
    runner = behind_dead_ones(stack.runner_addresses[0])
    for _ in range(3):  # each starts at a name of its own choice
        with veilml.connect(behind_dead_ones(stack.address), stack.ca_file, runner=runner) as client:
            client.login("owner", wire.PASSWORD)
            assert classifies(client, token)


def test_reopening_spares_calls_in_progress_and_leaves_no_connection(stack):
    def connections():
        port = int(stack.internal_address.split(":")[1])
        return sum(found.raddr[1:] == (port,) for found in psutil.Process().net_connections())

    release, before = threading.Event(), connections()
    with closing(wire.identity(stack, RUNNER).channel(stack.internal_address, STORE)) as channel:
        check = channel.unary_unary(HEALTH_CHECK)
        slow = channel.stream_unary(HEALTH_CHECK).future(b"" for _ in [0] if release.wait(60))
        for _ in range(5):
            assert check(b"", timeout=30)
            channel.reopen()
        release.set()
        assert slow.code() is grpc.StatusCode.OK
        eventually(lambda: answers(check) and connections() == before + 1)
