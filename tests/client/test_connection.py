"""Back-off, and retries that repeat no write."""

import secrets
import socket
from types import SimpleNamespace

import pytest

import veilml
from tests.client.conftest import PASSWORD
from veilml import InputError, Reason, VeilError, connection
from veilml.connection import Connection, normal_address


@pytest.fixture
def pauses(monkeypatch):
    """The back-off's sleeps, on a clock that only they advance."""
    slept = []
    clock = SimpleNamespace(monotonic=lambda: sum(slept), sleep=lambda seconds: slept.append(seconds + 1e-9))
    monkeypatch.setattr(connection, "time", clock)
    return slept


def failing(reason, times):
    left = iter(range(times))

    def action():
        if next(left, None) is None:
            return "answer"
        raise VeilError(reason, "No.")

    return action


def test_busy_is_retried_with_growing_jittered_pauses(pauses, silent_address):
    link, told = Connection(silent_address), []
    link.on_wait = told.append
    assert link.retrying(failing(Reason.BUSY, 40)) == "answer"
    assert len(set(pauses)) == 40
    assert pauses[0] < 0.05 < 1 <= pauses[-1] <= max(pauses) < 2.01
    assert [error.reason for error in told] == [Reason.BUSY]


@pytest.mark.parametrize("reason", [Reason.BUDGET_SPENT, Reason.TOO_MANY_LOGINS, Reason.QUOTA_EXCEEDED])
def test_other_refusals_with_the_same_status_are_final(pauses, silent_address, reason):
    with pytest.raises(VeilError) as caught:
        Connection(silent_address).retrying(failing(reason, 1))
    assert caught.value.reason is reason
    assert not pauses


@pytest.mark.parametrize(("has_worked", "seconds"), [(False, 1), (True, 30)])
def test_only_a_service_that_has_worked_is_waited_for(pauses, silent_address, has_worked, seconds):
    link = Connection(silent_address)
    if has_worked:
        link.retrying(lambda: None)
    with pytest.raises(VeilError):
        link.retrying(failing(Reason.UNREACHABLE, 10**6))
    assert sum(pauses) == pytest.approx(seconds)


def test_a_port_that_accepts_and_stays_silent_is_unreachable():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with veilml.connect(address) as client, pytest.raises(VeilError, match=address) as caught:
            client.models()
    assert caught.value.reason is Reason.UNREACHABLE


def test_addresses_have_one_spelling():
    assert normal_address(" https://Veil.Example:443/ ") == "veil.example:443"
    assert normal_address("[::1]:7441") == "[::1]:7441"
    for bad in ["", "localhost", "localhost:0", "localhost:70000", "http://localhost:80", "a b:1"]:
        with pytest.raises(InputError, match="HOST:PORT"):
            normal_address(bad)


def lose_first_answer(client, method, meanwhile=lambda: None):
    """The store carries out the next such call, but the client hears nothing."""
    real = getattr(client.connection.store, method)

    def call(*arguments, **options):
        setattr(client.connection.store, method, real)
        real(*arguments, **options)
        meanwhile()
        raise VeilError(Reason.UNREACHABLE, "The answer was lost.")

    once = iter([call])
    setattr(client.connection.store, method, lambda *a, **o: next(once, real)(*a, **o))


def test_writes_whose_answer_was_lost_happen_once(stack, iris):
    name, user = f"lossy-{secrets.token_hex(4)}", stack.register(f"user-{secrets.token_hex(4)}")
    with veilml.connect(stack.address, stack.ca_file) as owner:
        lose_first_answer(owner, "Register")
        assert owner.register(name, PASSWORD).account == name

        lose_first_answer(owner, "Publish")
        token = owner.publish(veilml.train(iris, label="class"), "iris")
        assert [info.version for info in owner.model("iris").versions] == [1]

        lose_first_answer(owner, "GrantAccess", lambda: user.classifier(token).predict(iris[:10]))
        assert owner.grant("iris", user.account, rows=10).remaining_rows == 0

        lose_first_answer(owner, "DeleteModel")
        assert owner.delete("iris") == [1]
        assert sorted(event.action for event in owner.audit()) == ["delete", "grant", "publish", "use"]

        lose_first_answer(owner, "Logout")
        owner.logout()
        lose_first_answer(owner, "Register")
        with pytest.raises(VeilError) as caught:
            owner.register(name, "another password")
        assert caught.value.reason is Reason.ACCOUNT_EXISTS
