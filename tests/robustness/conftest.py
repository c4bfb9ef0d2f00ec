import pytest

import veilml


@pytest.fixture(scope="session")
def target():
    """A stack with default settings that only these tests use, so that its peak memory is their doing."""
    with veilml.local_stack() as stack:
        yield stack
