import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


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
