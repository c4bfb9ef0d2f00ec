"""Real Ray clusters of one node, which stay on loopback and speak to nobody else."""

import json
import os
import secrets
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import eventually
from veilml.local.processes import HOST, Group, Process

ON_LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class RayCluster:
    """`address` is for a driver on this machine, and `client_address` for one that may be elsewhere."""

    def __init__(self, cpus, **environment):
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # short, as it holds sockets
        # Without this file the head asks the clouds' metadata addresses, even with statistics off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.access = ON_LOOPBACK | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._group = Group([self.folder])
        port, client_port = self._group.reserve_port(), self._group.reserve_port()
        self.address, self.client_address = f"{HOST}:{port}", f"ray://{HOST}:{client_port}"
        options = {
            "node-ip-address": HOST,
            "port": port,
            "ray-client-server-port": client_port,
            "dashboard-agent-listen-port": 0,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "num-cpus": cpus,
            "num-gpus": 0,
            "object-store-memory": 100 << 20,
            "include-dashboard": "false",
            "temp-dir": self.folder,
        }
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += ["--disable-usage-stats", *(f"--{name}={value}" for name, value in options.items())]
        environment = (
            os.environ | self.access | {"HOME": str(self.folder), "PYTHONUNBUFFERED": "1"} | environment
        )
        log_file = self.folder / "head.log"
        self._head = Process(
            "Ray head", command, environment, group=self._group, log_file=log_file, address=self.address
        )
        self._head.start(wait=False)

    def wait_until_ready(self):
        eventually(lambda: "Ray runtime started" in self._head.log() or not self._head.running, 120)
        assert self._head.running, self._head.log()

    def processes(self):
        return psutil.Process(self._head.pid).children(recursive=True) if self._head.running else []

    def workers(self):
        """The processes of the actors that run shards."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::ShardActor"):
                    found.append(process)
        return found

    def address_of(self, worker):
        """Where it waits for the other server, as its log says."""
        (log,) = self.folder.glob(f"session_latest/logs/worker-*-{worker.pid}.err")
        return next(
            json.loads(line)["address"] for line in log.read_text().splitlines() if '"listening"' in line
        )

    def close(self):
        self._group.close()
        self._head.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def use_ray(stack, cluster, workers, *, as_client=False):
    """Restart the stack's runner on that many Ray workers, or with none on its own cores."""
    runner = stack.processes["protocol-runner"]
    address = cluster.client_address if as_client else cluster.address
    wanted = {"VEILML_RAY_ADDRESS": address if workers else "", "VEILML_RAY_WORKERS": str(workers or "")}
    if any(runner.environment.get(name, "") != value for name, value in wanted.items()):
        runner.environment |= cluster.access | wanted
        runner.restart()
    return runner
