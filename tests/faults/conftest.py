import pytest

import veilml


@pytest.fixture(scope="session")
def simple():
    """Two runners on SQLite and one Redis."""
    with veilml.local_stack(runners=2) as stack:
        yield stack
