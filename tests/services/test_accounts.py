import time
from concurrent.futures import ThreadPoolExecutor

from tests.servers import eventually
from tests.services.wire import PASSWORD, Caller, refused, service_command
from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.settings import StoreSettings
from veilml_services.store.accounts.passwords import Passwords


def outcome(call):
    try:
        call()
    except VeilError as error:
        return error.reason
    return None


def test_describe_needs_no_login(cloud):
    facts = Caller(cloud).Describe()
    assert facts.runner_address == cloud.runner_addresses[0]
    assert len(facts.key.modulus) == 3072 // 8
    assert facts.registration == pb.REGISTRATION_OPEN


def test_logout_ends_one_login_only(user):
    second = user.another_login()
    user.Logout()
    with refused(Reason.NOT_LOGGED_IN):
        user.GetAccount()
    assert second.GetAccount().name == user.name


def test_names_ignore_letter_case(user):
    assert user.Login(name=user.name.upper(), password=PASSWORD).credential.account == user.name
    with refused(Reason.ACCOUNT_EXISTS):
        user.Register(name=user.name.upper(), password=PASSWORD)


def test_of_simultaneous_registrations_one_wins(user):
    with ThreadPoolExecutor(6) as pool:
        attempt = lambda: user.Register(name=f"{user.name}-twin", password=PASSWORD)  # noqa: E731
        results = list(pool.map(outcome, [attempt] * 6))
    assert sorted(results, key=bool) == [None] + [Reason.ACCOUNT_EXISTS] * 5


def test_bad_names_and_passwords(cloud):
    caller = Caller(cloud)
    for name in ["", "a/b", "a b", "-a", "x" * 65, "a\0", "é", "a\nb"]:
        with refused(Reason.BAD_INPUT):
            caller.Register(name=name, password=PASSWORD)
    for password in ["short", "x" * 1025]:
        with refused(Reason.BAD_INPUT):
            caller.Register(name="fine", password=password)


def test_an_unknown_name_looks_like_a_wrong_password(user):
    messages = set()
    for name, password in [
        (user.name, "not the one"),
        (f"no-{user.name}", PASSWORD),
        (f"no-{user.name}", ""),
    ]:
        with refused(Reason.WRONG_PASSWORD) as caught:
            user.Login(name=name, password=password)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_guessing_is_limited(user):
    guess = lambda: user.Login(name=user.name, password="a wrong guess")  # noqa: E731
    assert [outcome(guess) for _ in range(11)] == [Reason.WRONG_PASSWORD] * 10 + [Reason.TOO_MANY_LOGINS]
    with refused(Reason.TOO_MANY_LOGINS):
        user.another_login()
    assert user.GetAccount().name == user.name


def test_strangers_cannot_lock_an_account_at_its_usual_address():
    passwords = Passwords(StoreSettings(login_attempts=1, login_retry_seconds=3600))
    stored = passwords.hash_new("home", "ann", PASSWORD)
    guesses = [
        outcome(lambda n=n: passwords.verify(f"stranger {n}", "ann", "guess", stored)) for n in range(11)
    ]
    assert guesses == [Reason.WRONG_PASSWORD] * 10 + [Reason.TOO_MANY_LOGINS]
    assert outcome(lambda: passwords.verify("home", "ann", PASSWORD, stored)) is None


def test_a_flood_of_logins_leaves_room_for_others(sqlite_cloud):
    flooder, other = Caller.register(sqlite_cloud), Caller.register(sqlite_cloud)
    request = pb.LoginRequest(name=flooder.name, password=PASSWORD)
    flood = [flooder.stub.Login.future(request, timeout=60) for _ in range(200)]
    assert other.another_login().GetAccount().name == other.name
    assert {call.code().name for call in flood} == {"OK", "RESOURCE_EXHAUSTED"}


def test_invitations_expiry_and_closed_registration(own_cloud):
    stack = own_cloud(registration="Invited", login_seconds=1, login_attempts=1, login_retry_seconds=0.5)
    store = stack.processes["model-store"]
    invitation = service_command("invite", process=store).stdout
    for wrong in ("", "made-up"):
        with refused(Reason.REGISTRATION_CLOSED):
            Caller.register(stack, invitation=wrong)
    guest = Caller.register(stack, invitation=invitation)
    with refused(Reason.REGISTRATION_CLOSED):
        Caller.register(stack, invitation=invitation)

    with refused(Reason.WRONG_PASSWORD):
        guest.Login(name=guest.name, password="a wrong guess")
    eventually(guest.another_login, ignoring=VeilError)  # the limit wears off
    time.sleep(1)
    with refused(Reason.LOGIN_EXPIRED):
        guest.GetAccount()

    store.restart(registration="closed")
    with refused(Reason.REGISTRATION_CLOSED):
        Caller.register(stack)
    assert guest.another_login()
