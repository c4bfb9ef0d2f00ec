import json
import os
import secrets
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from veilml.cli.main import veilml as command

PASSWORD = "correct horse"
VEILML = [sys.executable, "-m", "veilml"]


class Shell:
    """Runs `veilml` in a folder and a home of the test's own."""

    def __call__(self, *arguments, input=None, status=0):
        result = CliRunner().invoke(command, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def error(self, *arguments, input=None):
        """The reason, message and hint with which a command fails."""
        result = self(*arguments, "--json", input=input, status=1)
        assert result.stdout == ""
        return json.loads(result.stderr.splitlines()[-1])["error"]

    def register(self, role):
        name = f"{role}-{secrets.token_hex(4)}"
        self("register", name, input=PASSWORD + "\n")
        return name

    def process(self, *arguments, input="", status=0, **options):
        """The same as a process of its own."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run([*VEILML, *map(str, arguments)], input=input, text=True, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result


@pytest.fixture
def offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("VEILML_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VEILML_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def cli(stack, offline, monkeypatch):
    monkeypatch.setenv("VEILML_SERVER", stack.address)
    monkeypatch.setenv("VEILML_CA_FILE", str(stack.ca_file))
    return offline


@pytest.fixture(scope="session")
def iris():
    """scikit-learn's copy, with a `class` column of names."""
    from sklearn.datasets import load_iris

    data = load_iris(as_frame=True)
    return data.data.assign(**{"class": data.target_names[data.target]})


@pytest.fixture
def silent_address():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def published(cli, iris):
    """iris.csv, iris.json and iris.token. The owner's login is current, and a user has 200 rows."""
    iris.to_csv("iris.csv", index=False)
    user, owner = cli.register("user"), cli.register("owner")
    cli("train", "iris.csv", "--label", "class")
    cli("publish", "iris.json")
    cli("grant", "iris", user, "--rows", 200)
    return SimpleNamespace(owner=owner, user=user)
