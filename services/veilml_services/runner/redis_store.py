"""Sessions in Redis: alone, behind Sentinel, or as a Cluster.

No command is ever sent twice. A repeated put could bring back a session that another call has taken
and ended in between.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import AuthenticationError, OutOfMemoryError, RedisClusterException, RedisError
from redis.retry import Retry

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

    def check(self) -> None:
        self.take(b"")

    def _run(self, command: str, *arguments: bytes | int) -> Any:
        try:
            if self._client is None:
                self._client = self._connect()
            return self._client.execute_command(command, *arguments)
        except OutOfMemoryError:
            raise VeilError(Reason.BUSY, "Redis has no room for more sessions.") from None
        except AuthenticationError:
            hint = "The operator must check VEILML_REDIS_PASSWORD."
            raise VeilError(Reason.UNREACHABLE, "Redis refuses the runner's password.", hint) from None
        except _FAILURES as error:
            message = f"The runner cannot use Redis ({type(error).__name__})."
            raise VeilError(Reason.UNREACHABLE, message, "Try again, or tell the operator.") from None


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
    sentinel: Any = redis.Sentinel(nodes, sentinel_kwargs=options, **options)
    client = sentinel.master_for(master, db=int(database or 0))
    return lambda: client
