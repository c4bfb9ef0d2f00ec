from contextlib import ExitStack

import pytest

from tests.servers import PostgreSQL
from tests.services.wire import Caller
from veilml.local.stack import LocalStack

DATABASES = ["sqlite", "postgresql"]


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


def start_without_runner(state_dir=None, **settings):
    stack = LocalStack(state_dir, redis=False, settings=settings)
    del stack.processes["protocol-runner"]
    stack.start()
    return stack


@pytest.fixture(scope="session")
def sqlite_cloud():
    with start_without_runner() as stack:
        yield stack


@pytest.fixture(scope="session")
def postgresql_cloud(postgresql):
    with start_without_runner(**postgresql.new_database()) as stack:
        yield stack


@pytest.fixture(params=DATABASES)
def cloud(request):
    """A shared model-store and key-holder, on each kind of database. The tests play the runner."""
    return request.getfixturevalue(f"{request.param}_cloud")


@pytest.fixture
def own_cloud():
    """Starts a model-store and a key-holder that the test may configure and damage."""
    with ExitStack() as stacks:
        yield lambda *arguments, **settings: stacks.enter_context(
            start_without_runner(*arguments, **settings)
        )


@pytest.fixture
def owner(cloud):
    return Caller.register(cloud)


@pytest.fixture
def user(cloud):
    return Caller.register(cloud)
