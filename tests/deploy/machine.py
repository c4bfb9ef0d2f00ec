"""Runs containers' commands as processes. Only their addresses and paths change, to loopback and a folder."""

import os
import re
import shutil
import socket
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.deploy.tools import attempt, run
from tests.servers import eventually
from veilml.local import guardian
from veilml.local.processes import HOST, Group, Process

_ADDRESS = re.compile(r"(?<![\w.-])([a-z][\w.-]*|0\.0\.0\.0):(\d+)\b")
_PORT_OPTION = re.compile(r"(-p|--tls-port)([ \0])(\d+)")
# These are handed to clients, and so are looked up from outside.
_ADVERTISED = ("VEILML_RUNNER_ADDRESS", "VEILML_PEERS")


def is_ours(image):
    return image.rpartition("/")[2].startswith("veilml")


@dataclass
class Container:
    name: str
    image: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    verbatim: dict[str, str] = field(default_factory=dict)  # variables of the test's own, not translated
    volumes: dict[str, Path] = field(default_factory=dict)  # by the path inside
    files: dict[str, Path] = field(default_factory=dict)  # likewise, from the repository
    check: list[str] | tuple[int, str] | int | None = None  # a command; a port and a URL's path; a port


class Machine:
    """`resolve(caller, host, port)` gives the container and port that a caller (None: a client) reaches."""

    def __init__(self, image, resolve):
        self._image, self._resolve = image, resolve
        self.folder = Path(tempfile.mkdtemp(prefix="veilml-deploy-"))
        self.folder.chmod(0o711)  # PostgreSQL may run as another user
        self._group = Group([self.folder])
        self._ports = {}
        self._cleanup = ExitStack()
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes.values()):
            if "postgres" in process.name:
                process.stop()
            elif process.running:
                guardian.end([psutil.Process(process.pid)])  # Ray has children
            process.kill()
        self._group.close()
        self._cleanup.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def volume(self, name):
        (path := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return path

    def short_folder(self):
        """For Unix sockets, whose paths are limited to about a hundred bytes."""
        return self._cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="r", ignore_cleanup_errors=True)
        )

    def address(self, name, port):
        if (name, port) not in self._ports:
            self._ports[name, port] = self._group.reserve_port()
        return f"{HOST}:{self._ports[name, port]}"

    def from_outside(self, host, port):
        return self.address(*self._resolve(None, host, port))

    def get(self, name, port, path):
        with build_opener(ProxyHandler({})).open(
            f"http://{self.address(name, port)}{path}", timeout=10
        ) as page:
            return page.read().decode()

    def execute(self, container, command=None):
        """Run the container, or a command in it, to its end."""
        return run(*self._command(container, command or container.command), **self._options(container))

    def start(self, container):
        command = self._command(container, container.command)
        environment = self._options(container)["env"]
        if container.image.startswith("postgres:"):
            command = self._postgres_entrypoint(container, command, environment)
        log_file = self.folder / f"{container.name}.log"
        process = Process(
            container.name, command, environment, group=self._group, log_file=log_file, address=""
        )
        self.processes[container.name] = process
        process.start(wait=False)

    def wait_until_healthy(self, container):
        process = self.processes[container.name]
        try:
            eventually(lambda: not process.running or self._is_healthy(container), 90)
            assert process.running
        except AssertionError:
            pytest.fail(str(process.failure("is not healthy")))

    def _is_healthy(self, container):
        if isinstance(container.check, list):
            command = self._command(container, container.check)
            return attempt(*command, **self._options(container)).returncode == 0
        try:
            if isinstance(container.check, int):
                port = int(self.address(container.name, container.check).rpartition(":")[2])
                return socket.create_connection((HOST, port), 5).close() is None
            return container.check is None or self.get(container.name, *container.check)
        except (URLError, ConnectionError):
            return False

    def _command(self, container, words):
        return self._translate(container, "\0".join(words)).split("\0")

    def _options(self, container):
        ours = is_ours(container.image)
        given = (self._image.environment if ours else {}) | container.environment
        environment = {
            name: self._translate(container, value, outside=name in _ADVERTISED)
            for name, value in given.items()
        }
        environment |= {"NUMBA_CACHE_DIR": str(self.folder / "numba"), **container.verbatim}
        environment["PATH"] = self._image.path if ours else f"{_postgres_programs()}:{os.environ['PATH']}"
        return {"env": environment, "cwd": self._root(container)}

    def _root(self, container):
        root = self.folder / container.name
        for target, source in (container.volumes | container.files).items():
            if (path := root / target.lstrip("/")).exists():
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if target in container.volumes:
                path.symlink_to(source)
            else:
                for file in source.iterdir() if source.is_dir() else [source]:
                    (copy := path / file.relative_to(source)).parent.mkdir(exist_ok=True)
                    copy.write_text(self._translate(container, file.read_text()))
        return root

    def _translate(self, container, text, outside=False):
        def address(match):
            host, port = match[1], int(match[2])
            if host == "0.0.0.0":
                return self.address(container.name, port)
            return self.address(*self._resolve(None if outside else container.name, host, port))

        def port_option(match):
            return match[1] + match[2] + self.address(container.name, int(match[3])).rpartition(":")[2]

        text = _PORT_OPTION.sub(port_option, _ADDRESS.sub(address, text)).replace("0.0.0.0", HOST)
        tops = "|".join({target.split("/")[1] for target in container.volumes | container.files})
        return re.sub(rf"(?<![\w/.])(?=/({tops})\b)", str(self.folder / container.name), text)

    def _postgres_entrypoint(self, container, command, environment):
        """What the image's entrypoint does before it runs the command."""
        as_user = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            as_user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
            run("chown", "-R", "postgres:", *container.volumes.values())
        if not Path(environment["PGDATA"]).exists():
            options = self._options(container)
            login = ["-U", environment["POSTGRES_USER"], "--pwfile", environment["POSTGRES_PASSWORD_FILE"]]
            run(*as_user, "initdb", "--no-sync", "-E", "UTF8", "-A", "scram-sha-256", *login, **options)
            create = f"CREATE DATABASE {environment['POSTGRES_DB']}"
            run(*as_user, "postgres", "--single", "-F", "postgres", input=create, **options)
        return [*as_user, *command, "-k", ""]


def _postgres_programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found or pytest.fail("The check needs PostgreSQL's server installed.")).resolve().parent
