import pytest
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_iris

import veilml
from tests.console.driving import PASSWORD, Console, KeyboardPerson, Person, launch_chromium


def pytest_configure(config):
    config.addinivalue_line("markers", "keyboard: the people of this test use no mouse")


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="session")
def pair():
    with veilml.local_pair() as running:
        yield running


@pytest.fixture(scope="session")
def console(pair, tmp_path_factory):
    first = pair.stacks[0]
    arguments = "--server", first.address, "--ca-file", first.ca_file
    with Console(tmp_path_factory.mktemp("console"), *arguments) as running:
        yield running
        assert running.log.read_text() == ""


@pytest.fixture
def visitor(browser, request):
    """Makes people, each with a browser profile of their own. None may meet a script or policy error."""
    people, kind = [], KeyboardPerson if request.node.get_closest_marker("keyboard") else Person

    def arrive(console=None):
        people.append(kind(browser, console or request.getfixturevalue("console")))
        return people[-1]

    yield arrive
    for person in people:
        person.context.close()
        assert person.faults == []
        assert all(seen.url.startswith(person.console.origin) for seen in person.requests)


@pytest.fixture
def account(visitor, pair):
    """Makes an account, and gives a person who is logged in to it and an SDK client of it."""

    def make(name):
        client = pair.stacks[0].register(name, PASSWORD)
        return visitor().log_in(name), client

    return make


@pytest.fixture(scope="session")
def vendor(pair):
    return pair.stacks[0].register("vendor")


@pytest.fixture(scope="session")
def iris():
    data = load_iris(as_frame=True)
    frame = data.data.rename(columns=lambda name: name.removesuffix(" (cm)"))
    return frame.assign(species=data.target_names[data.target])
