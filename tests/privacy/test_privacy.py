"""Who learns what, through the real services."""

import base64
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import numpy as np
import pytest
import redis

import veilml
from tests.privacy.protocol import NAME, PASSWORD, ROUTES, Published, RawSession, Tap, new_account
from tests.servers import eventually
from tests.services import wire
from tests.services.wire import Caller, refused
from veilml.model.features import Gaussian, Lookup
from veilml.model.model import Model
from veilml.schema.choices import Category
from veilml.schema.source import Source
from veilml.token import Token
from veilml_common.transport.schedules import schedule_to_message
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import Reason, VeilError
from veilml_core.sealed_model import open_table, session_mask
from veilml_core.symmetric import BLOCK
from veilml_protos import classification_pb2 as pb
from veilml_protos.classification_pb2 import Schedule
from veilml_protos.model_store_pb2 import PreparePublishResponse
from veilml_protos.runner_state_pb2 import SessionState
from veilml_protos.store_internal_pb2 import ReadModelRequest
from veilml_services.common.roles import KEY_HOLDER
from veilml_services.runner import sessions


def same_login(stack, client, **options):
    return veilml.connect(stack.address, stack.ca_file, credential=client.connection.credential, **options)


def unrelated(first, second, width):
    """Whether their difference looks uniform. Chance fails this less than once in 10^9 times."""
    difference = (first.astype(object) - second.astype(object)).ravel() % (1 << width)
    ones = sum(int(value).bit_count() for value in difference)
    bits = len(difference) * width
    return abs(ones - bits / 2) < 3.2 * bits**0.5 and len(set(difference)) > 0.9 * len(difference)


def redis_contents(stack):
    with closing(redis.Redis.from_url(stack.redis_url)) as server:
        return {key: server.get(key) for key in server.scan_iter()}


def runner_secrets(stack, session):
    """What a runner reads from Redis with the key-holder's sealing key."""
    key = sessions.record_key("session", session.id, session.client.connection.credential)
    (sealed,) = [value for name, value in redis_contents(stack).items() if key.hex().encode() in name]
    return sessions.open_record(SessionState, sealed, wire.key_holder(stack).sealing_key(), key)


def spellings(secret):
    data = secret.encode() if isinstance(secret, str) else secret
    return [data, data.hex().encode(), base64.b64encode(data).rstrip(b"="), repr(data)[2:-1].encode()]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("count", [1, 700])
def test_message_sizes_and_counts_are_the_same_for_any_rows(two_runners, route, count, monkeypatch):
    monkeypatch.setattr("veilml.routing.round_trip_seconds", lambda *_: 0.0)  # the route follows the link
    colour = Lookup(
        Category("colour", ("red", "a much longer name")), np.log([[0.9, 0.1, 0.5], [0.1, 0.9, 0.5]])
    )
    size = Gaussian(Source("size"), np.array([0.0, 5.0, 9.0]), np.ones(3), range=(-100, 100))
    published = Published(two_runners, Model(["a", "b", "c"], np.zeros(3), [colour, size]))
    client, seen, labels = published.user(), [], set()
    tap = Tap(client)
    for row in (["red", 0.0], ["a much longer name", 5.123456], [None, 100.0], [None, None], ["red", -100]):
        with client.classifier(published.token, route=route) as classifier:
            answers = classifier.predict([row] * count).tolist()
        assert answers == published.model.encode().predict([row] * count).tolist()
        labels.update(answers)
        assert not any(b"longer name" in message for sent in tap.sent.values() for message in sent)
        seen.append(tap.take_sizes())
    assert labels == {"a", "b", "c"}
    assert any(path.endswith("Decide" if route == "garbled" else "Classify") for path in seen[0][0])
    assert all(sizes == seen[0] for sizes in seen)


def test_the_same_row_never_looks_the_same(published):
    session = RawSession(published, published.user())
    first, second = session.score_request(40), session.score_request(40)
    for field in ("extension", "flips"):
        assert unrelated(*(np.frombuffer(getattr(r, field)[:80], np.uint32) for r in (first, second)), 32)


def test_two_users_get_unrelated_shares(published):
    client, encoded = published.user(), published.model.encode()
    shape = encoded.schema.shape
    first, second = RawSession(published, client), RawSession(published, published.user())
    assert unrelated(first.table, second.table, shape.width)
    held = [runner_secrets(published.stack, session) for session in (first, second)]
    assert held[0].ot[:BLOCK] != held[1].ot[:BLOCK]
    for session, secrets in zip((first, second), held, strict=True):
        mask = session_mask(secrets.mask_seed, shape).astype(object)
        assert ((session.table.astype(object) - mask) % (1 << shape.width) == encoded.table).all()
        assert unrelated(session.table, encoded.table, shape.width)


def test_the_database_and_redis_with_a_token_give_no_table_and_no_credential(published):
    stack, client, encoded = published.stack, published.user(), published.model.encode()
    session, shape = RawSession(published, client), encoded.schema.shape
    fresh, stolen = runner_secrets(stack, session), redis_contents(stack)
    assert session.classify() == published.labels[:3]
    used = runner_secrets(stack, session)
    loot = b"".join(b"".join(pair) for found in (stolen, redis_contents(stack)) for pair in found.items())
    loot += b"".join(path.read_bytes() for path in stack.state_dir.glob("store.db*"))
    with closing(sqlite3.connect(stack.database_file)) as database:
        query = (
            "SELECT data FROM chunks JOIN versions ON blob_id = versions.id"
            " JOIN models ON model_id = models.id WHERE owner = ? ORDER BY position"
        )
        chunks = [data for (data,) in database.execute(query, [published.owner.account])]
        digests = [digest for (digest,) in database.execute("SELECT digest FROM credentials")]

    stored = open_table(published.token.key, shape, chunks)
    assert unrelated(stored, encoded.table, shape.width)
    assert unrelated(stored, session.table, shape.width)
    keys = json.loads(stack.key_file.read_bytes())
    secrets = [fresh.mask_seed, fresh.ot[1 : 1 + BLOCK], fresh.ot[-BLOCK:], used.ot[-BLOCK:], PASSWORD]
    secrets += [wire.key_holder(stack).sealing_key(), keys["keys"][0]["p"], client.connection.credential]
    assert client.account.encode() in loot
    assert not [secret for secret in secrets if any(form in loot for form in spellings(secret))]
    for form in spellings(digests[-1])[1:3]:
        with refused(Reason.NOT_LOGGED_IN):
            Caller(stack, secret=form.decode()).GetAccount()


@pytest.mark.parametrize("place", ["another owner", "another name", "another version"])
def test_a_sealed_seed_copied_into_another_model_is_useless(two_runners, place):
    owner = Caller.register(two_runners)
    upload = owner.seal()
    owner.Publish(upload.requests())
    assert (owner.table(owner) == upload.table).all()

    thief = Caller.register(two_runners) if place == "another owner" else owner
    name = "copy" if place == "another name" else "model"
    upload.header.name, upload.header.version = name, thief.PreparePublish(name=name).version
    thief.Publish(upload.requests())
    assert unrelated(thief.table(thief, name), upload.table, wire.SMALL.width)


def test_a_sealed_seed_is_useless_to_whoever_takes_its_deleted_owners_name(two_runners):
    owner = Caller.register(two_runners)
    upload = owner.seal()
    owner.Publish(upload.requests())
    owner.DeleteAccount(password=wire.PASSWORD)

    thief = eventually(lambda: Caller.register(two_runners, owner.name), 30, ignoring=VeilError)
    thief.Publish(upload.requests())
    assert unrelated(thief.table(thief), upload.table, wire.SMALL.width)


def test_services_and_clients_that_would_bind_different_masks_refuse_each_other(published, monkeypatch):
    owner = Caller(published.stack, published.owner.account, published.owner.connection.credential)
    old_request = ReadModelRequest(model_id=owner.model_id(owner, NAME))
    with refused(Reason.UNSUPPORTED_VERSION):
        list(wire.internal_store(published.stack, KEY_HOLDER).ReadModel(old_request))

    old_reply = PreparePublishResponse(owner=owner.name, name="other", version=1)
    monkeypatch.setattr(published.owner.connection.store, "PreparePublish", lambda *_, **__: old_reply)
    with refused(Reason.UNSUPPORTED_VERSION):
        published.owner.publish(published.model, "other")


def test_the_streams_of_two_releases_refuse_each_other(published, monkeypatch):
    def as_release_0_2(schedule):
        assert not schedule_to_message(schedule).method  # which that release's runner refuses
        return Schedule(method=schedule.method, lanes=schedule.lanes, chunks=schedule.chunks)

    monkeypatch.setattr("veilml.session.schedule_to_message", as_release_0_2)
    classifier = published.owner.classifier(published.token, route="lookups")
    with classifier, refused(Reason.UNSUPPORTED_VERSION):
        classifier.predict(published.rows[:2])


def cheat(session, place=0):
    """From now on the session's OT matrices have one wrong bit."""
    honest = type(session.receiver).request

    def request(count, nonce):
        pool, message = honest(session.receiver, count, nonce)
        bent = bytearray(message)
        bent[BLOCK + place] ^= 1
        return pool, bytes(bent)

    session.receiver.request = request


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("warm", [False, True])
def test_an_inconsistent_ot_matrix_ends_the_session(published, route, warm):
    session = RawSession(published, published.user(rows=4000))
    if warm:
        assert session.classify(route) == published.labels[:3]
    cheat(session)
    with refused(Reason.INCONSISTENT_OT):
        session.classify(route, 3 if route == "garbled" else 3000)
    del session.receiver.request
    for again in ROUTES * 2:  # on each runner
        with refused(Reason.SESSION_NOT_FOUND):
            session.classify(again)


def test_parallel_calls_get_one_failed_check_between_them(published):
    session, requests = RawSession(published, published.user()), []
    assert session.classify() == published.labels[:3]
    for place in range(12):
        cheat(session, place)
        requests.append(session.score_request(200))

    def attempt(request):
        with pytest.raises(grpc.RpcError) as caught:
            session.call("Score", request)
        return from_rpc_error(caught.value).reason

    with ThreadPoolExecutor(len(requests)) as pool:
        reasons = list(pool.map(attempt, requests))
    assert reasons.count(Reason.INCONSISTENT_OT) == 1
    assert set(reasons) - {Reason.BUSY} == {Reason.INCONSISTENT_OT, Reason.SESSION_NOT_FOUND}


def test_each_reply_is_garbled_afresh(published):
    session = RawSession(published, published.user())
    request = session.decide_request()
    gates = [np.frombuffer(session.call("Decide", request).gates[:800], np.uint64) for _ in range(2)]
    assert unrelated(*gates, 64)


@pytest.mark.parametrize("who", ["granted", "owner", "stranger"])
def test_one_user_cannot_use_anothers_session_or_ticket(published, who):
    session = RawSession(published, victim := published.user())
    request = session.decide_request()
    others = {"granted": published.user, "owner": lambda: published.owner}
    session.client = others.get(who, lambda: new_account(published.stack))()
    with refused(Reason.SESSION_NOT_FOUND):
        session.call("Decide", request)
    session.call("CloseSession", pb.CloseSessionRequest(session_id=session.id))
    for route in ROUTES:
        with refused(Reason.SESSION_NOT_FOUND):
            session.classify(route)
    session.client = victim
    assert session.classify() == published.labels[:3]


def test_a_ticket_is_good_in_its_own_session_only(published):
    client = published.user()
    first, second = RawSession(published, client), RawSession(published, client)
    request = first.decide_request()
    request.session_id = second.id
    with refused(Reason.SESSION_NOT_FOUND):
        second.call("Decide", request)


def test_a_model_takes_both_a_grant_and_its_token(published):
    with refused(Reason.NOT_GRANTED):
        RawSession(published, Published(published.stack).user())  # granted a namesake, under the same key
    with refused(Reason.WRONG_TOKEN):
        RawSession(published, published.user(), Token(published.token.owner, NAME, wire.token_key(1)))


@pytest.mark.parametrize("reason", [Reason.GRANT_REVOKED, Reason.MODEL_NOT_FOUND, Reason.NOT_LOGGED_IN])
def test_an_open_session_stops_once_its_access_ends(published, reason):
    session = RawSession(published, client := published.user())
    for _ in range(3):  # both runners now hold spare rows
        assert session.classify("lookups") == published.labels[:3]
    request = session.decide_request()
    with same_login(published.stack, client) as twin:
        ends = {
            Reason.GRANT_REVOKED: lambda: published.owner.revoke(NAME, client.account),
            Reason.MODEL_NOT_FOUND: lambda: published.owner.delete(NAME),
            Reason.NOT_LOGGED_IN: twin.logout,
        }
        ends[reason]()
    for _ in published.stack.runner_addresses:
        with refused(reason):
            session.call("Decide", request)
    for route in ROUTES:
        with refused(reason):
            session.classify(route)
    with refused(reason):
        RawSession(published, client)


def test_a_session_opened_on_one_runner_is_served_by_the_other(published):
    stack, client = published.stack, published.user()
    one, other = (same_login(stack, client, runner=address) for address in stack.runner_addresses)
    with one, other:
        session = RawSession(published, one)
        session.client = other
        request = session.decide_request()
        session.client = one
        assert session.decide(request) == session.classify("lookups") == published.labels[:3]
        session.client = other
        assert session.classify("lookups") == published.labels[:3]


def test_a_model_outlives_its_owner_and_a_restart_of_everything(tmp_path):
    with veilml.local_stack(tmp_path / "state") as stack:
        published = Published(stack)
        account = published.user().account
        published.token.save(tmp_path / "token")
        published.owner.logout()
    with veilml.local_stack(tmp_path / "state") as stack:
        client = stack.connect()
        client.login(account, PASSWORD)
        for route in ROUTES:
            published.check(client.classifier(tmp_path / "token", route=route), count=100)


def test_nothing_secret_is_logged_or_measured(published):
    stack, client = published.stack, published.user()
    session = RawSession(published, client)
    for route in ROUTES:
        assert session.classify(route) == published.labels[:3]
    held, request = runner_secrets(stack, session), session.decide_request()
    cheat(session)
    with refused(Reason.INCONSISTENT_OT):
        session.classify()
    with refused(Reason.WRONG_PASSWORD):
        stack.connect().login(client.account, PASSWORD + "!")

    logs = "".join(process.log() for process in stack.processes.values())
    metrics = "".join(process.metrics() for process in stack.processes.values() if process.monitor)
    assert "INCONSISTENT_OT" in logs
    assert client.account not in metrics
    secrets = [PASSWORD, client.connection.credential, published.owner.connection.credential]
    secrets += [held.mask_seed, held.ot[1 : 1 + BLOCK], held.ot[-15:], request.ticket[:30], session.id]
    secrets += [wire.key_holder(stack).sealing_key(), *published.token.key.export_secret().values()]
    secrets += [stack.redis_url.rpartition("@")[0].rpartition(":")[2], "value-", "class-"]
    visible = (logs + metrics).encode()
    assert not [secret for secret in secrets if any(form in visible for form in spellings(secret))]
