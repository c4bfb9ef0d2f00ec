from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import eventually
from tests.services.wire import Caller, refused, runner_access
from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb


@pytest.fixture
def access(cloud):
    return runner_access(cloud)


@pytest.fixture
def model(owner, user):
    owner.publish()
    owner.GrantAccess(name="model", user=user.name, rows=1000)
    return user.model_id(owner)


def budget(owner):
    (grant,) = owner.ListGrants(name="model").grants
    return grant.remaining_rows, grant.used_rows


def spend_all(access, user, model):
    served = 0
    with refused(Reason.BUDGET_SPENT):
        while True:
            access.charge(user.secret, model, 1)
            served += 1
    return served


def warm(access, user, model):
    """Serve 20 rows, after which the runner holds spare ones."""
    for _ in range(20):
        access.charge(user.secret, model, 1)


def leases_made(cloud):
    series = 'veilml_calls_total{code="OK",method="StoreInternalService/Lease"} '
    return float(cloud.processes["model-store"].metrics().split(series)[1].split()[0])


def test_one_runner_serves_the_budget_exactly_with_few_store_calls(cloud, access, owner, user, model):
    before = leases_made(cloud)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: spend_all(access, user, model), range(8))) == 1000
    assert budget(owner) == (0, 1000)
    assert leases_made(cloud) - before < 150


def test_several_runners_never_serve_beyond_the_budget(cloud, owner, user, model):
    runners = [runner_access(cloud) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda access: spend_all(access, user, model), runners * 2)) == 1000


def test_spare_rows_of_other_logins_and_versions_count(access, owner, user, model):
    owner.publish()
    warm(access, user.another_login(), model)
    warm(access, user, user.model_id(owner))
    assert budget(owner)[0] < 960  # this runner makes no reports, so its spare rows count as used
    with refused(Reason.BUDGET_SPENT) as caught:
        access.ensure(user.secret, model, 961)
    assert "960 rows left" in caught.value.message
    access.ensure(user.secret, model, 960)
    access.charge(user.secret, model, 960)
    assert spend_all(access, user, model) == 0


def test_a_refusal_and_a_check_take_nothing(access, owner, user, model):
    access.ensure(user.secret, model, 1000)
    with refused(Reason.BUDGET_SPENT):
        access.charge(user.secret, model, 1001)
    access.charge(user.secret, model, 150)
    assert budget(owner) == (850, 150)


def test_spare_rows_go_back_at_shutdown_and_use_is_audited(access, owner, user, model):
    warm(access, user, model)
    access.charge(owner.secret, model, 10**6)
    access.close()
    assert budget(owner) == (980, 20)
    used = dict.fromkeys([user.name, owner.name], 0)
    for event in owner.ListAuditEvents().events:
        used[event.user] += event.rows * (event.action == pb.AUDIT_ACTION_USE)
    assert used == {user.name: 20, owner.name: 10**6}


def test_spare_rows_go_back_when_idle(access, owner, user, model, monkeypatch):
    monkeypatch.setattr("veilml_services.runner.access.IDLE_SECONDS", 0.2)
    warm(access, user, model)
    eventually(lambda: access.maintain() or budget(owner) == (980, 20))


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (lambda owner, user: owner.RevokeAccess(name="model", user=user.name), Reason.GRANT_REVOKED),
        (lambda owner, user: owner.DeleteModel(name="model"), Reason.MODEL_NOT_FOUND),
        (lambda owner, user: user.Logout(), Reason.NOT_LOGGED_IN),
    ],
)
def test_access_ends_by_the_time_that_is_acknowledged(access, owner, user, model, end, reason):
    warm(access, user, model)
    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(end, owner, user)
        access.read_epoch()  # the worst case: a reading from just before the change
        ending.result()
    for check in (access.charge, access.ensure):
        with refused(reason):
            check(user.secret, model, 1)
    with refused(reason):
        user.reblind(owner)


def test_a_runner_forgets_a_login_that_has_ended(access, user):
    assert access.authenticate(user.secret).account == user.name
    user.Logout()
    with refused(Reason.NOT_LOGGED_IN):
        access.authenticate(user.secret)


def test_granting_again_replaces_the_budget_and_voids_spare_rows(access, owner, user, model):
    warm(access, user, model)
    owner.GrantAccess(name="model", user=user.name, rows=3)
    assert spend_all(access, user, model) == 3
    access.close()
    assert budget(owner) == (0, 23)
    owner.GrantAccess(name="model", user=user.name, rows=40)
    access.charge(user.secret, model, 40)


def test_another_user_cannot_spend_a_budget(cloud, access, model):
    with refused(Reason.NOT_GRANTED):
        access.charge(Caller.register(cloud).secret, model, 1)


def test_budgets_survive_a_crash_of_postgresql(postgresql, postgresql_cloud):
    owner, user = Caller.register(postgresql_cloud), Caller.register(postgresql_cloud)
    table, access = owner.publish(), runner_access(postgresql_cloud)
    owner.GrantAccess(name="model", user=user.name, rows=100)
    model = user.model_id(owner)
    access.charge(user.secret, model, 30)
    postgresql.stop()
    try:
        with refused(Reason.UNREACHABLE):
            access.charge(user.secret, model, 30)
    finally:
        postgresql.start()
    assert eventually(lambda: spend_all(access, user, model), ignoring=VeilError) == 70
    assert (user.table(owner) == table).all()
