import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.identity.provider import Provider
from tests.servers import eventually
from tests.services.conftest import start_without_runner
from tests.services.wire import PASSWORD, refused, service_command
from veilml_core.errors import Reason
from veilml_services.settings import StoreSettings
from veilml_services.store.accounts import provider as relying_party


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="module")
def north(provider):
    with start_without_runner(**provider.settings) as stack:
        yield stack


@pytest.fixture(scope="module")
def south(provider):
    """The worst case for two clustering servers: they share one client at the provider."""
    with start_without_runner(**provider.settings, registration="closed") as stack:
        yield stack


def sign_on(provider, stack, subject, name=""):
    client = stack.connect()
    client.sign_on(lambda shown: provider.answer(shown.url, shown.code, subject), name)
    return client


def operate(stack, *arguments):
    done = service_command("accounts", *arguments, process=stack.processes["model-store"])
    assert done.returncode == 0, done.stderr


def test_the_first_sign_on_makes_an_account_and_later_ones_find_it(provider, north):
    first = sign_on(provider, north, "ann")
    assert first.connection.describe().identity_provider == provider.issuer
    again = sign_on(provider, north, "ann", name="ignored")
    assert first.account == again.account == "ann"
    assert [login.method for login in again.logins()] == ["sso", "sso"]
    assert [event.action for event in again.audit(account=True)] == ["login", "login", "create_account"]
    with refused(Reason.WRONG_PASSWORD):
        north.connect().login("ann", "")
    with refused(Reason.FORBIDDEN):
        again.change_password("", PASSWORD)
    again.delete_account()
    with refused(Reason.NOT_LOGGED_IN):
        first.logins()


def test_a_name_at_the_provider_opens_no_account_of_that_name(provider, north):
    north.register("bea", PASSWORD)
    with refused(Reason.ACCOUNT_EXISTS):
        sign_on(provider, north, "bea#2")
    assert sign_on(provider, north, "bea#2", name="beatrix").account == "beatrix"
    operate(north, "link", "bea", "bea#1")
    assert sign_on(provider, north, "bea#1").account == "bea"


def test_a_sign_on_waits_for_its_person_and_is_good_once(provider, north):
    client = north.connect()
    pending = client.start_sign_on()
    assert client.poll_sign_on(pending) is None
    provider.answer(pending.url, pending.code, "cleo")
    assert eventually(lambda: client.poll_sign_on(pending)).account == "cleo"
    with refused(Reason.SIGN_ON_FAILED):
        client.poll_sign_on(pending)
    assert pending.handle.partition(".")[2].encode() not in b"".join(
        path.read_bytes() for path in [*north.state_dir.glob("store.db*"), *north.state_dir.glob("logs/*")]
    )


def test_a_refusal_at_the_provider_fails(provider, north):
    with refused(Reason.SIGN_ON_FAILED):
        sign_on(provider, north, None)


def test_closed_registration_and_disabling_hold_for_sign_ons(provider, south):
    with refused(Reason.REGISTRATION_CLOSED):
        sign_on(provider, south, "dora")
    operate(south, "create", "theodora", "--subject", "dora")
    assert sign_on(provider, south, "dora").account == "theodora"
    operate(south, "disable", "theodora")
    with refused(Reason.ACCOUNT_DISABLED):
        sign_on(provider, south, "dora")


def test_nothing_that_one_server_sees_is_of_use_at_the_other(provider, north, south):
    operate(south, "create", "edda", "--subject", "edda")
    at_north, at_south = north.connect(), south.connect()
    pending, own = at_north.start_sign_on(), at_south.start_sign_on()
    provider.answer(pending.url, pending.code, "edda")
    spliced = f"{own.handle.partition('.')[0]}.{pending.handle.partition('.')[2]}"
    for handle in (pending.handle, spliced):
        with refused(Reason.SIGN_ON_FAILED):
            at_south.poll_sign_on(replace(pending, handle=handle))
    login = at_north.poll_sign_on(pending)
    for credential in (login.credential, at_north.create_key("jobs", ["cluster"]).secret):
        at_south.connection.credential = credential
        with refused(Reason.NOT_LOGGED_IN):
            at_south.models()


def test_the_command_signs_on(provider, north, tmp_path, monkeypatch):
    monkeypatch.setenv("VEILML_HOME", str(tmp_path))
    veilml = [sys.executable, "-m", "veilml", "--server", north.address, "--ca-file", north.ca_file]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*veilml, "login", "--sso", "--json"], **pipes) as command:
        url, code = re.search(r"(https\S+)\?user_code=(\S+)", command.stderr.readline()).groups()
        provider.answer(url, code, "finn")
        assert json.load(command.stdout)["account"] == "finn"
    assert json.loads(subprocess.check_output([*veilml, "logins", "--json"]))[0]["method"] == "sso"


def test_a_client_without_a_secret_and_an_id_token_for_another_client(provider, monkeypatch):
    def person(**changes):
        store = relying_party.Provider(StoreSettings(**provider.settings | changes))
        device = store.start()
        provider.answer(device.url, device.user_code, "gus")
        return store.poll(device.device_code)

    public = {"oidc_client_id": "veilml-public", "oidc_client_secret": ""}
    tokens, decode = [], relying_party.jwt.decode

    def always_the_first(token, *keys, **options):
        tokens.append(token)
        return decode(tokens[0], *keys, **options)

    monkeypatch.setattr(relying_party.jwt, "decode", always_the_first)
    assert person(**public).identity == f"{provider.issuer} gus"
    with refused(Reason.SIGN_ON_FAILED):
        person()


@pytest.mark.parametrize(
    ("wrong", "named"),
    [({"oidc_client_secret": "wrong"}, "refuses"), ({"oidc_ca_file": None}, "certificate")],
)
def test_wrong_settings_are_named(provider, wrong, named):
    with refused(Reason.SIGN_ON_FAILED) as caught:
        relying_party.Provider(StoreSettings(**provider.settings | wrong)).start()
    assert named in caught.value.message


def test_a_provider_must_use_tls():
    with refused(Reason.BAD_INPUT):
        relying_party.Provider(StoreSettings(oidc_issuer="http://provider.invalid", oidc_client_id="veilml"))
