"""Accounts, invitations and credentials. The database holds only hashes of secrets."""

import hashlib
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.settings import StoreSettings
from veilml_services.store import epoch
from veilml_services.store.checks import clean_name, timestamp
from veilml_services.store.database import Database, upsert
from veilml_services.store.logins import Passwords
from veilml_services.store.tables import accounts, credentials, invitations

MIN_PASSWORD = 8
MAX_PASSWORD = 1024
MAX_CREDENTIALS = 10_000
DAY = 24 * 3600
_REMEMBER_EXPIRED = 90 * DAY  # so long, a caller is told that the login expired and not that it is unknown

_FIND_LOGIN = select(credentials.c.account, credentials.c.expires_at).where(
    credentials.c.digest == bindparam("digest")
)


class Login(NamedTuple):
    account: str
    expires_at: float


def authenticate(connection: Connection, credential: str) -> Login:
    row = connection.execute(_FIND_LOGIN, {"digest": _digest(credential)}).first()
    if row is None:
        raise VeilError(Reason.NOT_LOGGED_IN, "This login is unknown, or has been logged out.")
    if row.expires_at <= time.time():
        raise VeilError(Reason.LOGIN_EXPIRED, "Your login has expired.")
    return Login(*row)


def lock_account(connection: Connection, name: str) -> None:
    """An owner's changes take turns, which keeps quotas and version numbers exact."""
    connection.execute(select(accounts.c.name).where(accounts.c.name == name).with_for_update(key_share=True))


def create_invitation(database: Database, days: float) -> str:
    code = secrets.token_hex(16)
    with database.write() as connection:
        connection.execute(
            invitations.insert().values(digest=_digest(code), expires_at=time.time() + days * DAY)
        )
    return code


def sweep(database: Database) -> None:
    with database.write() as connection:
        connection.execute(
            credentials.delete().where(credentials.c.expires_at < time.time() - _REMEMBER_EXPIRED)
        )
        connection.execute(invitations.delete().where(invitations.c.expires_at < time.time()))


class Accounts:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings
        self._passwords = Passwords(settings)

    def register(self, request: pb.RegisterRequest, address: str) -> pb.Credential:
        mode = self._settings.registration
        if mode == "closed":
            raise VeilError(Reason.REGISTRATION_CLOSED, "Registration is closed.", "Ask the operator.")
        name = clean_name(request.name, "an account")
        if not MIN_PASSWORD <= len(request.password) <= MAX_PASSWORD:
            raise InputError(f"A password must have {MIN_PASSWORD} to {MAX_PASSWORD} characters.")
        invitation = (invitations.c.digest == _digest(request.invitation.strip().lower())) & (
            invitations.c.expires_at > time.time()
        )
        uninvited = VeilError(Reason.REGISTRATION_CLOSED, "Registering takes an invitation that is unused.")
        taken = VeilError(Reason.ACCOUNT_EXISTS, f"The name {name} is taken.")
        with self._database.read() as connection:
            if mode == "invited" and not connection.scalar(select(invitations).where(invitation)):
                raise uninvited
            if connection.scalar(select(accounts.c.name).where(accounts.c.name == name)):
                raise taken
        password_hash = self._passwords.hash_new(address, name, request.password)
        with self._database.write() as connection:
            if mode == "invited" and not connection.execute(invitations.delete().where(invitation)).rowcount:
                raise uninvited
            insert = upsert(connection, accounts).on_conflict_do_nothing().returning(accounts.c.name)
            row = {"name": name, "password_hash": password_hash, "created_at": time.time()}
            if not connection.scalar(insert, row):
                raise taken
            return self._issue(connection, name)

    def login(self, request: pb.LoginRequest, address: str) -> pb.Credential:
        name = clean_name(request.name, "an account")
        with self._database.read() as connection:
            stored_hash = connection.scalar(select(accounts.c.password_hash).where(accounts.c.name == name))
        self._passwords.verify(address, name, request.password[: MAX_PASSWORD + 1], stored_hash)
        with self._database.write() as connection:
            own = select(credentials.c.digest).where(credentials.c.account == name)
            oldest = own.order_by(credentials.c.expires_at.desc()).offset(MAX_CREDENTIALS - 1)
            connection.execute(credentials.delete().where(credentials.c.digest.in_(oldest)))
            return self._issue(connection, name)

    def logout(self, credential: str) -> None:
        with self._database.read() as connection:
            authenticate(connection, credential)
        with epoch.shrinking_access(self._database) as connection:
            connection.execute(credentials.delete().where(credentials.c.digest == _digest(credential)))

    def _issue(self, connection: Connection, name: str) -> pb.Credential:
        secret, expires_at = secrets.token_urlsafe(32), time.time() + self._settings.login_seconds
        connection.execute(
            credentials.insert(), {"digest": _digest(secret), "account": name, "expires_at": expires_at}
        )
        return pb.Credential(account=name, secret=secret, expire_time=timestamp(expires_at))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
