"""The commands of docs/operations.md as they stand, on a machine with no network but its own loopback."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "operations.md"
SET_UP = "ip link set lo up; mount --bind hosts /etc/hosts"


@pytest.mark.skipif(os.geteuid() != 0, reason="making namespaces needs root")
def test_the_guides_commands_run_as_written(tmp_path, group):
    (tmp_path / "hosts").write_text("127.0.0.1 localhost veil.example.org\n")
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    script = "\n".join([SET_UP, "trap 'kill $(jobs -p); wait' EXIT", *blocks])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "VEILML_HOME": str(tmp_path / "home"), "VEILML_PASSWORD": "a long password"}
    command = ["unshare", "--net", "--mount", "bash", "-ec", script]
    shell = group.spawn(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    output, errors = (text.decode() for text in shell.communicate(timeout=240))
    assert shell.returncode == 0, output + errors
    assert re.search(r"ok +runner to key-holder", output) and re.search(r"ok +login", output)
    assert re.findall(r"Saved (\d+) records", output) == re.findall(r"Restored (\d+) records", output) != []
