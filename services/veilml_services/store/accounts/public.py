"""The calls with which people look after their own accounts."""

from sqlalchemy import select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import AccountCaller, Caller, ForAccounts, ForAnyone, Scope
from veilml_services.common.logs import log
from veilml_services.settings import StoreSettings
from veilml_services.store import epoch
from veilml_services.store.accounts import credentials, invitations, records
from veilml_services.store.accounts.passwords import Passwords
from veilml_services.store.checks import clean_name
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts

MIN_PASSWORD = 8
MAX_PASSWORD = 1024


class AccountCalls:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings
        self._passwords = Passwords(settings)

    @ForAnyone()
    def Register(self, request: pb.RegisterRequest, caller: Caller) -> pb.RegisterResponse:
        if self._settings.registration == "closed":
            raise VeilError(Reason.REGISTRATION_CLOSED, "Registration is closed.", "Ask the operator.")
        by_invitation = self._settings.registration == "invited"
        name = clean_name(request.name, "an account")
        if not MIN_PASSWORD <= len(request.password) <= MAX_PASSWORD:
            raise InputError(f"A password must have {MIN_PASSWORD} to {MAX_PASSWORD} characters.")
        with self._database.read() as connection:  # hashing is costly, so refuse first what will fail
            if by_invitation:
                invitations.check(connection, request.invitation)
            records.check_name_is_free(connection, name)
        password_hash = self._passwords.hash_new(caller.address, name, request.password)
        with self._database.write() as connection:
            if by_invitation:
                invitations.redeem(connection, request.invitation)
            records.create(connection, name, password_hash)
            credential = credentials.issue_login(connection, name, self._settings.login_seconds)
        log.info("registered", account=name)
        return pb.RegisterResponse(credential=credential)

    @ForAnyone()
    def Login(self, request: pb.LoginRequest, caller: Caller) -> pb.LoginResponse:
        name = clean_name(request.name, "an account")
        with self._database.read() as connection:
            stored_hash = connection.scalar(select(accounts.c.password_hash).where(accounts.c.name == name))
        self._passwords.verify(caller.address, name, request.password[: MAX_PASSWORD + 1], stored_hash)
        with self._database.write() as connection:
            credential = credentials.issue_login(connection, name, self._settings.login_seconds)
        return pb.LoginResponse(credential=credential)

    @ForAccounts(Scope.ACCOUNT)
    def Logout(self, _request: pb.LogoutRequest, caller: AccountCaller) -> pb.LogoutResponse:
        with epoch.shrinking_access(self._database) as connection:
            credentials.end(connection, caller.credential)
        return pb.LogoutResponse()
