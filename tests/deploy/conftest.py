import os

import pytest

from tests.deploy.compose import PEERED, Compose
from tests.deploy.image import Image
from tests.deploy.kubernetes import MAKE_SECRETS, ApiServer
from tests.deploy.tools import run
from veilml.local.processes import Group


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def peered(image):
    with Compose(image, *PEERED) as project:
        project.up()
        yield project


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("operator") / "my secrets"


@pytest.fixture(scope="session")
def api(image, folder, tmp_path_factory):
    group = Group()
    try:
        server = ApiServer(tmp_path_factory.mktemp("api"), group, f"{image.path}:{os.environ['PATH']}")
        run(MAKE_SECRETS, folder, "runner.example.org", env=server.environment)
        server.kubectl("create", "serviceaccount", "default")  # a controller's work, and none runs here
        yield server
    finally:
        group.close()
