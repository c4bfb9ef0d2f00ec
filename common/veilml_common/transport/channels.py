"""How clients and services connect to each other."""

import ipaddress
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import grpc

from veilml_common.transport.reopening import ReopeningChannel

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
MAX_MESSAGE_BYTES = 16 << 20
MAX_SCHEMA_BYTES = 12 << 20
MAX_LISTED_SCHEMA_BYTES = 14 << 20  # a schema and its listing, which travel in one message
KEEPALIVE_MS = 20_000
KEEPALIVE_TIMEOUT_MS = 10_000

Option = tuple[str, int | str]

_OPTIONS: list[Option] = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_TIMEOUT_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # One name may stand for many replicas. Its TXT records are not asked for: that can take seconds.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.service_config_disable_resolution", 1),
    # Otherwise a new channel inherits the connections, and the backoff, of older ones.
    ("grpc.use_local_subchannel_pool", 1),
]


@dataclass(frozen=True)
class KeyPair:
    """What a service shows in mutual TLS, as PEM."""

    key: bytes = field(repr=False)
    certificate: bytes


# In place of taking the replicas in turn: keep to one, picked at random.
ONE_REPLICA: Option = (
    "grpc.service_config",
    json.dumps({"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": True}}]}),
)


def open_channel(
    address: str,
    ca: bytes | None = None,
    *,
    key: bytes | None = None,
    certificate: bytes | None = None,
    options: Sequence[Option] = (),
) -> grpc.Channel:
    """A TLS channel to HOST:PORT, which spreads its calls over all the addresses of HOST.

    `ca`, `key` and `certificate` are PEM. Without `ca`, the public authorities are trusted. Commas join
    replicas: calls take IPv4 addresses in turn, and keep to one of several names until it fails.
    """
    pair = KeyPair(key, certificate) if key and certificate else None
    if _is_fixed(address):
        return _open_target(address, ca, pair, options)
    return open_renewable_channel(address, ca, lambda: pair, options)


def open_renewable_channel(
    address: str, ca: bytes | None, newest_pair: Callable[[], KeyPair | None], options: Sequence[Option]
) -> ReopeningChannel:
    """As `open_channel`, with a certificate that is asked for anew whenever the channel reopens."""
    fixed = _is_fixed(address)
    return ReopeningChannel(
        [address] if fixed else address.split(","),
        lambda target: _open_target(target, ca, newest_pair(), options),
        after_failure=not fixed,
    )


def _is_fixed(address: str) -> bool:
    """Whether one gRPC channel serves for ever: it takes the list, and no name server is involved."""
    return bool(re.fullmatch(r"localhost:\d+|\[[^,]*\]:\d+|([\d.]+:\d+,?)+", address))


def _open_target(
    target: str, ca: bytes | None, pair: KeyPair | None, options: Sequence[Option]
) -> grpc.Channel:
    chosen = dict(_OPTIONS)
    first = target.partition(",")[0]
    if is_loopback(first):
        chosen["grpc.enable_http_proxy"] = 0
    if first != target:
        target, chosen["grpc.default_authority"] = f"ipv4:{target}", first
    key, certificate = (pair.key, pair.certificate) if pair else (None, None)
    credentials = grpc.ssl_channel_credentials(ca, key, certificate)
    return grpc.secure_channel(target, credentials, list((chosen | dict(options)).items()))


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def bearer(credential: str) -> tuple[tuple[str, str], ...]:
    """The metadata that shows a credential."""
    return (("authorization", f"Bearer {credential}"),)
