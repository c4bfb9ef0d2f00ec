import pytest

from tests.deploy.compose import PEERED, Compose
from tests.deploy.image import Image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def peered(image):
    with Compose(image, *PEERED) as project:
        project.up()
        yield project
