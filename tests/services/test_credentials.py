"""Passwords, logins and API keys, and what the operator does to accounts."""

import json

import pytest

from tests.servers import eventually
from tests.services.wire import PASSWORD, Caller, database_of, refused, runner_access, service_command
from veilml_core.errors import Reason
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import administration, audit
from veilml_services.store.audit import action_word

NEW_PASSWORD = "another horse battery"


def account_events(caller):
    return caller.ListAuditEvents(account=True).events[::-1]


def logged(stack, account):
    lines = (stack.state_dir / "logs" / "model-store.log").read_text().splitlines()
    events = [json.loads(line) for line in lines if line.startswith("{") and '"audit"' in line]
    return [event["action"] for event in events if event.get("account") == account]


def test_a_new_password_ends_the_other_logins_and_keeps_the_keys(cloud, user):
    other, key, access = user.another_login(), user.with_key("classify"), runner_access(cloud)
    access.authenticate(other.secret)
    with refused(Reason.WRONG_PASSWORD):
        user.ChangePassword(old_password="a wrong guess", new_password=NEW_PASSWORD)
    with refused(Reason.BAD_INPUT):
        user.ChangePassword(old_password=PASSWORD, new_password="short")
    user.ChangePassword(old_password=PASSWORD, new_password=NEW_PASSWORD)
    with refused(Reason.NOT_LOGGED_IN):
        access.authenticate(other.secret)
    with refused(Reason.WRONG_PASSWORD):
        user.another_login()
    assert user.GetAccount().name == key.GetAccount().name == user.name
    assert user.Login(name=user.name, password=NEW_PASSWORD).credential.secret


def test_logins_are_listed_and_ended_by_their_own_account_only(owner, user):
    second, third, key = user.another_login(), user.another_login(), user.with_key("grant")
    page = user.ListLogins(page_size=2)
    found = [*page.logins, *user.ListLogins(page_token=page.next_page_token).logins]
    assert sorted(login.current for login in found) == [False, False, True]
    assert {(login.address, login.method) for login in found} == {("127.0.0.1", "password")}
    (second_id,) = [login.id for login in second.ListLogins().logins if login.current]
    with refused(Reason.CREDENTIAL_NOT_FOUND):
        owner.EndLogins(id=second_id)
    user.EndLogins(id=second_id)
    with refused(Reason.NOT_LOGGED_IN):
        second.GetAccount()
    assert third.EndLogins(others=True).count == 1
    assert len(third.ListLogins().logins) == 1
    assert key.GetAccount().name == user.name


def test_a_key_is_shown_once_and_ends_on_the_runners_when_revoked(cloud, owner, user):
    key, access = user.with_key("Classify", "grant", name="Backend", days=2), runner_access(cloud)
    (listed,) = user.ListKeys().keys
    assert (listed.name, listed.scopes, listed.secret) == ("backend", ["classify", "grant"], "")
    assert listed.expire_time.seconds - listed.create_time.seconds == 2 * 86400
    assert access.authenticate(key.secret).account_id == access.authenticate(user.secret).account_id
    with refused(Reason.KEY_EXISTS):
        user.with_key("classify", name="backend")
    with refused(Reason.CREDENTIAL_NOT_FOUND):
        owner.RevokeKey(name="backend")
    user.RevokeKey(name="backend")
    with refused(Reason.NOT_LOGGED_IN):
        access.authenticate(key.secret)


def test_a_key_whose_secret_was_lost_or_has_expired_is_replaced(user):
    lost, arrived = (user.with_key("classify", name="backend", request_id="r1") for _ in range(2))
    with refused(Reason.NOT_LOGGED_IN):
        lost.GetAccount()
    assert arrived.GetAccount().name == user.name
    with refused(Reason.LOGIN_EXPIRED):
        user.with_key("classify", name="brief", days=1e-9).GetAccount()
    assert user.with_key("classify", name="brief").GetAccount().name == user.name


def test_bad_keys(sqlite_cloud):
    user = Caller.register(sqlite_cloud)
    for scopes, days in [
        ([], 1),
        (["account"], 1),
        (["all"], 1),
        (["grant"], -1),
        (["grant"], 4000),
        (["grant"], float("nan")),
    ]:
        with refused(Reason.BAD_INPUT):
            user.CreateKey(name="key", scopes=scopes, days=days)
    secret = user.with_key("grant").secret
    with refused(Reason.BAD_INPUT) as caught:
        user.RevokeKey(name=secret)
    assert secret not in str(caught.value)


def test_an_upload_ends_with_its_key(owner):
    key = owner.with_key("publish", name="uploader")
    header, *ciphertexts = key.seal().requests()

    def requests():
        yield header
        eventually(lambda: owner.GetAccount().stored_bytes)
        owner.RevokeKey(name="uploader")
        yield from ciphertexts

    with refused(Reason.NOT_LOGGED_IN):
        key.Publish(requests())
    assert owner.GetAccount().versions == 0


def test_the_log_and_the_audit_log_tell_what_happened_and_hold_no_secret(sqlite_cloud):
    user = Caller.register(sqlite_cloud)
    for name in (user.name, user.name, "a-mistyped-password"):
        with refused(Reason.WRONG_PASSWORD):
            user.Login(name=name, password="a wrong guess")
    key = user.with_key("classify", name="backend")
    user.RevokeKey(name="backend")
    with database_of(sqlite_cloud) as database:
        administration.disable(database, user.name)
        administration.enable(database, user.name)
    before, after = ["create_account", "login"], ["create_key", "revoke_key", "disable", "enable"]
    events = account_events(user)
    assert [action_word(event.action) for event in events] == [*before, "failed_login", *after]
    assert (events[2].rows, events[2].address) == (2, "127.0.0.1")
    assert [event.by_operator for event in events] == [False] * 5 + [True] * 2
    eventually(lambda: logged(sqlite_cloud, user.name) == [*before, "failed_login", "failed_login", *after])
    files = [*sqlite_cloud.state_dir.glob("store.db*"), *sqlite_cloud.state_dir.glob("logs/*")]
    written = b"".join(path.read_bytes() for path in files)
    for secret in (user.secret, key.secret, PASSWORD, "a wrong guess", "a-mistyped-password"):
        assert secret.encode() not in written


def test_a_loop_of_logins_does_not_fill_the_audit_log(cloud, user):
    with database_of(cloud) as database, database.write() as connection:
        for number in range(300):
            audit.record_login(connection, user.name, "127.0.0.1", str(number))
    newest = user.ListAuditEvents(account=True, page_size=500).events
    assert len(newest) < 210
    assert sum(event.rows or 1 for event in newest if event.action == pb.AUDIT_ACTION_LOGIN) == 301


@pytest.mark.parametrize("keep_keys", [False, True])
def test_a_reset_ends_logins_and_by_default_keys(cloud, user, keep_keys):
    user.with_key("classify")
    with database_of(cloud) as database:
        administration.reset(database, user.name.upper(), NEW_PASSWORD, keep_keys=keep_keys)
    with refused(Reason.NOT_LOGGED_IN):
        user.GetAccount()
    user.secret = user.Login(name=user.name, password=NEW_PASSWORD).credential.secret
    assert len(user.ListKeys().keys) == keep_keys


def test_a_reused_name_inherits_nothing(cloud, owner, user):
    access, key = runner_access(cloud), user.with_key("classify")
    for seller, customer in [(owner, user), (user, owner)]:
        seller.publish()
        seller.GrantAccess(name="model", user=customer.name, rows=100)
        access.charge(customer.secret, customer.model_id(seller), 10)
    old_id, model = access.authenticate(user.secret).account_id, user.model_id(owner)
    with refused(Reason.WRONG_PASSWORD):
        user.DeleteAccount(password="a wrong guess")
    user.DeleteAccount(password=PASSWORD)

    heir = Caller.register(cloud, user.name)
    assert access.authenticate(heir.secret).account_id != old_id
    for ended in (user, key):
        with refused(Reason.NOT_LOGGED_IN):
            access.charge(ended.secret, model, 1)
    with refused(Reason.NOT_GRANTED):
        access.charge(heir.secret, model, 1)
    assert not heir.ListModels(owner=heir.name).models
    assert not heir.ListKeys().keys
    assert not heir.ListAuditEvents().events
    assert [event.action for event in account_events(heir)] == [
        pb.AUDIT_ACTION_CREATE_ACCOUNT,
        pb.AUDIT_ACTION_LOGIN,
    ]
    assert heir.GetAccount().stored_bytes == 0
    heir.publish()
    assert not heir.ListGrants(name="model").grants
    (use,) = [event for event in owner.ListAuditEvents().events if event.action == pb.AUDIT_ACTION_USE]
    assert (use.user, use.rows) == (f"{user.name} (deleted {old_id[:12]})", 10)


def test_the_operator_looks_after_accounts_where_registration_is_closed(own_cloud):
    stack = own_cloud(registration="closed")

    def operate(*arguments, status=0):
        done = service_command("accounts", *arguments, process=stack.processes["model-store"])
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done.stdout

    ann, password = Caller(stack, "ann"), operate("create", "Ann").strip()
    ann.secret = ann.Login(name="ann", password=password).credential.secret
    operate("disable", "ann")
    for call in (ann.GetAccount, lambda: ann.Login(name="ann", password=password)):
        with refused(Reason.ACCOUNT_DISABLED):
            call()
    assert operate("list").splitlines()[1].split()[:2] == ["ann", "disabled"]
    operate("enable", "ann")
    assert ann.Login(name="ann", password=operate("reset", "ann").strip())
    operate("delete", "ann")
    operate("delete", "ann", status=1)
    events = json.loads(operate("audit", "ann", "--json"))
    acts = [event["action"] for event in events[::-1] if event["from"] == "operator"]
    assert acts == ["create_account", "disable", "enable", "reset_password", "delete_account"]
