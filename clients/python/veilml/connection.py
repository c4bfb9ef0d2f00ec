"""The channels to one deployment, and the patience to ride out its busy spells and restarts."""

import os
import random
import re
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from veilml.deadline import NEVER, Deadline
from veilml.forking import calls_under_way, renewed_in_children
from veilml.paths import path_in_errors
from veilml_common.transport.channels import HEALTH_CHECK, ONE_REPLICA, bearer, is_loopback, open_channel
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos.model_store_pb2 import DescribeRequest, DescribeResponse
from veilml_protos.model_store_pb2_grpc import ModelStoreServiceStub

T = TypeVar("T")

CALL_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 1.0
RESTART_SECONDS = 30.0
BUSY_SECONDS = 300.0
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 2.0
NOTICEABLE_SECONDS = 2.0
# Despite its name, this option is how long gRPC lets one attempt to connect take.
CONNECT_TIMEOUT = ("grpc.min_reconnect_backoff_ms", 3000)

_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", re.ASCII)


@dataclass(frozen=True, repr=False)
class ConnectionSettings:
    """All that a process on any machine needs to make the same connection. It holds the credential."""

    address: str
    ca: bytes | None
    runner: str | None
    account: str | None
    credential: str | None
    patience: tuple[float, float, float]


class Connection:
    """One deployment, known by its model-store's address, and one login there. Threads may share it."""

    def __init__(
        self,
        address: str,
        ca_file: str | os.PathLike[str] | None = None,
        runner: str | None = None,
        *,
        ca: bytes | None = None,
    ) -> None:
        self.address = normal_address(address)
        self.ca_file = None if ca_file is None else Path(ca_file)
        self.account: str | None = None
        self.credential: str | None = None
        self.call_seconds = CALL_SECONDS
        self.restart_seconds = RESTART_SECONDS
        self.busy_seconds = BUSY_SECONDS
        # Told once for each call that has been retried for long enough that a person would wonder.
        self.on_wait: Callable[[VeilError], None] | None = None
        self._ca = ca if self.ca_file is None else read_ca(self.ca_file)
        self._runner_address = None if runner is None else normal_address(runner)
        self._description: DescribeResponse | None = None
        self._runner_channel: grpc.Channel | None = None
        self._sticky_channel: grpc.Channel | None = None
        self._greeting: object = None
        self._has_worked = False
        self._closed = False
        self._lock = threading.Lock()
        self.store_channel = open_channel(self.address, self._ca, options=[CONNECT_TIMEOUT])
        self.store = ModelStoreServiceStub(self.store_channel)
        renewed_in_children.add(self)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    def export_settings(self) -> ConnectionSettings:
        patience = self.call_seconds, self.restart_seconds, self.busy_seconds
        return ConnectionSettings(
            self.address, self._ca, self._runner_address, self.account, self.credential, patience
        )

    @classmethod
    def from_settings(cls, settings: ConnectionSettings) -> "Connection":
        connection = cls(settings.address, runner=settings.runner, ca=settings.ca)
        connection.account, connection.credential = settings.account, settings.credential
        connection.call_seconds, connection.restart_seconds, connection.busy_seconds = settings.patience
        return connection

    def __repr__(self) -> str:
        return f"Connection({self.address!r}, account={self.account!r})"

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return bearer(self.credential) if self.credential else ()

    @property
    def store_name(self) -> str:
        return f"the model-store at {self.address}"

    @property
    def runner_name(self) -> str:
        return f"the runner at {self._runner_address}" if self._runner_address else self.store_name

    def describe(self, deadline: Deadline = NEVER) -> DescribeResponse:
        """The deployment's public facts, as first read."""
        if self._description is None:
            self._description = self.call(self.store.Describe, DescribeRequest(), deadline)
        return self._description

    def find_runner(self, deadline: Deadline = NEVER) -> str:
        if self._runner_address is None:
            self._runner_address = normal_address(self.describe(deadline).runner_address)
        return self._runner_address

    @property
    def runner_address(self) -> str:
        return self.find_runner()

    @property
    def runner_count(self) -> int:
        """How many runners the address stands for. Those behind one load balancer count as one."""
        address = self.runner_address
        if "," in address or is_loopback(address):
            return address.count(",") + 1
        try:
            found = socket.getaddrinfo(address.rpartition(":")[0].strip("[]"), None, type=socket.SOCK_STREAM)
        except OSError:  # a proxy may be the one that resolves it
            return 1
        return max(Counter(family for family, *_ in found).values())

    @property
    def runner_channel(self) -> grpc.Channel:
        return self._runner_channel or self.connect_runner()

    @property
    def sticky_runner_channel(self) -> grpc.Channel:
        """A channel whose calls all go to one runner, for as long as that runner answers."""
        if self._sticky_channel is None:
            channel = self.runner_channel
            if self.runner_count > 1:
                channel = open_channel(self.runner_address, self._ca, options=[ONE_REPLICA])
            self._sticky_channel = channel
        return self._sticky_channel

    def connect_runner(self) -> grpc.Channel:
        """Start the handshake with the runner in the background, so that the first row need not wait."""
        address = self.runner_address
        with self._lock:
            if self._runner_channel is None:
                channel = open_channel(address, self._ca)
                check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(HEALTH_CHECK)
                greeting = check.future(b"", timeout=CALL_SECONDS)
                calls_under_way.begin()
                greeting.add_done_callback(lambda _: calls_under_way.end())
                self._greeting = greeting  # gRPC cancels a call that nobody holds
                self._runner_channel = channel
            return self._runner_channel

    def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Any, T]", request: object, deadline: Deadline = NEVER
    ) -> T:
        """Make a unary call to the model-store, with the credential, a timeout and retries."""

        def attempt() -> T:
            return method(request, metadata=self.metadata, timeout=deadline.limit(self.call_seconds))

        return self.retrying(attempt, self.store_name, deadline)

    def retrying(self, action: Callable[[], T], service: str | None = None, deadline: Deadline = NEVER) -> T:
        """Run `action`, again and again while a service is busy or restarting. It must be safe to repeat.

        A failed call becomes a VeilError, which names `service` (by default the runner).
        """
        if self._closed:
            raise InputError("This client is closed.", "Make a new one with `veilml.connect`.")
        backoff = None
        while True:
            try:
                with calls_under_way:
                    result = action()
            except grpc.RpcError as failure:
                error = from_rpc_error(failure, service or self.runner_name)
            except VeilError as failure:
                if failure.reason not in (Reason.BUSY, Reason.UNREACHABLE):
                    raise
                error = failure
            else:
                self._has_worked = True
                return result
            deadline.check()
            backoff = backoff or _Backoff(self.on_wait, deadline)
            if not backoff.pause(error, self._patience(error.reason)) or self._closed:
                raise error

    def _patience(self, reason: Reason) -> float:
        if reason is Reason.UNREACHABLE:
            return self.restart_seconds if self._has_worked else FIRST_CONTACT_SECONDS
        self._has_worked |= reason is not Reason.TIMED_OUT
        return self.busy_seconds if reason is Reason.BUSY else 0.0

    def close(self) -> None:
        self._closed = True
        self.store_channel.close()
        for channel in {self._runner_channel, self._sticky_channel}:
            if channel is not None:
                channel.close()


class _Backoff:
    """Pauses that double, with jitter so that clients refused together do not return together."""

    def __init__(self, on_wait: Callable[[VeilError], None] | None, deadline: Deadline) -> None:
        self._on_wait, self._deadline = on_wait, deadline
        self._ceiling = FIRST_PAUSE_SECONDS
        self._since: dict[Reason, float] = {}

    def pause(self, error: VeilError, patience: float) -> bool:
        """Sleep before the next attempt, unless this kind of error has outlasted `patience`."""
        now = time.monotonic()
        waited = now - self._since.setdefault(error.reason, now)
        if waited >= patience:
            return False
        if self._on_wait and waited >= NOTICEABLE_SECONDS:
            self._on_wait(error)
            self._on_wait = None
        time.sleep(min(self._ceiling * random.uniform(0.5, 1.0), patience - waited, self._deadline.remaining))
        self._ceiling = min(2 * self._ceiling, LONGEST_PAUSE_SECONDS)
        return True


def normal_address(address: str) -> str:
    """HOST:PORT in one spelling, also from a pasted https:// URL. Replicas are joined by commas."""
    plain = address.strip().lower().removeprefix("https://").rstrip("/")
    for part in plain.split(","):
        match = _HOST_AND_PORT.fullmatch(part)
        if not match or not 0 < int(match[1]) < 1 << 16:
            raise InputError("That is not an address.", "Write HOST:PORT, such as localhost:7440.")
    return plain


def read_ca(path: Path) -> bytes:
    hint = "Give the deployment's CA certificate, in PEM; its operator has it."
    try:
        pem = path.read_bytes()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise InputError(f"The CA file {path} holds no certificate.", hint) from None
    except OSError as error:
        raise InputError(
            f"Cannot read the CA file {path_in_errors(str(path), 'given')}: {error.strerror}.", hint
        ) from None
    return pem
