"""The deployment under load, with the accounts and the model that a run needs."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import veilml
from benchmarks.load.workload import workload
from veilml.client import MAX_GRANT_ROWS, Client
from veilml_core.errors import Reason, VeilError

RAMP_SECONDS_PER_USER = 1


class Target:
    """Publishes the workload as the first account, for the others. `cleanup` takes it away again."""

    def __init__(
        self,
        cleanup: ExitStack,
        address: str,
        ca_file: str | None,
        monitors: Sequence[str],
        accounts: int,
        invitations: Sequence[str] = (),
        *,
        api_keys: bool = False,
    ) -> None:
        self.address, self.ca_file, self.monitors = address, ca_file, list(monitors)
        self.name, self.password = f"load-{secrets.token_hex(4)}", secrets.token_urlsafe(16)
        self._cleanup, self._invitations, self._accounts = cleanup, iter(invitations), 0
        self._api_keys = api_keys
        self.owner = self._register()
        self.token = self.owner.publish(workload().model, self.name, "Made for a load test.")
        cleanup.callback(self.owner.delete, self.name)
        self.users = [self.new_user() for _ in range(accounts)]

    def new_user(self) -> Client:
        client = self._register()
        self.owner.grant(self.name, client.account, MAX_GRANT_ROWS)
        if self._api_keys:
            client.connection.credential = client.create_key("load", ["classify"], days=2).secret
        return client

    def connect(self, credential: str | None = None) -> Client:
        client = veilml.connect(self.address, self.ca_file, credential=credential)
        return self._cleanup.enter_context(client)

    def swarm(self, users: int, seconds: float, rows: int) -> dict[str, Any]:
        """Run Locust in a process of its own, since it takes over the standard library's threads."""
        plan = {
            "address": self.address,
            "ca_file": self.ca_file,
            "runner": self.owner.connection.runner_address,
            "monitors": self.monitors,
            "token": self.token.export_secret().decode(),
            "credentials": [user.connection.credential for user in self.users],
            "users": users,
            "seconds": seconds,
            "rows": rows,
        }
        limit = int(60 + RAMP_SECONDS_PER_USER * users + seconds)
        with tempfile.TemporaryDirectory(prefix="veilml-load-") as folder:
            (plan_file := Path(folder, "plan.json")).write_text(json.dumps(plan))
            options = f"--headless --only-summary --users {users} --spawn-rate 100 --run-time {limit}".split()
            done = subprocess.run(
                [sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py"), *options],
                env=os.environ | {"VEILML_LOAD_PLAN": str(plan_file)},
                cwd=Path(__file__).parents[2],
                capture_output=True,
                text=True,
                timeout=limit + 60,
                check=False,
            )
            if not (result := Path(folder, "result.json")).exists():
                raise VeilError(Reason.INTERNAL, f"Locust did not finish:\n{done.stderr[-3000:]}", "")
            return json.loads(result.read_bytes())

    def _register(self) -> Client:
        client, self._accounts = self.connect(), self._accounts + 1
        client.register(f"{self.name}-{self._accounts}", self.password, next(self._invitations, ""))
        return client
