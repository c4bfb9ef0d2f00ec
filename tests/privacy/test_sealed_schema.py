"""A schema's values reach token holders only, through the real services."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

import veilml
from tests.privacy.protocol import NAME, Published, Tap, new_account
from tests.services.wire import SMALL, Caller, refused, token_key
from veilml import publishing
from veilml.records import Listing
from veilml_core.errors import Reason
from veilml_core.sealed_schema import open_schema, seal_schema
from veilml_core.shape import Shape

SECRETS = [b"ward-seventeen", b"ward-nine", b"diagnosis"]
ROWS = [{"ward": "ward-seventeen", "diagnosis": "ill"}, {"ward": "ward-nine", "diagnosis": "well"}]
LISTING = Listing(("ward",), ("ill", "well"))


def publish(stack):
    return Published(stack, veilml.train(ROWS, "diagnosis"))


def stored_schema(published):
    with closing(sqlite3.connect(published.stack.database_file)) as database:
        query = "SELECT schema FROM versions JOIN models ON model_id = models.id WHERE owner = ?"
        return database.execute(query, [published.owner.account]).fetchone()[0]


def seen_by(published, client):
    """The store's whole answer about the model."""
    caller = Caller(published.stack, secret=client.connection.credential)
    return caller.GetModel(owner=published.owner.account, name=NAME)


def test_the_cloud_holds_and_sends_no_value_of_a_schema(stack):
    published = publish(stack)
    tap = Tap(user := published.user())
    assert user.classifier(published.token).predict([["ward-nine"]]).tolist() == ["well"]
    visible = b"".join(message for messages in tap.received.values() for message in messages)
    visible += stored_schema(published) + seen_by(published, user).SerializeToString()
    assert not [secret for secret in SECRETS if secret in visible]
    assert hashlib.sha256(published.model.schema.to_json()).digest() not in visible

    name = f"{published.owner.account}/{NAME}"
    assert user.model(name).schema == LISTING
    assert user.model(name, token=published.token).schema_json == published.model.schema.to_json()


def test_a_stranger_gets_names_alone(stack):
    published = publish(stack)
    revoked = published.user()
    published.owner.revoke(NAME, revoked.account)
    for client in (new_account(stack), revoked):
        reply = seen_by(published, client)
        assert Listing.from_message(reply.listing) == LISTING
        assert not reply.schema
        assert not reply.HasField("shape")
        assert {(i.lines, i.width, i.size_bytes) for i in [reply.model, *reply.versions]} == {(0, 0, 0)}


def test_an_unsealed_version_still_serves_and_shows_its_schema_to_grantees_only(stack, monkeypatch):
    """The store refuses such uploads now, so this one is rewritten as 0.1.0 would have stored it."""
    plain, context = veilml.train(ROWS, "diagnosis").schema.to_json(), publishing.ModelContext
    digest = hashlib.sha256(plain).digest()
    monkeypatch.setattr(publishing, "ModelContext", lambda *parts: context(*parts[:4], digest, parts[5], ""))
    published = publish(stack)
    with closing(sqlite3.connect(stack.database_file, timeout=30)) as database, database:
        update = "UPDATE versions SET schema = ?, listing = NULL WHERE schema = ?"
        database.execute(update, [plain, stored_schema(published)])

    user, name = published.user(), f"{published.owner.account}/{NAME}"
    labels = user.classifier(published.token).predict([["ward-nine"], ["ward-seventeen"]])
    assert labels.tolist() == ["well", "ill"]
    assert user.model(name).schema_json == plain
    reply = seen_by(published, new_account(stack))
    assert Listing.from_message(reply.listing) == LISTING
    assert not [secret for secret in SECRETS if secret in reply.SerializeToString()]


@pytest.mark.parametrize(
    "change",
    [
        {"token_key": 1},
        {"owner": "eve"},
        {"name": "other"},
        {"version": 2},
        {"shape": Shape(3, 24, (4, 200))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_schema_opens_only_for_the_version_that_it_was_sealed_for(change):
    place = {"token_key": 0, "owner": "alice", "name": "model", "version": 1, "shape": SMALL}
    right, wrong = (p | {"token_key": token_key(p["token_key"])} for p in (place, place | change))
    sealed = seal_schema(b"{}", **right)
    assert open_schema(sealed, **right) == b"{}"
    with refused(Reason.MALFORMED_MESSAGE):
        open_schema(sealed, **wrong)


def test_sealing_hides_a_schemas_length_and_whether_two_are_equal():
    def sealed(size):
        return seal_schema(b"{" * size, token_key(), "alice", "model", 1, SMALL)

    sizes = [2, 4000, 4090, 8000, 600_000, 1_100_000, 2_100_000]
    assert [len(sealed(size)) >> 10 for size in sizes] == [4, 4, 8, 8, 1024, 2048, 3072]
    assert sum(a == b for a, b in zip(sealed(2), sealed(2), strict=True)) < 64
