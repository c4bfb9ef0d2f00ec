"""A compose project as `docker-compose config` reads it, brought up as processes."""

import json
import os
from graphlib import TopologicalSorter
from pathlib import Path

import veilml
from tests.deploy.machine import Container, Machine, is_ours
from tests.deploy.tools import DEPLOY, run

PEERED = ("compose.yaml", "compose.peer.yaml")


def read_project(*files, **variables):
    options = [word for file in files for word in ("-f", DEPLOY / "compose" / file)]
    # Neither this shell's settings nor a developer's .env may count.
    options += ["--env-file", os.devnull, "config", "--no-env-resolution", "--format", "json"]
    text = run("docker-compose", *options, env={"PATH": os.environ["PATH"], **variables})
    return json.loads(text.replace("$$", "$"))["services"]


class Compose(Machine):
    def __init__(self, image, *files, **variables):
        super().__init__(image, self._find)
        self.services = read_project(*files, **variables)
        self._finished = set()
        self.owners = {}  # of each secret, as init left it
        self.containers = {name: self._container(name, service) for name, service in self.services.items()}

    def up(self, only=None):
        """Start what does not run yet, in order. Grafana has no build that runs here."""
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        if only:
            needs = {only: needs[only]} | {name: {} for name in needs[only]}
        started = []
        for name in TopologicalSorter(needs).static_order():
            container = self.containers[name]
            if container.image.startswith("grafana/") or name in (*self.processes, *self._finished):
                continue
            for other, need in needs[name].items():
                if need["condition"] == "service_healthy":
                    self.wait_until_healthy(self.containers[other])
            if self.services[name]["restart"] == "no":
                self._finished.add(name)
                self.execute(container)
                files = (file for volume in container.volumes.values() for file in volume.iterdir())
                self.owners |= {file: file.stat().st_uid for file in files}
            else:
                self.start(container)
                started.append(container)
        for container in started:
            self.wait_until_healthy(container)

    def connect(self, port=7440, **login):
        """A client of the model-store at this published port."""
        store = self.containers[self._find(None, "localhost", port)[0]]
        return veilml.connect(
            self.from_outside("localhost", port), store.volumes["/secrets"] / "ca.crt", **login
        )

    def down(self):
        self._finished.clear()
        for name in reversed(list(self.processes)):
            self.processes.pop(name).stop()

    def _container(self, name, service):
        ours = is_ours(service["image"])
        default = self._image.entrypoint if ours else ["prometheus"] if name == "prometheus" else []
        command = [*(service.get("entrypoint") or default), *(service.get("command") or [])]
        container = Container(name, service["image"], command, service.get("environment", {}))
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                container.files[mount["target"]] = Path(mount["source"])
            else:
                container.volumes[mount["target"]] = self.volume(mount["source"])
        if test := service.get("healthcheck", {}).get("test"):
            container.check = ["sh", "-c", test[1]] if test[0] == "CMD-SHELL" else test[1:]
        elif ours:
            container.check = self._image.health_check
        return container

    def _find(self, caller, host, port):
        if caller is None:
            assert host == "localhost"
            (found,) = [
                (name, entry["target"])
                for name, service in self.services.items()
                for entry in service.get("ports", [])
                if int(entry["published"]) == port
            ]
            return found
        found = {
            name
            for name, service in self.services.items()
            for network, entry in service.get("networks", {}).items()
            if network in self.services[caller]["networks"]
            and host in (name, *(entry or {}).get("aliases", ()))
        }
        assert len(found) == 1, f"to {caller}, {host} stands for {found}"
        return found.pop(), port
