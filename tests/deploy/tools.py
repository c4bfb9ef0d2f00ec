import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SERVICES = ("model-store", "key-holder", "protocol-runner")


def attempt(*command, **options):
    path = (options.get("env") or {}).get("PATH")
    if not shutil.which(command[0], path=path):
        pytest.fail(f"{command[0]} is not on PATH. `make check-deploy` installs the tools.")
    return subprocess.run(command, capture_output=True, text=True, timeout=280, check=False, **options)


def run(*command, **options):
    """The output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout
