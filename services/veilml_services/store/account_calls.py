"""The calls with which people look after their own accounts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import AccountCaller, Caller, ForAccounts, ForAnyone, Scope
from veilml_services.common.limits import ConcurrencyLimiter, RateLimiter
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, epoch
from veilml_services.store.account_deletion import delete_account
from veilml_services.store.accounts import api_keys, credentials, invitations, logins, passwords, records
from veilml_services.store.checks import clean_name
from veilml_services.store.database import Database

if TYPE_CHECKING:
    from veilml_services.store.accounts.sign_on import SignOns

FRESH_SIGN_ON_SECONDS = 600


class AccountCalls:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings
        self._passwords = passwords.Passwords(settings)
        # Some calls hold their thread while they wait, for an upload or for the runners.
        self._slow_calls = ConcurrencyLimiter(
            max(2, settings.threads // 2), "Too many changes are under way."
        )
        # Others are cheap to make, and yet each leaves an audit event.
        self._quick_changes = RateLimiter(per_second=1, burst=1000)
        self._sign_ons: SignOns | None = None
        if settings.oidc_issuer:
            from veilml_services.store.accounts import sign_on

            self._sign_ons = sign_on.SignOns(database, settings)

    @ForAnyone()
    def Register(self, request: pb.RegisterRequest, caller: Caller) -> pb.RegisterResponse:
        name, registration = clean_name(request.name, "an account"), self._settings.registration
        passwords.check_length(request.password)
        with self._database.read() as connection:  # hashing is costly, so refuse first what will fail
            invitations.check(connection, registration, request.invitation)
            records.check_name_is_free(connection, name)
        password_hash = self._passwords.hash_new(caller.address, name, request.password)
        with self._database.write() as connection:
            invitations.redeem(connection, registration, request.invitation)
            records.create(connection, name, caller.address, password_hash=password_hash)
            credential = logins.issue(connection, name, caller.address, self._settings.login_seconds)
        return pb.RegisterResponse(credential=credential)

    @ForAnyone()
    def Login(self, request: pb.LoginRequest, caller: Caller) -> pb.LoginResponse:
        name = clean_name(request.name, "an account")
        proved = self._check_password(name, request.password, caller.address)
        with self._database.write() as connection:
            _check_unchanged(proved, records.lock_account(connection, name))
            credential = logins.issue(connection, name, caller.address, self._settings.login_seconds)
        return pb.LoginResponse(credential=credential)

    @ForAnyone()
    def StartSignOn(self, _request: pb.StartSignOnRequest, caller: Caller) -> pb.StartSignOnResponse:
        return self._required_sign_ons().start(caller.address)

    @ForAnyone()
    def PollSignOn(self, request: pb.PollSignOnRequest, caller: Caller) -> pb.PollSignOnResponse:
        return pb.PollSignOnResponse(credential=self._required_sign_ons().poll(request, caller.address))

    @ForAccounts(Scope.ACCOUNT)
    def Logout(self, _request: pb.LogoutRequest, caller: AccountCaller) -> pb.LogoutResponse:
        with self._ending_access(caller) as (connection, _):
            logins.end(connection, caller.account, logins.current_id(caller.principal), caller.address)
        return pb.LogoutResponse()

    @ForAccounts(Scope.ACCOUNT)
    def ChangePassword(
        self, request: pb.ChangePasswordRequest, caller: AccountCaller
    ) -> pb.ChangePasswordResponse:
        passwords.check_length(request.new_password)
        if not self._has_password(caller):
            message = "This account has no password here: it uses single sign-on."
            raise VeilError(Reason.FORBIDDEN, message, "Change the password at your identity provider.")
        proved = self._check_password(caller.account, request.old_password, caller.address)
        password_hash = self._passwords.hash_replacement(caller.address, caller.account, request.new_password)
        with self._ending_access(caller) as (connection, account):
            _check_unchanged(proved, account)
            records.change(connection, caller.account, password_hash=password_hash)
            logins.end_all(connection, caller.account, but=caller.credential)
            audit.record_account(connection, pb.AUDIT_ACTION_CHANGE_PASSWORD, caller.account, caller.address)
        return pb.ChangePasswordResponse()

    @ForAccounts(Scope.ACCOUNT)
    def ListLogins(self, request: pb.ListLoginsRequest, caller: AccountCaller) -> pb.ListLoginsResponse:
        with self._database.read() as connection:
            return logins.list_logins(connection, caller.principal, request)

    @ForAccounts(Scope.ACCOUNT)
    def EndLogins(self, request: pb.EndLoginsRequest, caller: AccountCaller) -> pb.EndLoginsResponse:
        if not request.id and not request.others:
            raise malformed("The request must name a login, or ask for all the others.")
        with self._ending_access(caller) as (connection, _):
            if request.id:
                logins.end(connection, caller.account, request.id.strip().lower(), caller.address)
                return pb.EndLoginsResponse(count=1)
            count = logins.end_all(connection, caller.account, but=caller.credential)
            audit.record_account(
                connection, pb.AUDIT_ACTION_LOGOUT, caller.account, caller.address, "all others"
            )
            return pb.EndLoginsResponse(count=count)

    @ForAccounts(Scope.ACCOUNT)
    def DeleteAccount(
        self, request: pb.DeleteAccountRequest, caller: AccountCaller
    ) -> pb.DeleteAccountResponse:
        if self._has_password(caller):
            self._check_password(caller.account, request.password, caller.address)
        else:
            with self._database.read() as connection:
                if not logins.signed_on_within(connection, caller.principal, FRESH_SIGN_ON_SECONDS):
                    hint = "Run `veilml login --sso`, then delete it within 10 minutes."
                    raise VeilError(Reason.FORBIDDEN, "Deleting this account takes a fresh sign-on.", hint)
        with self._ending_access(caller) as (connection, account):
            delete_account(connection, account, caller.address)
        return pb.DeleteAccountResponse()

    @ForAccounts(Scope.ACCOUNT)
    def CreateKey(self, request: pb.CreateKeyRequest, caller: AccountCaller) -> pb.CreateKeyResponse:
        self._admit_quick_change(caller)
        with self._database.write() as connection:
            credentials.lock_as(connection, caller.principal)
            return pb.CreateKeyResponse(
                key=api_keys.create(connection, caller.account, request, caller.address)
            )

    @ForAccounts(Scope.ACCOUNT)
    def ListKeys(self, _request: pb.ListKeysRequest, caller: AccountCaller) -> pb.ListKeysResponse:
        with self._database.read() as connection:
            return pb.ListKeysResponse(keys=api_keys.list_keys(connection, caller.account))

    @ForAccounts(Scope.ACCOUNT)
    def RevokeKey(self, request: pb.RevokeKeyRequest, caller: AccountCaller) -> pb.RevokeKeyResponse:
        with self._ending_access(caller) as (connection, _):
            api_keys.revoke(connection, caller.account, request.name, caller.address)
        return pb.RevokeKeyResponse()

    @contextmanager
    def _ending_access(self, caller: AccountCaller) -> Iterator[tuple[Connection, records.Account]]:
        """A transaction on the caller's locked account, whose effect holds on every runner at its end."""
        with self._slow_calls.hold(caller.account), epoch.shrinking_access(self._database) as connection:
            yield connection, credentials.lock_as(connection, caller.principal)

    def _admit_quick_change(self, caller: AccountCaller) -> None:
        self._quick_changes.check(caller.account, "This account is making changes too fast.")
        self._quick_changes.spend(caller.account)

    def _has_password(self, caller: AccountCaller) -> bool:
        with self._database.read() as connection:
            account = records.find(connection, caller.account)
        return bool(account and account.password_hash)

    def _check_password(self, name: str, password: str, address: str) -> records.Account:
        """The account as it was when its password proved right."""
        with self._database.read() as connection:
            account = records.find(connection, name)
        try:
            self._passwords.verify(address, name, password, account.password_hash if account else None)
        except VeilError as error:
            if error.reason is Reason.WRONG_PASSWORD:
                known, why = (name, "wrong password") if account else ("", "unknown name")
                audit.record_failed_login(self._database, known, address, why)
            raise
        assert account is not None  # no password is right for an unknown name
        if account.disabled_at:
            audit.record_failed_login(self._database, name, address, "disabled")
            raise records.disabled(name)
        return account

    def _required_sign_ons(self) -> "SignOns":
        if self._sign_ons is None:
            raise VeilError(
                Reason.SIGN_ON_FAILED, "This server has no single sign-on.", "Log in with a password."
            )
        return self._sign_ons


def _check_unchanged(proved: records.Account, now: records.Account) -> None:
    """A password is checked outside the transaction, and may have been replaced meanwhile."""
    if now.password_hash != proved.password_hash:
        raise passwords.wrong_password()
