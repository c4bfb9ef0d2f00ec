import secrets

import pytest

import veilml


@pytest.fixture(scope="session")
def pair():
    """Tests that stop one of its processes start it again."""
    with veilml.local_pair(settings={"quota_jobs": 8}) as running:
        yield running


@pytest.fixture
def register(pair):
    return lambda name: pair.register(f"{name}-{secrets.token_hex(3)}")


@pytest.fixture
def alice(register):
    return register("alice")


@pytest.fixture
def bob(register):
    return register("bob")
