"""Each scenario gives its runs by name, and the figures that compare them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np

from benchmarks.load import meter
from benchmarks.load.target import Target
from benchmarks.load.workload import workload
from veilml_common.transport.status import from_rpc_error
from veilml_core.classification.sizes import PROTOCOL_VERSION
from veilml_core.ot.base import BaseSender
from veilml_protos.classification_pb2 import OpenSessionRequest
from veilml_protos.classification_pb2_grpc import ClassificationServiceStub
from veilml_protos.model_store_pb2 import LoginRequest

Report = dict[str, Any]

FEW_USERS = 8
BULK_STREAMS = 4
BULK_ROWS = 32_768
LOGIN_THREADS = 16


@dataclass(frozen=True)
class Size:
    users: int
    seconds: float
    rows: int
    sessions: int


def steady(target: Target, size: Size) -> Report:
    return {"runs": {"steady": target.swarm(size.users, size.seconds, size.rows)}}


def scale(target: Target, size: Size) -> Report:
    few, many = (target.swarm(users, size.seconds, size.rows) for users in (FEW_USERS, size.users))
    return {"runs": {"few": few, "many": many}, "throughput_ratio": _ratio(many, few)}


def idle(target: Target, size: Size) -> Report:
    """The sessions are opened and left. To the runner they are whole; the users' halves are never built."""
    witness = target.users[0].classifier(target.token)
    wrong = _wrong_labels(witness, 1)
    readings = [meter.read(target.monitors)]
    logins = [user.connection.credential for user in target.users]
    clients = [target.connect(logins[number % len(logins)]) for number in range(size.users)]
    request = OpenSessionRequest(
        protocol_versions=[PROTOCOL_VERSION],
        owner=target.token.owner,
        name=target.token.name,
        owner_key_id=target.token.key.public.key_id,
        point=BaseSender.generate().point,
    )

    def open_session(number: int) -> None:
        connection = clients[number % len(clients)].connection
        stub = ClassificationServiceStub(connection.runner_channel)
        connection.retrying(lambda: list(stub.OpenSession(request, metadata=connection.metadata, timeout=60)))

    with ThreadPoolExecutor(4) as pool:
        for part in np.array_split(range(size.sessions), min(20, size.sessions)):
            list(pool.map(open_session, part))
            readings.append(meter.read(target.monitors))
    run: Report = {"sessions": size.sessions, "connections": min(size.users, size.sessions), "errors": {}}
    run["wrong_labels"] = wrong + _wrong_labels(witness, 1)
    run["oldest_session_survived"] = witness.traffic.sessions == 1
    if not target.monitors:
        return {"runs": {"idle": run}}
    cpu = meter.cpu_milliseconds_each(readings[0], readings[-1], "sessions")
    run["runner"] = {"cpu_ms_per_session": cpu, "memory": meter.memory(readings)}
    return {"runs": {"idle": run}, "added_mb": round(readings[-1].megabytes - readings[0].megabytes, 1)}


def bulk(target: Target, size: Size) -> Report:
    classifier, outcomes = target.new_user().classifier(target.token, route="lookups"), Counter[str]()

    def stream() -> None:
        wrong = _wrong_labels(classifier, BULK_ROWS)
        outcomes.update(rows=BULK_ROWS, wrong_labels=wrong)

    report = _beside(target, size, [stream] * BULK_STREAMS)
    report["runs"]["beside"]["wrong_labels"] += outcomes["wrong_labels"]
    # The runner's time in that run went to both kinds of row.
    report["runs"]["beside"].get("runner", {}).update(cpu_ms_per_row=None, cpu_ms_per_session=None)
    return report | {"bulk_rows": outcomes["rows"]}


def logins(target: Target, size: Size) -> Report:
    """The flood uses the right password, since wrong ones are soon refused without any hashing."""
    flooder, bystander = target.new_user(), target.new_user()
    request = LoginRequest(name=flooder.account, password=target.password)
    outcomes, waits = Counter[str](), []

    def flood() -> None:
        try:
            flooder.connection.store.Login(request, timeout=60)
            outcomes.update(["OK"])
        except grpc.RpcError as error:
            outcomes.update([from_rpc_error(error).reason.name])
            time.sleep(0.02)  # or this process would take the cores that it shares with the services

    def log_in() -> None:
        start = time.perf_counter()
        bystander.login(bystander.account, target.password)
        waits.append(time.perf_counter() - start)
        time.sleep(0.5)

    report = _beside(target, size, [log_in, *[flood] * LOGIN_THREADS])
    return report | {"flood": dict(outcomes), "other_login_ms": meter.percentiles(waits)}


def _beside(target: Target, size: Size, actions: Sequence[Callable[[], None]]) -> Report:
    alone = target.swarm(size.users, size.seconds, size.rows)
    with _repeating(actions):
        beside = target.swarm(size.users, size.seconds, size.rows)
    return {"runs": {"alone": alone, "beside": beside}, "throughput_ratio": _ratio(beside, alone)}


@contextmanager
def _repeating(actions: Sequence[Callable[[], None]]) -> Iterator[None]:
    stop = threading.Event()

    def repeat(action: Callable[[], None]) -> None:
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        results = pool.map(repeat, actions)
        try:
            yield
        finally:
            stop.set()
        list(results)


def _wrong_labels(classifier: Any, rows: int) -> int:
    work = workload()
    picks = np.arange(rows) % len(work.rows)
    return int((classifier.predict([work.rows[pick] for pick in picks]) != work.labels[picks]).sum())


def _ratio(run: Report, base: Report) -> float | None:
    return round(run["rows_per_second"] / base["rows_per_second"], 3) if base["rows_per_second"] else None


# Each with its default users and seconds.
SCENARIOS: dict[str, tuple[Callable[[Target, Size], Report], int, int]] = {
    "steady": (steady, FEW_USERS, 20),
    "scale": (scale, 500, 60),
    "soak": (steady, 500, 600),
    "idle": (idle, 500, 0),
    "bulk": (bulk, FEW_USERS, 30),
    "logins": (logins, FEW_USERS, 30),
}
