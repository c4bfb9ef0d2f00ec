"""The child processes and loopback ports of a local stack."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psutil

from veilml.local import guardian
from veilml_core.errors import Reason, VeilError

HOST = "127.0.0.1"
START_SECONDS = 90
STOP_SECONDS = 30


class Group:
    """Processes and ports that do not outlive this process, however it ends."""

    def __init__(self, temporary: Sequence[Path] = ()) -> None:
        self._guardian = _spawn_apart(
            [sys.executable, "-P", guardian.__file__, *map(str, temporary)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._members = [psutil.Process(self._guardian.pid)]
        self._sockets: list[socket.socket] = []

    def spawn(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start a process of this group, with the options of `subprocess.Popen`."""
        child = _spawn_apart(command, stdin=subprocess.DEVNULL, **options)
        with suppress(psutil.NoSuchProcess):
            self._members.append(psutil.Process(child.pid))
        assert self._guardian.stdin
        self._guardian.stdin.write(b"%d\n" % child.pid)
        return child

    def reserve_port(self, preferred: int = 0) -> int:
        """A free port. On Linux it stays ours, even while its server restarts."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((HOST, preferred))
        except OSError:
            holder.bind((HOST, 0))
        port: int = holder.getsockname()[1]
        self._sockets.append(holder)
        if sys.platform != "linux":  # elsewhere, the server could not bind it too
            holder.close()
        return port

    def close(self) -> None:
        if self._guardian.returncode is None:
            guardian.end(self._members)
            self._guardian.communicate()
        for holder in self._sockets:
            holder.close()


class Process:
    """A server. `monitor` is the address of its /readyz and /metrics, if it has them."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        group: Group,
        log_file: Path,
        address: str,
        monitor: str | None = None,
    ) -> None:
        self.name, self.command, self.environment = name, list(command), dict(environment)
        self.log_file, self.address, self.monitor = log_file, address, monitor
        self._group = group
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child, "it has not been started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self, *, wait: bool = True) -> None:
        if not self.running:
            with open(self.log_file, "ab", opener=owner_only) as log:
                self._child = self._group.spawn(self.command, env=self.environment, stdout=log, stderr=log)
        if wait:
            wait_until_ready([self])

    def stop(self, *, wait: bool = True) -> None:
        """Let it finish its calls, as an orchestrator would."""
        if self._child:
            self._child.terminate()
            if wait:
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(STOP_SECONDS)
                self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def restart(self, **settings: object) -> None:
        """Stop it if it runs, and start it again, with these settings changed."""
        self.stop()
        self.environment |= as_variables(settings)
        self.start()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def failure(self, what: str) -> VeilError:
        tail = "\n".join(self.log().splitlines()[-15:])
        return VeilError(Reason.UNREACHABLE, f"The {self.name} {what}. Its log ends:\n{tail}", "")

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self._get("/metrics")[1]

    def readiness(self) -> tuple[bool, list[str]]:
        """Whether it serves, and any problems that it reports."""
        try:
            if self.monitor is None:
                socket.create_connection((HOST, int(self.address.rpartition(":")[2])), timeout=5).close()
                return True, []
            status, text = self._get("/readyz")
        except (OSError, HTTPException):
            return False, []
        return status == 200, [line.partition(": ")[2] for line in text.splitlines()[1:]]

    def _get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(self.monitor or self.address, timeout=5)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()


def _spawn_apart(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Out of the reach of Ctrl-C, so that the owner can stop its children in order."""
    on_windows = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    return subprocess.Popen(command, process_group=0, creationflags=on_windows, **options)


def owner_only(path: str, flags: int) -> int:
    """An opener whose new files nobody else can read."""
    return os.open(path, flags, 0o600)


def as_variables(settings: Mapping[str, object]) -> dict[str, str]:
    """{"quota_bytes": 5} as {"VEILML_QUOTA_BYTES": "5"}."""
    return {f"VEILML_{name.upper().removeprefix('VEILML_')}": str(value) for name, value in settings.items()}


def wait_until_ready(processes: Sequence[Process]) -> None:
    deadline = time.monotonic() + START_SECONDS
    for process in processes:
        while not process.readiness()[0]:
            failed = next((other for other in processes if not other.running), None)
            if failed or time.monotonic() > deadline:
                raise (failed or process).failure("did not start")
            time.sleep(0.02)
