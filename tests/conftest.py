import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def veilml_home(tmp_path_factory):
    """Joining a job leaves a receipt, which must not land in the developer's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VEILML_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the public `data/` and `pmml/` collections."""
    folder = os.environ.get("VEILML_TEST_SHARED")
    if not folder:
        pytest.skip("VEILML_TEST_SHARED does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def stack():
    """Real services on a real Redis, shared by many tests: use account names of your own."""
    import veilml

    with veilml.local_stack() as running:
        yield running
