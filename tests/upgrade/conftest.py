"""State that each release really wrote, opened by today's services: where it lies, and from backups."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import veilml
from tests.servers import PostgreSQL
from veilml.local.pair import NAMES, LocalPair

RELEASES = {"0.1.0": "874802f", "0.2.0": "3ce7782"}
ROOT = Path(__file__).parents[2]
SOURCE_FOLDERS = ("protos/python", "common", "core", "services", "clients/python")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=280, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


class Release:
    def __init__(self, version, folder):
        self.version = version
        run("tar", "-x", input=run("git", "archive", RELEASES[version], cwd=ROOT), cwd=folder)
        self._path = os.pathsep.join(str(folder / name) for name in SOURCE_FOLDERS)

    def run(self, action, folder, *arguments):
        environment = os.environ | {"PYTHONPATH": self._path, "VEILML_HOME": str(folder / "home")}
        script = Path(__file__).with_name("released.py")
        return run(sys.executable, "-P", script, action, folder, *arguments, env=environment)


class Upgraded:
    """Today's two deployments on the release's state. `facts` are what the release answered."""

    def __init__(self, folder, pair):
        self.folder, self.stacks = folder, dict(zip(NAMES, pair.stacks, strict=True))
        self.facts = json.loads((folder / "facts.json").read_text())

    def connect(self, side, account):
        """With the credential that the release gave out."""
        stack, credential = self.stacks[side], self.facts[side]["credentials"][account]
        return veilml.connect(stack.address, stack.ca_file, credential=credential)

    def command(self, *arguments):
        """With the logins that the release saved."""
        environment = os.environ | {"VEILML_HOME": str(self.folder / "home")}
        return run(sys.executable, "-m", "veilml", *arguments, env=environment, cwd=self.folder).decode()


def new_url(postgresql):
    settings = postgresql.new_database()
    return settings["database_url"].replace("@", f":{settings['database_password']}@")


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def written(release, postgresql, tmp_path_factory):
    """North keeps its data in SQLite, and south in PostgreSQL."""
    folder, url = tmp_path_factory.mktemp("written"), new_url(postgresql)
    release.run("write", folder, url)
    return folder, url


@pytest.fixture(scope="session", params=["in place", "restored"])
def upgraded(request, written, postgresql, tmp_path_factory):
    source, url = written
    folder = shutil.copytree(source, tmp_path_factory.mktemp("upgraded"), dirs_exist_ok=True)
    urls = {"south": url}
    if request.param == "restored":  # each backup goes into the other kind of database
        urls = {"north": new_url(postgresql), "south": f"sqlite:///{folder}/restored.db"}
        for side, empty in urls.items():
            restore = [sys.executable, "-m", "veilml_services", "restore", folder / f"{side}.gz"]
            run(*restore, env=os.environ | {"VEILML_DATABASE_URL": empty})

    with LocalPair(folder / "state") as pair:
        for side, stack in zip(NAMES, pair.stacks, strict=True):
            if side in urls:
                stack.processes["model-store"].environment["VEILML_DATABASE_URL"] = urls[side]
        pair.start()
        yield Upgraded(folder, pair)
