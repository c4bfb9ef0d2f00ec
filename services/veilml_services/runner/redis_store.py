"""Sessions in Redis: alone, behind Sentinel, or as a Cluster.

No command is ever sent twice. A repeated put could bring back a session that another call has taken
and ended in between.
"""

import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import OutOfMemoryError, RedisClusterException, RedisError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, SentinelManagedSSLConnection

from veilml_core.errors import InputError, Reason, VeilError
from veilml_services.settings import RunnerSettings

_FAILURES = (RedisError, RedisClusterException, OSError)


class RedisSessionStore:
    def __init__(self, settings: RunnerSettings) -> None:
        try:
            self._connect = _connector(settings)
        except ValueError:
            raise InputError("VEILML_REDIS_URL is not valid.", "docs/settings.md lists its forms.") from None
        self._client: Any = None  # a Cluster's client connects when it is made, which may have to wait

    def put(self, session_id: bytes, value: bytes, seconds: int) -> None:
        self._run("SET", _key(session_id), value, b"EX", seconds)

    def take(self, session_id: bytes) -> bytes | None:
        return self._run("GETDEL", _key(session_id))

    def mark(self, key: bytes, seconds: int) -> bool:
        return bool(self._run("SET", _key(key), b"", b"NX", b"EX", seconds))

    def holds(self, key: bytes) -> bool:
        return bool(self._run("EXISTS", _key(key)))

    def check(self) -> None:
        self.take(b"")

    def _run(self, command: str, *arguments: bytes | int) -> Any:
        try:
            if self._client is None:
                self._client = self._connect()
            return self._client.execute_command(command, *arguments)
        except OutOfMemoryError:
            raise VeilError(Reason.BUSY, "Redis has no room for more sessions.") from None
        except _FAILURES as error:
            raise _unusable(error) from None


def _unusable(error: Exception) -> VeilError:
    """The cause in our own words, since the library's may quote a setting. It often survives only as text."""
    text = f"{error!r} {error}".lower()
    who = "Sentinel" if isinstance(error, MasterNotFoundError) else "Redis"
    if "certificate has expired" in text:
        cause, fix = f"{who}'s certificate has expired.", "renew it"
    elif "mismatch" in text:
        cause = f"{who}'s certificate does not list the name or address at which it was found."
        fix = "reissue it or, behind Sentinel, set VEILML_REDIS_SERVER_NAME to a name that it lists"
    elif "certificate" in text:
        cause, fix = f"{who}'s certificate is not trusted.", "check VEILML_REDIS_CA_FILE"
    elif "authentication" in text:
        setting = "VEILML_REDIS_SENTINEL_PASSWORD" if who == "Sentinel" else "VEILML_REDIS_PASSWORD"
        cause, fix = f"{who} refuses the runner's password.", f"check {setting}"
    elif who == "Sentinel":
        cause, fix = "No Sentinel answers with a primary of that name.", "check them, and VEILML_REDIS_URL"
    else:
        message = f"The runner cannot use Redis ({type(error).__name__})."
        return VeilError(Reason.UNREACHABLE, message, "Try again, or tell the operator.")
    return VeilError(Reason.UNREACHABLE, cause, f"The operator must {fix}.")


class _AnnouncedConnection(SentinelManagedSSLConnection):
    """TLS to the server that Sentinel announces, usually by an address that no certificate lists.

    Its certificate may bear one of `server_names` in place of that address.
    """

    def __init__(self, *, server_names: Sequence[str], **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._server_names, self._expected_name = server_names, ""

    def _connect(self) -> Any:
        *earlier, last = [*self._server_names, self.host]
        for self._expected_name in earlier:
            with suppress(ssl.SSLCertVerificationError):
                return super()._connect()  # type: ignore[no-untyped-call]
        self._expected_name = last
        return super()._connect()  # type: ignore[no-untyped-call]

    def _wrap_socket_with_ssl(self, sock: Any) -> Any:
        address, self.host = self.host, self._expected_name  # the library checks the certificate for `host`
        try:
            return super()._wrap_socket_with_ssl(sock)  # type: ignore[no-untyped-call]
        finally:
            self.host = address


def _key(session_id: bytes) -> bytes:
    return b"veilml:session:{%b}" % session_id.hex().encode()


def _connector(settings: RunnerSettings) -> Callable[[], Any]:
    text = settings.redis_url.get_secret_value()
    url = urlsplit(text)
    scheme, _, mode = url.scheme.partition("+")
    options: dict[str, Any] = {
        "username": unquote(url.username or "") or None,
        "password": unquote(url.password or "") or settings.redis_password.get_secret_value() or None,
        "socket_timeout": settings.redis_timeout_seconds,
        "socket_connect_timeout": settings.redis_timeout_seconds,
        "retry": Retry(NoBackoff(), 0),
        "max_connections": 4 * settings.threads + 16,
        "protocol": 2,
    }
    if scheme == "rediss":
        options["ssl_ca_certs"] = settings.redis_ca_file and str(settings.redis_ca_file)
    if not mode:
        client = redis.Redis.from_url(text, **options)
        return lambda: client
    if scheme not in ("redis", "rediss"):
        raise ValueError
    options["ssl"] = scheme == "rediss"
    hosts = [urlsplit(f"//{host}") for host in url.netloc.rpartition("@")[2].split(",")]
    nodes = [(host.hostname or "", host.port or (26379 if mode == "sentinel" else 6379)) for host in hosts]
    if mode == "cluster":
        return lambda: redis.RedisCluster(
            startup_nodes=[ClusterNode(*node) for node in nodes],  # type: ignore[no-untyped-call]
            require_full_coverage=False,
            dynamic_startup_nodes=False,
            **options,
        )
    master, _, database = url.path.strip("/").partition("/")
    if mode != "sentinel" or not master:
        raise ValueError
    client = _behind_sentinels(settings, nodes, options, master, int(database or 0))
    return lambda: client


def _behind_sentinels(
    settings: RunnerSettings,
    nodes: list[tuple[str, int]],
    options: dict[str, Any],
    master: str,
    database: int,
) -> Any:
    own_password = settings.redis_sentinel_password.get_secret_value()
    own_login = options | {"username": None, "password": own_password or None}
    sentinel: Any = redis.Sentinel(nodes, sentinel_kwargs=own_login, **options)
    if options["password"] and not own_password:  # the sentinels may share Redis's password, or have none
        sentinel.sentinels = [*(redis.Redis(*node, **options) for node in nodes), *sentinel.sentinels]
    if not options["ssl"]:
        return sentinel.master_for(master, db=database)
    names = [settings.redis_server_name] if settings.redis_server_name else [host for host, _ in nodes]
    return sentinel.master_for(master, db=database, connection_class=_AnnouncedConnection, server_names=names)
