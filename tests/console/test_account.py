"""Keys, logins, the password and single sign-on."""

import pytest
from playwright.sync_api import expect

import veilml
from tests.console.driving import PASSWORD
from tests.identity.provider import Provider
from tests.services.conftest import start_without_runner


def open_account(person, page):
    person.activate(person.page.locator(".account summary"))
    person.follow(page)


def refusal(call):
    with pytest.raises(veilml.VeilError) as refused:
        call()
    return refused.value.reason


@pytest.mark.keyboard
def test_a_key_is_shown_once_and_works_until_revoked(account, pair):
    (person, _), stack = account("kay"), pair.stacks[0]
    open_account(person, "API keys")
    person.fill({"Name": "backend"})
    person.press("Make the key")
    secret = person.page.locator("#secret").inner_text()
    person.looks_right("keys")
    with veilml.connect(stack.address, stack.ca_file, credential=secret) as program:
        assert program.account == "kay"
        assert refusal(lambda: program.grant("any", "kay", 1)) is veilml.Reason.FORBIDDEN
        person.follow("API keys")
        assert secret not in person.page.content()
        person.press("Revoke backend")
        assert refusal(program.models) is veilml.Reason.NOT_LOGGED_IN


@pytest.mark.keyboard
def test_logins_the_password_and_the_end_of_an_account(account, pair):
    (person, other), stack = account("pat"), pair.stacks[0]
    open_account(person, "Logins")
    person.looks_right("logins")
    person.press("End login 2")
    assert refusal(other.keys) is veilml.Reason.NOT_LOGGED_IN

    person.follow("Password")
    new = dict.fromkeys(["New password", "New password again"], "a better one")
    person.fill({"Current password": "not this", **new})
    person.press("Change the password")
    assert "password" in person.error_at("Current password")
    person.looks_right("password")
    person.fill({"Current password": PASSWORD, **new})
    person.press("Change the password")
    stack.connect().login("pat", "a better one")

    person.fill({"Account name": "pat", "Password": "a better one"})
    person.press("Delete the account")
    person.sees("The account pat is deleted")
    assert refusal(lambda: stack.connect().login("pat", "a better one")) is veilml.Reason.WRONG_PASSWORD


def test_single_sign_on(visitor, tmp_path):
    person = visitor()
    person.press("Use single sign-on")
    assert "no single sign-on" in person.alert()
    with Provider(tmp_path) as provider, start_without_runner(**provider.settings) as stack:
        person.expand("Stack: ")
        person.fill({"Address": stack.address, "CA certificate": stack.ca_file})
        person.press("Use single sign-on")
        person.looks_right("sign-on")
        link = person.page.get_by_role("link", name="Open the identity provider").get_attribute("href")
        provider.answer(link.partition("?")[0], person.page.locator("#code").inner_text(), "sonia")
        expect(person.page.locator(".account summary")).to_contain_text("sonia")
