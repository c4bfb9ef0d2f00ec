import pytest

from tests.services.wire import Caller, refused, token_key
from veilml_core.errors import Reason
from veilml_core.shape import Shape
from veilml_protos import model_store_pb2 as pb


def test_a_granted_user_gets_its_own_share_of_the_table(owner, user):
    table = owner.publish()
    with refused(Reason.NOT_GRANTED):
        user.table(owner)
    owner.GrantAccess(name="model", user=user.name, rows=5)
    assert (user.table(owner) == table).all()
    assert (owner.table(owner) == table).all()
    (first, first_chunks), (second, second_chunks) = user.reblind(owner), owner.reblind(owner)
    assert first.seed != second.seed
    assert list(first_chunks) != list(second_chunks)


def test_a_model_of_one_class_has_no_ciphertexts(owner):
    owner.publish(shape=Shape(classes=1, width=8))
    assert owner.table(owner).shape == (1, 0)


def test_a_token_follows_its_newest_version(owner):
    tables = [owner.publish(), owner.publish(), owner.publish(key=token_key(1))]
    assert (owner.table(owner) == tables[1]).all()
    assert (owner.table(owner, version=1) == tables[0]).all()
    assert (owner.table(owner, key=token_key(1)) == tables[2]).all()
    with refused(Reason.WRONG_TOKEN):
        owner.table(owner, version=3)
    with refused(Reason.WRONG_TOKEN):
        owner.table(owner, key=token_key(2))
    with refused(Reason.MODEL_NOT_FOUND):
        owner.table(owner, version=4)
    assert [info.version for info in owner.GetModel(name="MODEL").versions] == [3, 2, 1]


def test_deleting_ends_versions_and_grants_but_frees_no_number(owner, user):
    first, _ = owner.publish(), owner.publish()
    owner.GrantAccess(name="model", user=user.name, rows=5)
    user.table(owner)  # now the key-holder remembers version 2
    assert owner.DeleteModel(name="model", version=2).versions == [2]
    assert (user.table(owner) == first).all()
    assert owner.DeleteModel(name="model").versions == [1]
    assert owner.GetAccount().stored_bytes == 0
    with refused(Reason.MODEL_NOT_FOUND):
        user.table(owner)
    owner.publish()
    assert owner.GetModel(name="model").model.version == 3
    with refused(Reason.NOT_GRANTED):
        user.table(owner)


def test_only_the_owner_changes_a_model(owner, user):
    owner.publish()
    for call, fields in [
        (user.DeleteModel, {}),
        (user.GrantAccess, {"user": user.name, "rows": 1}),
        (user.RevokeAccess, {"user": owner.name}),
        (user.ListGrants, {}),
    ]:
        with refused(Reason.MODEL_NOT_FOUND):
            call(name="model", **fields)
    assert not user.ListAuditEvents(name="model").events


def test_listing_pages_searches_and_shows_the_callers_own_grant(owner, user):
    for name, description in [("b", "old"), ("b", "Größe in 100%"), ("a", "1000 flowers"), ("c", "")]:
        owner.publish(name, description=description)
    owner.GrantAccess(name="b", user=user.name, rows=7)

    first = user.ListModels(owner=owner.name, page_size=2)
    second = user.ListModels(owner=owner.name, page_size=2, page_token=first.next_page_token)
    listed = [
        (info.name, info.version, info.grant.remaining_rows) for info in [*first.models, *second.models]
    ]
    assert listed == [("a", 1, 0), ("b", 2, 7), ("c", 1, 0)]
    assert not second.next_page_token
    assert not Caller.register(user.stack).GetModel(owner=owner.name, name="b").model.HasField("grant")

    for search, names in [
        ("GRÖSSE", ["b"]),
        ("100%", ["b"]),
        ("flowers 100", ["a"]),
        ("old", []),
        ("'_", []),
    ]:
        assert [info.name for info in user.ListModels(search=f"{owner.name} {search}").models] == names


@pytest.mark.parametrize("method", ["ListModels", "ListAuditEvents"])
def test_made_up_page_tokens(user, method):
    for token in ("\0", "a/b/c", "9" * 30):
        with refused(Reason.MALFORMED_MESSAGE):
            getattr(user, method)(page_token=token)


def test_bad_grants(owner, user):
    owner.publish()
    for reason, name, rows in [
        (Reason.ACCOUNT_NOT_FOUND, "nobody", 1),
        (Reason.BAD_INPUT, owner.name, 1),
        (Reason.BAD_INPUT, user.name, 0),
        (Reason.BAD_INPUT, user.name, 2**64 - 1),
    ]:
        with refused(reason):
            owner.GrantAccess(name="model", user=name, rows=rows)
    with refused(Reason.NOT_GRANTED):
        owner.RevokeAccess(name="model", user=user.name)


def test_a_repeated_grant_changes_nothing(owner, user):
    owner.publish()
    request = {"name": "model", "user": user.name, "rows": 9, "request_id": "once"}
    owner.GrantAccess(**request)
    owner.RevokeAccess(name="model", user=user.name)
    assert owner.GrantAccess(**request).grant.revoked
    actions = [event.action for event in owner.ListAuditEvents().events]
    assert actions == [pb.AUDIT_ACTION_REVOKE, pb.AUDIT_ACTION_GRANT, pb.AUDIT_ACTION_PUBLISH]
