"""Which runner a call goes to.

The key of an encrypted table lives in one runner's memory, so a session's sparse calls must all reach that
runner. Rendezvous hashing of the session's id picks it, and every replica of the gateway picks the same one.
"""

import hashlib
import socket
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from veilml_core.errors import Reason, VeilError
from veilml_services.common.server import CHECK_SECONDS

FORGET_SECONDS = 300  # after a runner has left its name, by when its calls have ended


class Runners:
    def __init__(self, addresses: str, open_channel: Callable[[str], grpc.Channel]) -> None:
        self.in_turn = open_channel(addresses)
        self._addresses, self._open_channel = addresses.split(","), open_channel
        self._channels: dict[str, grpc.Channel] = {}
        self._last_listed: dict[str, float] = {}
        self._serving: dict[str, grpc.Channel] = {}

    def for_session(self, session_id: bytes) -> grpc.Channel:
        serving = self._serving
        if not serving:
            return self.in_turn
        return serving[
            max(serving, key=lambda address: hashlib.sha256(address.encode() + session_id).digest())
        ]

    def refresh(self) -> None:
        """Look the runners up again, and keep those that are serving. Fails if none is."""
        listed = {replica for address in self._addresses for replica in _resolve(address)}
        self._keep_channels_to(listed)
        checks = {
            address: HealthStub(self._channels[address]).Check.future(HealthCheckRequest(), CHECK_SECONDS)
            for address in listed
        }
        self._serving = {
            address: self._channels[address]
            for address, check in checks.items()
            if not check.exception() and check.result().status == HealthCheckResponse.SERVING
        }
        if not self._serving:
            raise VeilError(
                Reason.UNREACHABLE, "No runner is serving.", "Check VEILML_PROTOCOL_RUNNER_ADDRESS."
            )

    def _keep_channels_to(self, listed: set[str]) -> None:
        now = monotonic()
        self._last_listed |= dict.fromkeys(listed, now)
        for address in listed - self._channels.keys():
            self._channels[address] = self._open_channel(address)
        for address, when in list(self._last_listed.items()):
            if now - when > FORGET_SECONDS:
                del self._last_listed[address]
                self._channels.pop(address).close()


def _resolve(address: str) -> list[str]:
    """IP:PORT for each replica that HOST:PORT stands for."""
    host, _, port = address.rpartition(":")
    with suppress(socket.gaierror):
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        return [
            f"[{ip}]:{port}" if family == socket.AF_INET6 else f"{ip}:{port}"
            for family, *_, (ip, *_) in found
        ]
    return []
