import pytest

from tests.deploy.compose import Compose
from tests.deploy.image import Image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def compose(image):
    with Compose(image, "compose.yaml") as project:
        project.up()
        yield project
