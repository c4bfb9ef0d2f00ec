import pytest

import veilml
from tests.privacy.protocol import Published


@pytest.fixture(scope="session")
def two_runners():
    with veilml.local_stack(runners=2, settings={"log_level": "debug"}) as stack:
        yield stack


@pytest.fixture
def published(two_runners):
    return Published(two_runners)
