"""The three services as processes on this machine, on loopback only."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self
from urllib.parse import quote

import filelock

from veilml.local.processes import HOST, Group, Process, as_variables, owner_only, wait_until_ready
from veilml_core.errors import InputError, Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client

STATE_VERSION = 1
# -P: a file in the working directory must not stand in for a module.
_SERVICE = (sys.executable, "-P", "-m", "veilml_services")


def local_stack(
    state_dir: str | os.PathLike[str] | None = None,
    runners: int = 1,
    *,
    port: int = 0,
    redis: bool = True,
    origins: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
) -> "LocalStack":
    """Start real services on free loopback ports. Use the result in a `with` block, or close it.

    Without `state_dir`, accounts and models go when the stack stops. `port` is the model-store's.
    `settings` are those of docs/settings.md, as in {"registration": "closed"}. Sessions are kept in the
    Redis at VEILML_REDIS_URL, else in a `redis-server` from PATH; with neither, or with `redis=False`, in
    the runner's memory. With `origins`, web pages of those origins can call the stack's `gateway_url`.
    """
    stack = LocalStack(state_dir, runners, port=port, redis=redis, origins=origins, settings=settings)
    stack.start()
    return stack


class LocalStack:
    """Making one chooses its ports and certificates; `start` starts its processes.

    `processes` has "model-store", "key-holder", "protocol-runner", "protocol-runner-2" and so on, and
    "redis" and "gateway" if it has them. `notes` are what the person who started it should know.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str] | None = None,
        runners: int = 1,
        *,
        port: int = 0,
        redis: bool = True,
        origins: Sequence[str] = (),
        settings: Mapping[str, object] | None = None,
    ) -> None:
        if runners < 1 or not 0 <= port < 1 << 16:
            raise InputError("A stack needs at least one runner, and a port under 65536.")
        self.processes: dict[str, Process] = {}
        self.notes: list[str] = []
        self.gateway_url: str | None = None
        self._settings = as_variables(settings or {})
        self._clients = ExitStack()
        with ExitStack() as self._cleanup:
            try:
                self._claim(state_dir)
                if port:
                    self._ports["model-store"] = port
                self._plan(runners, redis)
                if origins:
                    self._plan_gateway([origins] if isinstance(origins, str) else origins)
                if port and self._ports["model-store"] != port:
                    raise InputError(f"Port {port} is not free.", "Stop what uses it, or choose another.")
            except OSError as error:
                raise InputError(f"Cannot use {error.filename} for the stack: {error.strerror}.") from None
            self._cleanup = self._cleanup.pop_all()

    def start(self) -> None:
        try:
            for process in self.processes.values():
                process.start(wait=False)
            wait_until_ready(list(self.processes.values()))
        except BaseException:
            self.close()
            raise
        self.notes += self.processes["key-holder"].readiness()[1]

    def connect(self, runner: str | None = None) -> "Client":
        """A client that is not logged in. It uses all the runners, or only the one at `runner`."""
        from veilml.client import connect

        client = connect(self.address, ca_file=self.ca_file, runner=runner)
        self._clients.callback(client.close)
        return client

    def register(self, name: str, password: str | None = None) -> "Client":
        """A client that is logged in to a new account."""
        client = self.connect()
        client.register(name, secrets.token_urlsafe(16) if password is None else password)
        return client

    def reserve_address(self, name: str) -> str:
        """A free loopback address, the same as last time if the state is kept and it is still free."""
        self._ports[name] = self._group.reserve_port(self._ports.get(name, 0))
        with open(self.state_dir / "stack.json", "w", opener=owner_only) as file:
            json.dump({"version": STATE_VERSION, "ports": self._ports}, file)
        return f"{HOST}:{self._ports[name]}"

    def wait(self) -> NoReturn:
        """Block while all is well, and raise an error with its log when a process ends."""
        while True:
            for process in self.processes.values():
                if not process.running:
                    raise process.failure("has stopped")
            time.sleep(0.5)

    def close(self) -> None:
        with self._cleanup:
            self._clients.close()
            if not self._temporary:
                # Runners first: they hand their spare rows back to the store.
                for process in reversed(self.processes.values()):
                    process.stop()
            for process in self.processes.values():
                process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _claim(self, state_dir: str | os.PathLike[str] | None) -> None:
        folder = tempfile.mkdtemp(prefix="veilml-") if state_dir is None else state_dir
        self.state_dir = Path(folder).expanduser().resolve()
        if state_dir is None:
            self._cleanup.callback(shutil.rmtree, self.state_dir, ignore_errors=True)
        self._temporary = state_dir is None and "VEILML_DATABASE_URL" not in self._settings
        self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.state_dir / "logs").mkdir(mode=0o700, exist_ok=True)
        self.tls_dir = self.state_dir / "tls"
        self.ca_file = self.tls_dir / "ca.crt"
        self.database_file = self.state_dir / "store.db"
        self.key_file = self.state_dir / "keys.json"
        lock = filelock.FileLock(self.state_dir / "stack.lock", mode=0o600, thread_local=False)
        try:
            self._cleanup.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            raise InputError(
                f"A stack already runs in {self.state_dir}.", "Use it, or stop it first."
            ) from None
        self._ports: dict[str, int] = {}
        with suppress(FileNotFoundError, ValueError):  # then the ports are chosen anew
            saved = json.loads((self.state_dir / "stack.json").read_bytes())
            if saved["version"] > STATE_VERSION:
                raise VeilError(
                    Reason.UNSUPPORTED_VERSION, f"A newer release wrote {self.state_dir}.", "Upgrade."
                )
            self._ports = saved["ports"]
        self._group = Group([self.state_dir] if state_dir is None else [])
        self._cleanup.callback(self._group.close)

    def _plan(self, runners: int, use_redis: bool) -> None:
        init = [*_SERVICE, "init", str(self.tls_dir), "--certificate", "gateway"]
        done = subprocess.run(init, capture_output=True, text=True, check=False)
        if done.returncode:
            raise VeilError(
                Reason.INTERNAL, f"Cannot make the stack's certificates:\n{done.stderr.strip()}", ""
            )
        redis = self._plan_redis() if use_redis else {}
        if not redis and runners > 1:
            raise InputError("Several runners need Redis.", "Install redis-server, or set VEILML_REDIS_URL.")
        if not redis:
            self.notes.append("There is no Redis, so the runner keeps sessions in its own memory.")
        names = ["protocol-runner", *(f"protocol-runner-{number}" for number in range(2, runners + 1))]
        self.address = self.reserve_address("model-store")
        self.internal_address = self.reserve_address("model-store-internal")
        self.key_holder_address = self.reserve_address("key-holder")
        self.runner_addresses = [self.reserve_address(name) for name in names]
        store = {
            "internal_listen": self.internal_address,
            "runner_address": ",".join(self.runner_addresses),
            "database_url": f"sqlite:///{quote(str(self.database_file))}",
            "deployment_name": "local",
        }
        self._add("model-store", "model-store", self.address, store)
        inner = {"store_address": self.internal_address, "key_holder_address": self.key_holder_address}
        self._add(
            "key-holder", "key-holder", self.key_holder_address, inner | {"key_file": str(self.key_file)}
        )
        for name, address in zip(names, self.runner_addresses, strict=True):
            self._add(name, "protocol-runner", address, inner | redis)

    def _plan_gateway(self, origins: Sequence[str]) -> None:
        from veilml_common.origins import parse_origins  # it loads pydantic, which other stacks need not

        address = self.reserve_address("gateway")
        wiring = {
            "allowed_origins": ",".join(parse_origins(",".join(origins))),
            "store_address": self.address,
            "protocol_runner_address": ",".join(self.runner_addresses),
            "https": "false",  # a browser trusts loopback, and would not trust the stack's CA
        }
        self._add("gateway", "gateway", address, wiring)
        self.gateway_url = f"http://{address}"

    def _plan_redis(self) -> dict[str, str]:
        given = {
            name: value
            for name, value in (os.environ | self._settings).items()
            if name.startswith("VEILML_REDIS_")
        }
        self.redis_url = given.get("VEILML_REDIS_URL", "")
        if self.redis_url or given.get("VEILML_REDIS_URL_FILE"):
            return given
        if not (program := shutil.which("redis-server")):
            return {}
        address = self.reserve_address("redis")
        password = (self.tls_dir / "passwords" / "redis").read_text()
        self.redis_url = f"redis://:{password}@{address}"
        # In a file, since every user of this machine can read a command line.
        config = self.tls_dir / "passwords" / "redis.conf"
        config.touch(mode=0o600)
        config.write_text(f'bind {HOST}\nport {self._ports["redis"]}\nrequirepass {password}\nsave ""\n')
        command = [program, str(config), "--dir", str(self.state_dir)]
        log_file = self.state_dir / "logs" / "redis.log"
        self.processes["redis"] = Process(
            "redis", command, os.environ, group=self._group, log_file=log_file, address=address
        )
        return {"redis_url": self.redis_url}

    def _add(self, name: str, role: str, address: str, wiring: Mapping[str, str]) -> None:
        monitor = self.reserve_address(f"{name}-monitor")
        own = {"listen": address, "metrics_listen": monitor, "tls_dir": str(self.tls_dir / role), **wiring}
        # Settings meant for a real deployment must not lead a trial stack to that deployment's data.
        inherited = {
            variable: value
            for variable, value in os.environ.items()
            if not variable.startswith(("VEILML_DATABASE_", "VEILML_REDIS_"))
        }
        self.processes[name] = Process(
            name,
            [*_SERVICE, role],
            inherited | as_variables(own) | self._settings,
            group=self._group,
            log_file=self.state_dir / "logs" / f"{name}.log",
            address=address,
            monitor=monitor,
        )
