"""Logins that end, and servers that stop."""

import io
from contextlib import contextmanager

from playwright.sync_api import expect

import veilml
from tests.console.driving import PASSWORD
from tests.console.test_publishing import SIZES

SECOND_PASSWORD = "another password"


@contextmanager
def stopped(stack):
    store = stack.processes["model-store"]
    store.kill()
    try:
        yield
    finally:
        store.start()


def log_in_at(person, stack):
    person.fill({"Address": stack.address, "CA certificate": stack.ca_file, "Password": SECOND_PASSWORD})
    person.press("Log in")


def once_it_answers(person, act):
    """gRPC pauses between its attempts to reconnect."""
    for _ in range(100):
        act()
        if "does not answer" not in person.page.locator("main").inner_text():
            return
        person.page.wait_for_timeout(300)


def test_the_login_that_ended_is_the_one_asked_for(account, pair):
    (person, first), second = account("lena"), pair.stacks[1].register("lena", SECOND_PASSWORD)
    person.follow("Clustering")
    log_in_at(person, pair.stacks[0])
    assert "the first server again" in person.error_at("Address")
    log_in_at(person, pair.stacks[1])
    person.follow("Propose a job")
    person.fill({"Owners": "lena\nnobody"})
    for label, value in ("Column", "x"), ("Lowest", "0"), ("Highest", "1"):
        person.field(label).first.fill(value)

    first.end_other_logins()
    person.press("Propose")
    person.sees("Your login has ended")
    expect(person.page.get_by_role("button", name="Continue as lena")).to_have_count(0)
    person.log_in()
    person.looks_right("unsent")
    person.press("Send it again")
    assert "nobody" in person.error_at("Owners")

    second.end_other_logins()
    person.follow("Clustering")
    person.sees("Your login at the second server")
    log_in_at(person, pair.stacks[1])
    person.sees("No jobs yet")


def test_a_second_server_that_is_down_is_named(account, pair):
    person, _ = account("dana")
    pair.stacks[1].register("dana", SECOND_PASSWORD)
    person.follow("Clustering")
    log_in_at(person, pair.stacks[1])
    with stopped(pair.stacks[1]):
        person.follow("Clustering")
        assert f"The second server at {pair.stacks[1].address} does not answer" in person.alert()
        person.looks_right("no-answer")
    once_it_answers(person, person.page.reload)
    person.sees("No jobs yet")


def test_input_is_kept_while_the_stack_is_down(account, pair):
    person, client = account("kim")
    pair.stacks[0].register("kims-customer", PASSWORD)
    person.add_token(client.publish(veilml.train(io.StringIO(SIZES), "size"), "sizes").export_secret())
    row_page = person.page
    person.open_tab()
    person.follow("kim/sizes")
    person.follow("Grants and usage")
    person.fill({"User": "kims-customer", "Rows": 77})
    with stopped(pair.stacks[0]):
        person.press("Grant")
        person.sees("What you entered is kept")
        grant_page, person.page = person.page, row_page
        person.fill({"share": "0.85"})
        person.press("Classify")
        assert "does not answer" in person.alert()
        expect(person.field("share")).to_have_value("0.85")
    once_it_answers(person, lambda: person.press("Classify"))
    expect(person.page.locator("#label")).to_have_text("large")
    person.page = grant_page
    person.press("Send it again")
    person.sees("kims-customer may now classify 77 rows")
