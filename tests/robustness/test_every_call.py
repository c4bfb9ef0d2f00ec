"""Bad messages for every call of every service. A call that is added to a proto is tested with no edit."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.clustering.jobs import upload
from tests.privacy.protocol import NAME, PASSWORD, ROUTES, Published, Tap, new_account
from tests.robustness.calls import METHODS, check_memory, path_of, ports, send
from tests.robustness.messages import Messages, parse
from tests.servers import eventually
from tests.services.wire import Caller
from veilml.clustering.methods import KMeans
from veilml.clustering.proposal import make_terms
from veilml.clustering.server import Server
from veilml.local.pair import NAMES
from veilml_common.jobs import SEED_BYTES, TAG_BYTES, terms_digest, uploads_digest
from veilml_common.transport.channels import MAX_MESSAGE_BYTES
from veilml_core.clustering.grid import split, with_norms
from veilml_core.errors import Reason, VeilError
from veilml_protos.clustering_pb2 import JoinJobHeader

ROUNDS = int(os.environ.get("VEILML_TEST_ROUNDS", 40))
WITHOUT_LOGIN = {"Describe", "Register", "Login", "StartSignOn", "PollSignOn"}
LONG_POLLS = {"LeaseJob", "FollowJob", "Meet"}  # they wait by design, so their calls go side by side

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
        self._sent = self._tap.sent
        if "Job" in method.full_name or method.containing_service.name == "PeerService":
            self._join_job()
        else:
            self.record()
        for other in METHODS:
            for data in self._sent[path_of(other)]:
                self.messages.learn(parse(other, data))
        caller = Caller(stack, secret=self.credential)
        self._upload = list(caller.seal("upload").requests())
        self.messages.learn(self._upload[0], password=PASSWORD, credential=self.credential)
        self.messages.learn(name=published.owner.account, user=published.user().account)
        self.messages.learn(model_id=caller.model_id(Caller(stack, published.owner.account), NAME))

    def record(self):
        """Start a session afresh, since a refused call ends one."""
        self._tap.sent.clear()
        route = "lookups" if self.method.name in ("Classify", "Collect") else "garbled"
        self.published.check(self.published.owner.classifier(self.published.token, route=route))

    def _join_job(self):
        """At this server alone, where it then waits for the other. For JoinJob, it waits for an owner too."""
        owner = self.published.owner
        self._sent, server = Tap(owner, "store_channel").sent, Server(owner)
        owners = [
            owner.account,
            *([new_account(self.published.stack).account] * (self.method.name == "JoinJob")),
        ]
        terms = make_terms(
            KMeans(2), {"x": (0, 1), "y": (0, 1)}, owners, servers=NAMES, proposer=owner.account, days=1
        )
        server.propose(terms.to_bytes(), b"")
        header = JoinJobHeader(
            id=terms.id,
            terms_digest=terms_digest(terms.to_bytes()),
            rows=20,
            tag=bytes(TAG_BYTES),
            seed=bytes(SEED_BYTES),
        )
        values = terms.grid.encode(np.linspace(0, 1, 40).reshape(20, 2), [0, 1])
        job = upload(server, header, split(with_norms(values))[0])
        self.messages.learn(job_id=terms.id, job_ids=terms.id, peer=NAMES[0], version=1)
        self.messages.learn(uploads_digest=uploads_digest(job.uploads))

    @property
    def genuine(self):
        if self.method.name == "Publish":
            return [request.SerializeToString() for request in self._upload]
        return self._sent[path_of(self.method)]


@every_call
def test_bad_messages_get_a_clear_answer(target, bystander, method):
    public, channels = ports(target)[method.containing_service.full_name]
    scene, stranger = Scene(target, method), new_account(target).connection.credential
    messages = scene.messages
    messages.learn(owner=bystander[0].owner.account)

    def attempt(channel, credential, conversation):
        reason = send(channel, method, conversation, credential)
        if reason is Reason.SESSION_NOT_FOUND and credential == scene.credential and scene.genuine:
            scene.record()
        if reason is None:
            assert credential or not public or method.name in WITHOUT_LOGIN
            if method.name not in LONG_POLLS:
                send(channel, method, conversation, credential)  # a replay
        return reason

    def attempts():
        callers = [(None, 4), (stranger, 4), (scene.credential, 1)] if public else [(None, 1)]
        for channel in channels:
            for credential, fewer in callers:
                for _ in range(ROUNDS // fewer):
                    yield channel, credential, messages.conversation(method, scene.genuine)
            for conversation in messages.huge(method, scene.genuine):
                yield channel, credential, conversation

    with ThreadPoolExecutor(48) as pool:
        list((pool.map if method.name in LONG_POLLS else map)(lambda call: attempt(*call), attempts()))
    assert attempt(channels[0], scene.credential, [bytes(MAX_MESSAGE_BYTES + 1)]) is not None

    bystander[0].check(bystander[1])
    # Told in the key-holder's name that a key is lost, the store believes it until the real one next reports.
    witness = Caller(target, secret=bystander[0].owner.connection.credential)
    eventually(lambda: witness.PreparePublish(name=NAME), 10, ignoring=VeilError)
    check_memory(target)


@every_call
def test_a_call_needs_a_real_login_or_certificate(target, method):
    public, channels = ports(target)[method.containing_service.full_name]
    if not public:
        roles = reversed(channels) if method.name in LONG_POLLS else channels  # the refused one first
        assert Reason.FORBIDDEN in (send(channel, method, [b""]) for channel in roles)
    elif method.name not in WITHOUT_LOGIN:
        assert send(channels[0], method, [b""]) is Reason.NOT_LOGGED_IN
        for forged in ("forged", "x" * 4000):
            assert send(channels[0], method, [b""], forged) is Reason.NOT_LOGGED_IN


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
