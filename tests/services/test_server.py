import json
import random
import re
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.servers import eventually
from tests.services import wire
from tests.services.wire import PASSWORD, Caller, refused, service_command
from veilml_common.transport.channels import MAX_MESSAGE_BYTES, open_channel
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import Reason
from veilml_protos import key_holder_pb2, model_store_pb2, store_internal_pb2
from veilml_protos.key_holder_pb2_grpc import KeyHolderServiceStub
from veilml_services import settings
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE
from veilml_services.common.tls import Identity
from veilml_services.initialise import initialise

DOCS = Path(__file__).parents[2] / "docs"
DESCRIBE = "/veilml.v1.ModelStoreService/Describe"


def paths(proto):
    (service,) = proto.DESCRIPTOR.services_by_name.values()
    return {method.name: f"/{service.full_name}/{method.name}" for method in service.methods}


def send(channel, path, messages, **options):
    """The reason for which the call failed, if it did."""
    try:
        list(channel.stream_stream(path)(iter(messages), **{"timeout": 30} | options))
    except grpc.RpcError as error:
        return from_rpc_error(error).reason
    return None


def test_only_runners_reach_the_key_holder(sqlite_cloud, tmp_path):
    stack, request = sqlite_cloud, key_holder_pb2.GetSealingKeyRequest()
    assert len(wire.key_holder(stack).sealing_key()) == 32
    for role in (STORE, KEY_HOLDER):
        channel = wire.identity(stack, role).channel(stack.key_holder_address, KEY_HOLDER)
        assert {send(channel, path, [b""]) for path in paths(key_holder_pb2).values()} == {Reason.FORBIDDEN}
    list(initialise(tmp_path))
    foreign, ca = Identity.load(tmp_path / RUNNER, RUNNER), stack.ca_file.read_bytes()
    for shown in ({}, {"key": foreign.key, "certificate": foreign.certificate}):
        with refused(Reason.UNREACHABLE):
            KeyHolderServiceStub(open_channel(stack.key_holder_address, ca, **shown)).GetSealingKey(
                request, timeout=30
            )


def test_each_internal_call_is_for_one_role(sqlite_cloud):
    stack = sqlite_cloud
    for name, path in paths(store_internal_pb2).items():
        allowed = KEY_HOLDER if name in ("RegisterKeys", "Authorize", "ReadModel") else RUNNER
        for role in {STORE, KEY_HOLDER, RUNNER} - {allowed}:
            assert (
                send(wire.identity(stack, role).channel(stack.internal_address, STORE), path, [b""])
                is Reason.FORBIDDEN
            )
        assert send(wire.public_channel(stack, stack.internal_address), path, [b""]) is Reason.UNREACHABLE
        assert send(wire.public_channel(stack), path, [b""]) is Reason.UNSUPPORTED_VERSION


def test_a_service_cannot_stand_in_for_another(sqlite_cloud):
    channel = wire.identity(sqlite_cloud, RUNNER).channel(sqlite_cloud.internal_address, KEY_HOLDER)
    with refused(Reason.UNREACHABLE) as caught:
        KeyHolderServiceStub(channel).GetSealingKey(key_holder_pb2.GetSealingKeyRequest(), timeout=30)
    assert "certificate" in caught.value.message


def test_health_reflection_and_probes(sqlite_cloud):
    channel, store = wire.public_channel(sqlite_cloud), sqlite_cloud.processes["model-store"]
    for name in ("", "veilml.v1.ModelStoreService", "database"):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
        assert reply.status == reply.SERVING
    stub, unknown = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest(service="other")
    assert next(stub.Watch(health_pb2.HealthCheckRequest())).status == reply.SERVING
    assert "database" in stub.List(health_pb2.HealthListRequest()).statuses
    assert stub.Check.future(unknown).code() is grpc.StatusCode.NOT_FOUND
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert "veilml.v1.ModelStoreService" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("veilml.v1.ModelStoreService").package == "veilml.v1"
    assert service_command("health", process=store).returncode == 0
    assert service_command("health", "--address", sqlite_cloud.runner_addresses[0]).returncode == 1


def test_broken_messages_get_a_clear_status(cloud, owner):
    channel, draw = wire.public_channel(cloud), random.Random(0)
    assert send(channel, DESCRIBE, [b"\xff"]) is Reason.MALFORMED_MESSAGE
    assert send(channel, DESCRIBE, []) is Reason.MALFORMED_MESSAGE
    assert send(channel, DESCRIBE, [bytes(MAX_MESSAGE_BYTES + 1)]) is Reason.TOO_LARGE
    owner.publish()
    values = [b"model", owner.name.encode(), b"\0", b"\xf0\x9f\x92\xa5" * 30, b"", b"\xff"]
    numbers = [b"\1", b"\xff" * 4 + b"\x0f", b"\xff" * 9 + b"\1"]

    def field(number):
        value = draw.choice(values)
        return draw.choice(
            [bytes([number << 3]) + draw.choice(numbers), bytes([number << 3 | 2, len(value)]) + value]
        )

    for name, path in paths(model_store_pb2).items():
        for _ in range(
            0 if name in ("Logout", "Login", "Register", "ChangePassword", "DeleteAccount") else 30
        ):
            message = b"".join(field(number) for number in range(1, 5))[: draw.choice([None, None, -1])]
            assert send(channel, path, [message], **owner.options) not in (
                Reason.INTERNAL,
                Reason.UNREACHABLE,
            )


def test_overload_stalls_and_a_graceful_stop(own_cloud):
    stack = own_cloud(threads=2, max_calls=2, stall_seconds=1)
    store, channel, release = stack.processes["model-store"], wire.public_channel(stack), threading.Event()

    release_last = threading.Event()

    def late_request(released=release):
        released.wait(60)
        yield b""

    def start_two(pool):
        eventually(lambda: "veilml_active_calls 0.0" in store.metrics())
        calls = [
            pool.submit(send, channel, DESCRIBE, late_request(own), timeout=None)
            for own in (release, release_last)
        ]
        eventually(lambda: "veilml_active_calls 2.0" in store.metrics())
        return calls

    with ThreadPoolExecutor(2) as pool:
        assert send(channel, DESCRIBE, late_request(), timeout=None) is Reason.UNREACHABLE

        store.restart(stall_seconds=60)
        eventually(lambda: send(channel, DESCRIBE, [b""]) is None)
        in_flight = start_two(pool)
        assert send(channel, DESCRIBE, [b""]) is Reason.BUSY
        store.stop(wait=False)
        eventually(lambda: not store.readiness()[0])
        release.set()
        # The other call keeps the connection open. Closing it can reset the last answer, which clients retry.
        outcome = in_flight[0].result()
        release_last.set()
        assert outcome is None
    eventually(lambda: not store.running)
    assert '"stopped"' in store.log().splitlines()[-1]


def test_calls_that_send_nothing_cannot_hold_all_threads(sqlite_cloud):
    release = threading.Event()
    describe = wire.public_channel(sqlite_cloud).stream_unary(DESCRIBE)
    calls = [describe.future(iter(release.wait, True)) for _ in range(200)]
    try:
        eventually(lambda: any(call.done() for call in calls), seconds=30)
        assert send(wire.public_channel(sqlite_cloud), DESCRIBE, [b""]) is None
    finally:
        release.set()


def test_no_secret_is_logged_measured_or_stored(own_cloud):
    stack = own_cloud(log_level="debug")
    owner = Caller.register(stack, "name-of-a-caller")
    owner.publish(description="words of a caller")
    seed = owner.reblind(owner)[0].seed
    with refused(Reason.WRONG_PASSWORD):
        owner.Login(name=owner.name, password=PASSWORD + "!")
    keys = json.loads(stack.key_file.read_bytes())
    secrets = [PASSWORD, owner.secret, seed.hex(), keys["sealing_key"], keys["keys"][0]["p"]]
    database = b"".join(path.read_bytes() for path in stack.state_dir.glob("store.db*")).decode("latin-1")
    for process in stack.processes.values():
        assert all(json.loads(line)["event"] for line in process.log().splitlines())
        assert "of-a-caller" not in process.metrics()
        assert not [secret for secret in secrets if secret in process.log() + process.metrics() + database]
    files = [path for path in stack.state_dir.rglob("*") if path.is_file() and path != stack.ca_file]
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in files} == {
        path.name: 0o600 for path in files
    }


def test_init_keeps_what_exists_and_adds_hosts(tmp_path):
    def files():
        return {
            str(path.relative_to(tmp_path)): path.read_bytes()
            for path in tmp_path.rglob("*")
            if path.is_file()
        }

    list(initialise(tmp_path, ["veil.example"]))
    first = files()
    assert not list(initialise(tmp_path))
    assert files() == first
    list(initialise(tmp_path, ["192.0.2.7"]))
    changed = {name.split("/")[0] for name, data in files().items() if data != first[name]}
    assert changed == {STORE, RUNNER}
    assert not list(initialise(tmp_path, ["veil.example", "192.0.2.7"]))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"listen": "7440"}, "VEILML_LISTEN is not valid"),
        ({"tls_dir": "/nonexistent"}, "veilml-service init"),
        ({"database_url": "mysql://me:hunter2@db/x"}, "VEILML_DATABASE_URL is not valid"),
        ({"database_password_file": "/nonexistent"}, "/nonexistent: No such file"),
        ({}, "Cannot listen"),
    ],
)
def test_a_bad_setting_is_named(sqlite_cloud, changes, words):
    done = service_command("model-store", process=sqlite_cloud.processes["model-store"], **changes)
    assert done.returncode == 1
    assert words in done.stderr
    assert "hunter2" not in done.stderr
    assert "Traceback" not in done.stderr


def test_the_docs_name_every_setting_and_metric():
    kinds = (settings.StoreSettings, settings.KeyHolderSettings, settings.RunnerSettings)
    names = {f"VEILML_{name.upper()}" for kind in kinds for name in kind.model_fields}
    assert names - set(re.findall(r"VEILML_\w+", (DOCS / "settings.md").read_text())) == set()
    source = Path(settings.__file__).with_name("common").joinpath("metrics.py").read_text()
    documented = re.findall(r"veilml_\w+", (DOCS / "operations.md").read_text())
    assert set(re.findall(r'"(veilml_\w+)"', source)) - set(documented) == set()
