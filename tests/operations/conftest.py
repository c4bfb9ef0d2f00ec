from contextlib import closing

import pytest

from veilml.local.processes import Group


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("VEILML_HOME", str(tmp_path / "home"))


@pytest.fixture
def group():
    with closing(Group()) as processes:
        yield processes
