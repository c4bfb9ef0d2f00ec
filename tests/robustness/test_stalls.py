"""Callers that start calls and then go quiet, or flood, must leave a service to the others."""

import re
import threading
from contextlib import contextmanager

import pytest
from grpc_reflection.v1alpha import reflection_pb2

from tests.privacy.protocol import ROUTES, Published, RawSession, new_account
from tests.robustness.calls import METHODS, check_memory, path_of, ports
from tests.servers import eventually
from veilml_protos import classification_pb2 as pb
from veilml_protos.classification_pb2_grpc import ClassificationServiceStub
from veilml_services.settings import RunnerSettings

DEFAULTS = RunnerSettings.model_construct()
BY_NAME = {method.name: method for method in METHODS}
BY_NAME |= reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"].methods_by_name
PATIENCE = DEFAULTS.stall_seconds / 2  # so that the stalled calls' own timeout cannot be what helps


@contextmanager
def stalled(stack, name, openings):
    """A call for each (client or None, first messages), which sends nothing more."""
    method, release = BY_NAME[name], threading.Event()
    service = method.containing_service.full_name
    (channel,) = ports(stack)[service if service.startswith("veilml") else "veilml.v1.ModelStoreService"][1]

    def requests(messages):
        yield from messages
        release.wait(120)

    start = channel.stream_stream(path_of(method))
    calls = [
        start(requests(messages), metadata=client.connection.metadata if client else (), timeout=120)
        for client, messages in openings
    ]
    try:
        yield calls
    finally:
        for call in calls:
            call.cancel()
        release.set()


def active_calls(stack, service="model-store"):
    return float(re.search(r"^veilml_active_calls (.*)", stack.processes[service].metrics(), re.M)[1])


def others_are_served(published, client):
    client.connection.busy_seconds = client.connection.call_seconds = PATIENCE
    assert client.models(owner=published.owner.account)
    done = []

    def classify():
        for route in ROUTES:
            published.check(client.classifier(published.token, route=route))
        done.append(True)

    threading.Thread(target=classify, daemon=True).start()
    eventually(lambda: done, PATIENCE)


@pytest.mark.parametrize(("name", "service"), [("Describe", "model-store"), ("Score", "protocol-runner")])
def test_calls_that_never_send_a_request(target, name, service):
    published = Published(target)
    client = published.user()
    caller = published.user() if name == "Score" else None  # without a login it is refused before any wait
    with stalled(target, name, [(caller, [])] * 3 * DEFAULTS.threads):
        eventually(lambda: active_calls(target, service) >= DEFAULTS.threads / 4)
        others_are_served(published, client)


def test_anonymous_streams_that_stop_after_one_request(target):
    published = Published(target)
    client = published.user()
    question = reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()
    with stalled(target, "ServerReflectionInfo", [(None, [question])] * 2 * DEFAULTS.threads) as calls:
        eventually(lambda: any(call.done() for call in calls) or active_calls(target) >= DEFAULTS.threads / 4)
        others_are_served(published, client)


def test_uploads_that_never_begin(target):
    published = Published(target)
    client = published.user()
    with stalled(target, "Publish", [(new_account(target), [])] * 2 * DEFAULTS.threads):
        eventually(lambda: active_calls(target) >= 4)
        others_are_served(published, client)


def test_streams_that_never_name_a_session(target):
    published = Published(target)
    client, idlers = published.user(), [new_account(target) for _ in range(3)]
    with stalled(target, "Classify", [(idler, []) for idler in idlers] * DEFAULTS.max_streams):
        eventually(lambda: active_calls(target, "protocol-runner") >= DEFAULTS.max_streams)
        others_are_served(published, client)


def test_one_users_streams_that_stop_after_their_batch(target):
    published = Published(target)
    client, idler = published.user(), published.user()
    batches = [RawSession(published, idler).batch(3) for _ in range(DEFAULTS.max_streams + 1)]
    openings = [(idler, [pb.ClassifyRequest(batch=batch).SerializeToString()]) for batch in batches]
    with stalled(target, "Classify", openings) as calls:
        eventually(lambda: sum(call.done() for call in calls) > DEFAULTS.max_streams / 2)
        others_are_served(published, client)


def test_two_users_cannot_hold_every_stream(target):
    published = Published(target)
    client, idlers = published.user(), [published.user(), published.user()] * (DEFAULTS.max_streams // 2)
    requests = [pb.ClassifyRequest(batch=RawSession(published, idler).batch(3)) for idler in idlers]
    openings = [
        (idler, [request.SerializeToString()]) for idler, request in zip(idlers, requests, strict=True)
    ]
    with stalled(target, "Classify", openings) as calls:
        eventually(lambda: sum(call.done() for call in calls) >= DEFAULTS.max_streams // 2 - 1)
        client.connection.busy_seconds = 0
        published.check(client.classifier(published.token, route="lookups"))


def test_one_users_flood_of_heavy_calls_does_not_go_first(target):
    published = Published(target)
    client, flooder = published.user(), published.user()
    classifier = client.classifier(published.token)
    published.check(classifier)
    request = RawSession(published, flooder).decide_request(300)
    decide = ClassificationServiceStub(flooder.connection.runner_channel).Decide
    calls = [
        decide.future(request, metadata=flooder.connection.metadata) for _ in range(2 * DEFAULTS.threads)
    ]
    eventually(lambda: active_calls(target, "protocol-runner") >= 4 or all(call.done() for call in calls))
    published.check(classifier)
    ahead = sum(call.done() and not call.exception() for call in calls)
    assert [call.exception() for call in calls].count(None) > 0
    assert ahead < DEFAULTS.threads / 2
    check_memory(target)
