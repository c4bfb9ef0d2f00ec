"""Bad messages for every call of every service. A call that is added to a proto is tested with no edit."""

import os
import random

import pytest

from tests.privacy.protocol import NAME, PASSWORD, ROUTES, Published, Tap, new_account
from tests.robustness.calls import METHODS, path_of, peak_megabytes, ports, send
from tests.robustness.messages import Messages, parse
from tests.services.wire import Caller
from veilml_core.errors import Reason
from veilml_protos.channels import MAX_MESSAGE_BYTES

ROUNDS = int(os.environ.get("VEILML_TEST_ROUNDS", 40))
WITHOUT_LOGIN = {"Describe", "Register", "Login"}
MOST_MEGABYTES = 500

every_call = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.full_name.split(".", 2)[2])


@pytest.fixture(scope="module")
def bystander(target):
    published = Published(target)
    return published, published.user().classifier(published.token)


class Scene:
    """An owner, with genuine calls of its own to bend and replay."""

    def __init__(self, stack, method):
        self.published = published = Published(stack)
        self.method, self.credential = method, published.owner.connection.credential
        self.messages, self._tap = Messages(random.Random(method.full_name)), Tap(published.owner)
        self.record()
        for other in METHODS:
            for data in self._tap.sent[path_of(other)]:
                self.messages.learn(parse(other, data))
        caller = Caller(stack, secret=self.credential)
        self._upload = list(caller.seal("upload").requests())
        self.messages.learn(self._upload[0], password=PASSWORD, credential=self.credential)
        self.messages.learn(name=published.owner.account, user=published.user().account)
        self.messages.learn(model_id=caller.model_id(Caller(stack, published.owner.account), NAME))

    def record(self):
        """Start a session afresh, since a refused call ends one."""
        self._tap.sent.clear()
        route = "lookups" if self.method.name == "Classify" else "garbled"
        self.published.check(self.published.owner.classifier(self.published.token, route=route))

    @property
    def genuine(self):
        if self.method.name == "Publish":
            return [request.SerializeToString() for request in self._upload]
        return self._tap.sent[path_of(self.method)]


@every_call
def test_bad_messages_get_a_clear_answer(target, bystander, method):
    public, channels = ports(target)[method.containing_service.full_name]
    scene, stranger = Scene(target, method), new_account(target).connection.credential
    messages = scene.messages
    messages.learn(owner=bystander[0].owner.account)

    def attempt(channel, conversation, credential):
        reason = send(channel, method, conversation, credential)
        if reason is Reason.SESSION_NOT_FOUND and credential == scene.credential and scene.genuine:
            scene.record()
        return reason

    callers = [(None, 4), (stranger, 4), (scene.credential, 1)] if public else [(None, 1)]
    for channel in channels:
        for credential, fewer in callers:
            for _ in range(ROUNDS // fewer):
                conversation = messages.conversation(method, scene.genuine)
                reason = attempt(channel, conversation, credential)
                if reason is None:
                    assert credential or not public or method.name in WITHOUT_LOGIN
                    attempt(channel, conversation, credential)  # a replay
        for conversation in messages.huge(method, scene.genuine):
            attempt(channel, conversation, callers[-1][0])
    assert attempt(channels[0], [bytes(MAX_MESSAGE_BYTES + 1)], callers[-1][0]) is not None

    bystander[0].check(bystander[1])
    for process in target.processes.values():
        assert process.running
        assert peak_megabytes(process) < MOST_MEGABYTES, process.name


@every_call
def test_a_call_needs_a_real_login_or_certificate(target, method):
    public, channels = ports(target)[method.containing_service.full_name]
    if not public:
        assert Reason.FORBIDDEN in [send(channel, method, [b""]) for channel in channels]
    elif method.name not in WITHOUT_LOGIN:
        assert send(channels[0], method, [b""]) is Reason.NOT_LOGGED_IN
        # Sessions are found by credential, so under a forged one there is none to use or to close.
        without_session = {"Score": Reason.SESSION_NOT_FOUND, "Decide": Reason.SESSION_NOT_FOUND}
        expected = (without_session | {"CloseSession": None}).get(method.name, Reason.NOT_LOGGED_IN)
        for forged in ("forged", "x" * 4000):
            assert send(channels[0], method, [b""], forged) is expected


@pytest.mark.parametrize("route", ROUTES)
def test_a_whole_conversation_replayed_in_any_order(target, route):
    published, draw = Published(target), random.Random(route)
    client = published.user()
    tap, (channel,) = Tap(client), ports(target)["veilml.v1.ClassificationService"][1]
    classifier = client.classifier(published.token, route=route)
    for _ in range(6):
        tap.sent.clear()
        classifier.close()
        published.check(classifier)
        calls = [(method, sent) for method in METHODS if (sent := tap.sent[path_of(method)])] * 2
        for method, sent in draw.sample(calls, len(calls)):
            send(channel, method, sent, client.connection.credential)
        published.check(classifier)
