"""Unlisted models, the terms of grants, and usage."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.services.wire import PASSWORD, Caller, database_of, refused, runner_access, token_key
from veilml_core.errors import Reason
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import tables
from veilml_services.store.budgets import next_renewal


@pytest.fixture
def access(cloud):
    """A runner's leases, with its reports of spare rows."""
    access, stopped = runner_access(cloud), threading.Event()

    def report():
        while not stopped.wait(0.1):
            access.report_spare_rows()

    with ThreadPoolExecutor(1) as pool:
        reporting = pool.submit(report)
        yield access
        stopped.set()
        reporting.result()


@pytest.fixture
def model(owner):
    owner.publish()
    return owner.model_id(owner)


def grant(owner, user, rows, **terms):
    return owner.GrantAccess(name="model", user=user.name, rows=rows, **terms).grant


def standing(owner):
    (found,) = owner.ListGrants(name="model").grants
    return found


def serve(access, user, model, rows):
    """One at a time, so that the runner leases ahead."""
    for _ in range(rows):
        access.charge(user.secret, model, 1)


def usage(caller, **filters):
    """Rows by grant, in the order of first use."""
    rows = {}
    for record in caller.ListUsage(**filters).records:
        rows[record.grant_id] = rows.get(record.grant_id, 0) + record.rows
    return rows


def rewrite(cloud, table, where, **values):
    with database_of(cloud) as database, database.write() as connection:
        assert connection.execute(table.update().filter_by(**where).values(values)).rowcount


def refusal(reason, call):
    with refused(reason) as caught:
        call()
    return str(caught.value)


def test_use_is_booked_under_the_grant_that_paid_and_leased_rows_are_not_use(access, owner, user, model):
    first = grant(owner, user, 5)
    serve(access, user, model, 2)
    owner.RevokeAccess(name="model", user=user.name)
    second = grant(owner, user, 5)
    serve(access, user, model, 5)
    third = grant(owner, user, 1000)
    serve(access, user, model, 7)
    assert usage(owner) == usage(user) == {first.id: 2, second.id: 5, third.id: 7}
    assert (standing(owner).remaining_rows, user.ListModels(owner=owner.name).models[0].grant.used_rows) == (
        993,
        14,
    )
    events = [(event.action, event.rows) for event in owner.ListAuditEvents().events[:2]]
    assert events == [(pb.AUDIT_ACTION_USE, 7), (pb.AUDIT_ACTION_GRANT, 1000)]
    access.close()
    assert usage(owner) == {first.id: 2, second.id: 5, third.id: 7}


def test_rows_that_a_dead_runner_held_stay_booked(cloud, owner, user, model):
    access = runner_access(cloud)  # which never reports
    grant(owner, user, 1000)
    serve(access, user, model, 7)
    lost = standing(owner)
    assert lost.used_rows > 7
    assert lost.used_rows + lost.remaining_rows == 1000
    access.close()  # it was only cut off
    assert standing(owner).used_rows == 7


def test_usage_is_for_its_two_parties_and_by_date(cloud, access, owner, user, model):
    other = Caller.register(cloud)
    for customer, rows in [(user, 3), (other, 4)]:
        grant(owner, customer, 10)
        access.charge(customer.secret, model, rows)
    new_year = datetime(2020, 1, 1, tzinfo=UTC)
    was_use = {"account": other.name, "action": pb.AUDIT_ACTION_USE}
    rewrite(cloud, tables.audit_events, was_use, time=new_year.timestamp() - 1)
    assert list(usage(owner).values()) == [3, 4]
    assert list(usage(owner, start_time=new_year).values()) == [3]
    assert list(usage(owner, end_time=new_year).values()) == [4]
    page = owner.ListUsage(page_size=1)
    assert list(usage(owner, page_token=page.next_page_token).values()) == [4]
    assert not usage(user, user=other.name)
    assert not usage(owner.with_key("classify"))
    assert list(usage(user.with_key("classify"), owner=owner.name, name="model").values()) == [3]


def test_a_top_up_adds_once_to_a_grant_in_force(access, owner, user, model):
    with refused(Reason.NOT_GRANTED):
        grant(owner, user, 5, top_up=True)
    first = grant(owner, user, 100, days=30)
    serve(access, user, model, 20)
    for _ in range(2):
        topped = grant(owner, user, 50, top_up=True, request_id="r1")
    assert (topped.id, topped.expire_time) == (first.id, first.expire_time)
    access.charge(user.secret, model, 130)
    with refused(Reason.BUDGET_SPENT):
        access.charge(user.secret, model, 1)
    assert usage(owner) == {first.id: 150}
    owner.RevokeAccess(name="model", user=user.name)
    with refused(Reason.GRANT_REVOKED):
        grant(owner, user, 5, top_up=True)


def test_a_grant_expires_on_a_runner_that_holds_its_rows(cloud, access, owner, user, model, monkeypatch):
    grant(owner, user, 1000, days=1)
    serve(access, user, model, 20)
    rewrite(cloud, tables.grants, {"account": user.name}, expires_at=time.time())
    monkeypatch.setattr("veilml_services.runner.access.monotonic", lambda: time.monotonic() + 86400)
    for call in (
        lambda: serve(access, user, model, 1),
        lambda: user.reblind(owner),
        lambda: grant(owner, user, 1, top_up=True),
    ):
        refusal(Reason.GRANT_EXPIRED, call)
    access.close()
    assert (standing(owner).expired, standing(owner).remaining_rows, standing(owner).used_rows) == (
        True,
        0,
        20,
    )
    assert not user.GetModel(owner=owner.name, name="model").schema
    assert not grant(owner, user, 1).HasField("expire_time")
    serve(access, user, model, 1)


def test_a_monthly_grant_renews_once_and_unused_rows_lapse(cloud, access, owner, user, model, monkeypatch):
    monthly = grant(owner, user, 200, monthly=True)
    assert 28 * 86400 - 5 < monthly.renew_time.seconds - monthly.update_time.seconds <= 31 * 86400
    serve(access, user, model, 20)
    rewrite(cloud, tables.grants, {"account": user.name}, renews_at=time.time() - 100 * 86400)
    monkeypatch.setattr("veilml_services.runner.access.monotonic", lambda: time.monotonic() + 32 * 86400)
    assert user.ListModels(owner=owner.name).models[0].grant.remaining_rows == 200
    other = runner_access(cloud)
    other.charge(user.secret, model, 150)
    serve(access, user, model, 50)
    for runner in (access, other):
        refusal(Reason.BUDGET_SPENT, lambda runner=runner: serve(runner, user, model, 1))
    access.close()
    assert usage(user) == {monthly.id: 220}


@pytest.mark.parametrize(
    ("now", "renewal"),
    [
        ("2027-01-31T09:00", "2027-02-28T09:00"),
        ("2027-02-28T08:59", "2027-02-28T09:00"),
        ("2027-02-28T09:00", "2027-03-31T09:00"),
        ("2027-12-31T10:00", "2028-01-31T09:00"),
        ("2028-02-01T00:00", "2028-02-29T09:00"),
    ],
)
def test_a_short_month_renews_on_its_last_day(now, renewal):
    granted_at, now, renewal = (
        datetime.fromisoformat(f"{text}Z").timestamp() for text in ("2027-01-31T09:00", now, renewal)
    )
    assert next_renewal(granted_at, now) == renewal


def test_bad_terms(sqlite_cloud):
    owner, user = Caller.register(sqlite_cloud), Caller.register(sqlite_cloud)
    owner.publish()
    past = datetime(2020, 1, 1, tzinfo=UTC)
    for terms in [
        {"days": 0},
        {"days": float("nan")},
        {"days": 1e9},
        {"expire_time": past},
        {"top_up": True, "monthly": True},
    ]:
        with refused(Reason.BAD_INPUT):
            grant(owner, user, 1, **terms)


def test_to_a_stranger_an_unlisted_model_is_exactly_like_none(owner, user):
    def views():
        return [
            list(user.ListModels(owner=owner.name).models),
            refusal(Reason.MODEL_NOT_FOUND, lambda: user.GetModel(owner=owner.name, name="model")),
            refusal(Reason.MODEL_NOT_FOUND, lambda: user.GetModel(owner=owner.name, name="model", version=1)),
            refusal(Reason.MODEL_NOT_FOUND, lambda: user.reblind(owner, key=token_key(1))),
        ]

    none, upload = views(), owner.seal()
    upload.header.listed = False
    assert owner.Publish(upload.requests()).model.unlisted
    owner.publish()  # a later version keeps the choice
    assert views() == none
    grant(owner, user, 1)
    assert [model.version for model in user.ListModels(owner=owner.name).models] == [2]
    owner.RevokeAccess(name="model", user=user.name)
    assert not user.ListModels(owner=owner.name).models
    refusal(Reason.GRANT_REVOKED, lambda: user.reblind(owner))
    owner.UpdateModel(name="model", listed=True)
    assert user.ListModels(owner=owner.name).models
    owner.UpdateModel(name="model", listed=False)
    owner.DeleteModel(name="model")
    assert views() == none
    assert "deleted" in refusal(Reason.MODEL_NOT_FOUND, lambda: user.reblind(owner))


def test_a_user_is_told_what_was_deleted(owner, user):
    def told(**which):
        return refusal(Reason.MODEL_NOT_FOUND, lambda: user.reblind(owner, **which))

    for key in (token_key(), token_key(1), token_key(1)):
        owner.publish(key=key)
    grant(owner, user, 1)
    for version in (1, 2):
        owner.DeleteModel(name="model", version=version)
    assert "this token opens has been deleted" in told()
    assert "Version 2" in told(key=token_key(1), version=2)
    assert "deleted" not in told(key=token_key(1), version=4)
    refusal(Reason.WRONG_TOKEN, lambda: user.reblind(owner, key=token_key(2)))
    owner.DeleteModel(name="model")
    assert "deleted" in refusal(Reason.MODEL_NOT_FOUND, lambda: user.GetModel(owner=owner.name, name="model"))
    owner.DeleteAccount(password=PASSWORD)
    assert "deleted" in told(key=token_key(1))
