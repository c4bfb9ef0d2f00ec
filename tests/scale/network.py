"""Hosts in network namespaces of the test's own, joined by a bridge that leads nowhere else."""

import json
import secrets
import subprocess
from contextlib import ExitStack

ADDRESSES = {"owner": "192.0.2.1", "north": "192.0.2.2", "south": "192.0.2.3"}
SERVERS = ("north", "south")


class Network:
    """The bridge is the owner's. Cutting parts the two servers, and each can still reach the owner."""

    def __enter__(self):
        self._prefix = f"veilml-{secrets.token_hex(3)}"
        with ExitStack() as self._cleanup:
            for host in ADDRESSES:
                subprocess.run(["ip", "netns", "add", self._name(host)], check=True)
                self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", self._name(host)])
                self._run(host, "ip link set lo up")
            self._run("owner", "ip link add name wire type bridge")
            for host in SERVERS:
                self._run("owner", f"ip link add {host} type veth peer name wire netns {self._name(host)}")
                self._run("owner", f"ip link set {host} master wire up")
            for host, address in ADDRESSES.items():
                self._run(host, f"ip address add {address}/24 dev wire")
                self._run(host, "ip link set wire up")
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def on(self, host):
        """The start of a command that runs on the host."""
        return ["ip", "netns", "exec", self._name(host)]

    def cut(self):
        """Packets vanish without a word, as when a cable far away fails."""
        self._isolate("on")

    def restore(self):
        self._isolate("off")

    def limit(self, rate):
        for host in SERVERS:
            self._run(host, f"tc qdisc replace dev wire root tbf rate {rate} burst 256kb latency 100ms")

    def bytes_sent(self, host):
        return json.loads(self._run(host, "ip -json -stats link show wire"))[0]["stats64"]["tx"]["bytes"]

    def _isolate(self, state):
        for host in SERVERS:
            self._run("owner", f"bridge link set dev {host} isolated {state}")

    def _name(self, host):
        return f"{self._prefix}-{host}"

    def _run(self, host, command):
        return subprocess.check_output([*self.on(host), *command.split()], text=True)
