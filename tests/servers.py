"""Real Redis and PostgreSQL servers on loopback. Use each in a `with` block; none outlives the tests."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
import redis

from veilml.local.processes import HOST, Group, Process
from veilml_services.initialise import initialise


def eventually(condition, seconds=60, ignoring=()):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except ignoring:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


class _Servers:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="veilml-test-"))
        self.password = secrets.token_hex(12)
        self.processes = []
        self._group = Group([self.folder])
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self._group.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _add(self, name, command, port):
        log_file = self.folder / f"{name}-{port}.log"
        process = Process(
            name, command, os.environ, group=self._group, log_file=log_file, address=f"{HOST}:{port}"
        )
        self.processes.append(process)
        process.start()
        return process


class Redis(_Servers):
    """Mode "alone", "sentinel" (a primary, a replica and a sentinel) or "cluster" (three primaries).

    Pass `settings` to a stack. `nodes` are the data servers, which can be killed and started again.
    Sentinel gives out their address as `announced`, and shares their password unless it is given its own.
    """

    def __init__(self, mode="alone", tls=False, announced=HOST, sentinel_password=None):
        self.mode, self.tls = mode, tls
        self._announced, self._sentinel_password = announced, sentinel_password

    def client(self, node, password=None):
        tls = {"ssl": True, "ssl_ca_certs": str(self.folder / "ca.crt")} if self.tls else {}
        return redis.Redis(
            HOST, _port(node), password=password or self.password, socket_timeout=5, retry=None, **tls
        )

    def flush(self):
        for node in self.primaries():
            self.client(node).flushall()

    def primaries(self):
        return [node for node in self.nodes if node.running and self.client(node).role()[0] == b"master"]

    def fail_over(self):
        """Kill the primary, and wait until Sentinel has promoted the replica. Returns the dead node."""
        sentinel = self.client(self.sentinel, self._sentinel_password)
        eventually(
            lambda: any(r.get("master-link-status") == "ok" for r in sentinel.sentinel_slaves("veilml"))
        )
        (old,) = self.primaries()
        old.kill()
        eventually(lambda: sentinel.sentinel_master("veilml")["port"] != _port(old))
        return old

    def _start(self):
        if not shutil.which("redis-server"):
            pytest.fail("The tests need redis-server on PATH.")
        self.settings = {"redis_password": self.password}
        if self.tls:
            list(initialise(self.folder, servers=["redis"]))
            self.settings["redis_ca_file"] = self.folder / "ca.crt"
        scheme = "rediss" if self.tls else "redis"
        self.settings["redis_url"] = getattr(self, f"_start_{self.mode}")(scheme)

    def _start_alone(self, scheme):
        self.nodes = [self._server()]
        return f"{scheme}://{self.nodes[0].address}"

    def _start_sentinel(self, scheme):
        primary = self._server()
        self.nodes = [
            primary,
            self._server(
                f"replicaof {self._announced} {_port(primary)}", f"replica-announce-ip {self._announced}"
            ),
        ]
        eventually(lambda: self.client(self.nodes[1]).info()["master_link_status"] == "up")
        own_password = []
        if self._sentinel_password is not None:
            own_password = [f'requirepass "{self._sentinel_password}"']
            self.settings["redis_sentinel_password"] = self._sentinel_password
        self.sentinel = self._server(
            f"sentinel monitor veilml {self._announced} {_port(primary)} 1",
            f"sentinel auth-pass veilml {self.password}",
            "sentinel down-after-milliseconds veilml 1500",
            "sentinel failover-timeout veilml 5000",
            *own_password,
            flags=["--sentinel"],
        )
        return f"{scheme}+sentinel://{self.sentinel.address}/veilml"

    def _start_cluster(self, scheme):
        buses = [self._group.reserve_port() for _ in range(3)]
        self.nodes = [
            self._server(
                "cluster-enabled yes", f"cluster-port {bus}", f"cluster-config-file nodes-{bus}.conf"
            )
            for bus in buses
        ]
        for place, node in enumerate(self.nodes):
            command = self.client(node).execute_command
            command("CLUSTER", "ADDSLOTSRANGE", 16384 * place // 3, 16384 * (place + 1) // 3 - 1)
            command("CLUSTER", "MEET", HOST, _port(self.nodes[place - 1]), buses[place - 1])
        for node in self.nodes:
            eventually(
                lambda node=node: b"cluster_state:ok" in self.client(node).execute_command("CLUSTER", "INFO")
            )
        return f"{scheme}+cluster://{','.join(node.address for node in self.nodes)}"

    def _server(self, *lines, flags=()):
        port = self._group.reserve_port()
        addresses = " ".join({HOST, self._announced})
        config = [f"bind {addresses}", f'dir "{self.folder}"', f"requirepass {self.password}", *lines]
        if not flags:
            config += [f"masterauth {self.password}", 'save ""', f"dbfilename {port}.rdb"]
            config += ["repl-diskless-sync-delay 0"]
        if self.tls:
            files = {"cert": "tls.crt", "key": "tls.key", "ca-cert": "ca.crt"}
            config += [f'tls-{kind}-file "{self.folder / "redis" / name}"' for kind, name in files.items()]
            config += [
                "port 0",
                f"tls-port {port}",
                "tls-auth-clients no",
                "tls-replication yes",
                "tls-cluster yes",
            ]
        else:
            config += [f"port {port}"]
        (file := self.folder / f"{port}.conf").write_text("\n".join([*config, ""]))
        return self._add("redis", ["redis-server", str(file), *flags], port)


class PostgreSQL(_Servers):
    """`new_database()` gives the settings for a stack on an empty database."""

    def new_database(self):
        name = f"veilml_{secrets.token_hex(4)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        url = f"postgresql://veilml@{self.process.address}/{name}"
        return {"database_url": url, "database_password": self.password}

    def stop(self):
        """At once, as in a crash: the next start replays the journal."""
        if self.process.running:
            os.kill(self.process.pid, signal.SIGQUIT)
            eventually(lambda: not self.process.running)

    def start(self):
        self.process.start()
        eventually(self._connect, ignoring=psycopg.OperationalError).close()

    def restart(self):
        self.stop()
        self.start()

    def __exit__(self, *_):
        if self.processes:
            self.stop()
        super().__exit__()

    def _start(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            pytest.skip("PostgreSQL is not installed")
        programs, data, secret = Path(found).resolve().parent, self.folder / "data", self.folder / "password"
        secret.write_text(self.password)
        as_user = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            as_user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
            for path in (self.folder, secret):
                shutil.chown(path, "postgres")
        options = ["--no-sync", "-U", "veilml", "-E", "UTF8", "-A", "scram-sha-256", f"--pwfile={secret}"]
        subprocess.run(
            [*as_user, programs / "initdb", *options, data], cwd=self.folder, check=True, capture_output=True
        )
        port = self._group.reserve_port()
        server = [
            *as_user,
            str(programs / "postgres"),
            "-D",
            str(data),
            "-h",
            HOST,
            "-p",
            str(port),
            "-k",
            "",
        ]
        self.process = self._add("postgres", [*server, "-c", "fsync=off"], port)
        self.start()

    def _connect(self):
        url = f"postgresql://veilml:{self.password}@{self.process.address}/postgres"
        return psycopg.connect(url, autocommit=True)


def _port(process):
    return int(process.address.rpartition(":")[2])
