import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder outside the checkout, with the packed TypeScript client installed."""
    folder = tmp_path_factory.mktemp("project")
    pack = ["npm", "pack", "--silent", "--pack-destination", folder]
    subprocess.run(pack, cwd=ROOT / "clients/typescript", check=True)
    (folder / "package.json").write_text('{"type": "module"}')
    install = ["npm", "install", "--silent", "--prefer-offline", "--no-audit", *folder.glob("*.tgz")]
    subprocess.run(install, cwd=folder, check=True)
    shutil.copy(Path(__file__).with_name("driver.mjs"), folder)
    return folder


class Node:
    """The TypeScript client, in a process of its own."""

    def __init__(self, process):
        self.process = process

    def outcome(self, *command):
        print(json.dumps(command, default=str), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __call__(self, *command):
        outcome = self.outcome(*command)
        assert "result" in outcome, outcome["text"]
        return outcome["result"]

    def reason(self, *command):
        return self.outcome(*command).get("reason")


class Team:
    """An owner, and a user who has both a Python and a TypeScript client."""

    def __init__(self, stack, node, folder):
        self.node, self.folder = node, folder
        self.owner_name, self.name, self.password = (f"t{secrets.token_hex(6)}" for _ in range(3))
        self.owner, self.python = stack.register(self.owner_name), stack.register(self.name, self.password)
        node("connect", stack.address, stack.ca_file)
        self.credential = node("login", self.name, self.password)

    def publish(self, model, rows=10**6):
        path = self.folder / "model.token"
        self.owner.publish(model, name="model", token=path, breaking=True)
        self.owner.grant("model", self.name, rows=rows)
        return path


@pytest.fixture
def team_on(project, tmp_path):
    errors = tmp_path / "errors"
    with ExitStack() as cleanup:
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": cleanup.enter_context(errors.open("w")),
        }
        process = cleanup.enter_context(
            subprocess.Popen(["node", "driver.mjs"], cwd=project, text=True, **pipes)
        )
        yield lambda stack: Team(stack, Node(process), tmp_path)
    # Node ends by itself, though its client is still open, and has warned of nothing.
    assert (process.returncode, errors.read_text()) == (0, "")


@pytest.fixture
def team(team_on, stack):
    return team_on(stack)
