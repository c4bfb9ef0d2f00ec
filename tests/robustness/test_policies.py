"""Every call of every service, with every kind of caller. A new call fails here until it is in the table."""

import grpc
import pytest

from tests.robustness.calls import METHODS, path_of, ports
from tests.services import wire
from tests.services.wire import PASSWORD, Caller, database_of, refused
from veilml_common.transport.channels import bearer
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import Reason
from veilml_services.common.callers import policy_of
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE
from veilml_services.store import administration

SCOPES = ("classify", "publish", "grant", "cluster")
ROLES = (RUNNER, KEY_HOLDER, STORE)
ANYONE = "anyone"
# Who is admitted, by service or by method. A scope stands for a key that has it, and for any login.
ADMITTED = {
    **dict.fromkeys(["Describe", "Register", "Login", "StartSignOn", "PollSignOn"], ANYONE),
    **dict.fromkeys(["GetAccount", "ListModels", "GetModel"], SCOPES),
    **dict.fromkeys(["Logout", "ChangePassword", "ListLogins", "EndLogins", "DeleteAccount"], ()),
    **dict.fromkeys(["CreateKey", "ListKeys", "RevokeKey"], ()),
    **dict.fromkeys(["PreparePublish", "Publish", "UpdateModel", "DeleteModel"], ("publish",)),
    **dict.fromkeys(["GrantAccess", "RevokeAccess", "ListGrants", "ListAuditEvents"], ("grant",)),
    "ListUsage": ("classify", "grant"),
    "ClassificationService": ("classify",),
    "ClusteringService": ("cluster",),
    **dict.fromkeys(["RegisterKeys", "Authorize", "ReadModel"], KEY_HOLDER),
    **dict.fromkeys(["StoreInternalService", "JobStoreService", "KeyHolderService", "PeerService"], RUNNER),
}
UNPARSABLE = b"\xff"  # an admitted caller gets as far as this, and so changes nothing


@pytest.fixture(scope="module")
def credentials(target):
    """Each kind's credential, and the refusal that it meets wherever an account is needed."""
    user, disabled, deleted = (Caller.register(target) for _ in range(3))
    logged_out = user.another_login()
    kinds = {scope: (user.with_key(scope).secret, None) for scope in SCOPES} | {
        "login": (user.secret, None),
        "nobody": (None, Reason.NOT_LOGGED_IN),
        "forged": ("forged", Reason.NOT_LOGGED_IN),
        "logged out": (logged_out.secret, Reason.NOT_LOGGED_IN),
        "revoked key": (user.with_key(*SCOPES, name="revoked").secret, Reason.NOT_LOGGED_IN),
        "expired key": (user.with_key(*SCOPES, days=1e-9).secret, Reason.LOGIN_EXPIRED),
        "disabled login": (disabled.secret, Reason.ACCOUNT_DISABLED),
        "disabled key": (disabled.with_key(*SCOPES).secret, Reason.ACCOUNT_DISABLED),
        "deleted login": (deleted.secret, Reason.NOT_LOGGED_IN),
        "deleted key": (deleted.with_key(*SCOPES).secret, Reason.NOT_LOGGED_IN),
        "the peer's login": (Caller.register(target.leader, user.name).secret, Reason.NOT_LOGGED_IN),
    }
    logged_out.Logout()
    user.RevokeKey(name="revoked")
    deleted.DeleteAccount(password=PASSWORD)
    Caller.register(target, deleted.name)
    with database_of(target) as database:
        administration.disable(database, disabled.name)
    return kinds


def refusal(channel, method, credential=None):
    """None if the caller was admitted."""
    call = channel.stream_stream(path_of(method))
    with pytest.raises(grpc.RpcError) as caught:
        list(call(iter([UNPARSABLE]), metadata=bearer(credential) if credential else (), timeout=30))
    reason = from_rpc_error(caught.value).reason
    return None if reason is Reason.MALFORMED_MESSAGE else reason


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.full_name.split(".", 2)[2])
def test_a_call_admits_only_those_in_the_table(target, credentials, method):
    service = method.containing_service
    admitted = ADMITTED[method.name if method.name in ADMITTED else service.name]
    public, channels = ports(target)[service.full_name]
    assert public == (admitted not in ROLES)
    if not public:
        # The first channel is a runner's, and the second another role's. No credential stands in for a role.
        found = [refusal(channel, method, credentials["login"][0]) for channel in channels]
        assert found == ([None, Reason.FORBIDDEN] if admitted == RUNNER else [Reason.FORBIDDEN, None])
        return
    for kind, (credential, expected) in credentials.items():
        if admitted == ANYONE:
            expected = None
        elif kind in SCOPES and kind not in admitted:
            expected = Reason.FORBIDDEN
        assert refusal(channels[0], method, credential) is expected, kind


def test_a_service_cannot_spend_a_key_that_may_not_classify(target, credentials):
    owner = Caller(target, secret=credentials["login"][0])
    owner.name = owner.GetAccount().name
    owner.publish()
    key = Caller(target, secret=credentials["publish"][0])
    with refused(Reason.FORBIDDEN):
        key.reblind(owner)
    with refused(Reason.FORBIDDEN):
        wire.runner_access(target).charge(key.secret, owner.model_id(owner), 1)


def test_no_key_reads_its_accounts_logins_in_the_audit_log(target, credentials):
    with refused(Reason.FORBIDDEN):
        Caller(target, secret=credentials["grant"][0]).ListAuditEvents(account=True)


def test_a_method_without_a_policy_is_closed():
    with refused(Reason.FORBIDDEN):
        policy_of(lambda request, caller: None).admit(None, None)
