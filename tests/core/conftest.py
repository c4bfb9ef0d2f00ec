import pytest

from veilml_core.paillier import PrivateKey


@pytest.fixture(scope="session")
def token_key():
    return PrivateKey.generate(2048, fast=True)


@pytest.fixture(scope="session")
def holder_key():
    return PrivateKey.generate(2048)
