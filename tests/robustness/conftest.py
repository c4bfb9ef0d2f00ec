import pytest

import veilml


@pytest.fixture(scope="session")
def target():
    """The following one of two peered stacks. Only these tests use it, so its peak memory is their doing."""
    with veilml.local_pair() as pair:
        leader, stack = pair.stacks
        stack.leader = leader
        yield stack
