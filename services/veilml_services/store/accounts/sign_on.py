"""Single sign-on: from a person's approval at the identity provider to a login here.

Only a store that has a provider imports this, because its libraries are slow to load.
"""

import secrets
import time

from sqlalchemy import Connection, select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.limits import ConcurrencyLimiter, RateLimiter
from veilml_services.settings import StoreSettings
from veilml_services.store import audit
from veilml_services.store.accounts import invitations, logins, records
from veilml_services.store.accounts.credentials import digest
from veilml_services.store.accounts.provider import Person, Provider, Waiting
from veilml_services.store.checks import clean_name, timestamp
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts, sign_ons

MAX_SECONDS = 1800
_SLOW_DOWN_SECONDS = 5  # as RFC 8628 says


class SignOns:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings
        self._provider = Provider(settings)
        # Anyone may ask, and each question holds a thread while the provider answers.
        self._starts = RateLimiter(per_second=1, burst=100)
        self._questions = ConcurrencyLimiter(
            max(2, settings.threads // 4), "Too many sign-ons are under way."
        )

    def start(self, address: str) -> pb.StartSignOnResponse:
        self._starts.check(address, "This address is starting sign-ons too fast.")
        self._starts.spend(address)
        with self._questions.hold(address):
            device = self._provider.start()
        # The store honours only handles that it made. Another deployment's device code is thus useless
        # here, even if the two share a client at the provider.
        handle = f"{secrets.token_urlsafe(32)}.{device.device_code}"
        expires_at = time.time() + min(device.seconds, MAX_SECONDS)
        with self._database.write() as connection:
            row = {
                "digest": digest(handle),
                "expires_at": expires_at,
                "poll_at": 0,
                "interval": device.interval,
            }
            connection.execute(sign_ons.insert(), row)
        return pb.StartSignOnResponse(
            handle=handle,
            url=device.url,
            code=device.user_code,
            complete_url=device.complete_url,
            expire_time=timestamp(expires_at),
            interval_seconds=device.interval,
        )

    def poll(self, request: pb.PollSignOnRequest, address: str) -> pb.Credential | None:
        name = request.name and clean_name(request.name, "an account")
        pending = sign_ons.c.digest == digest(request.handle)
        with self._database.read() as connection:
            sign_on = connection.execute(select(sign_ons).where(pending)).first()
        if sign_on is None or sign_on.expires_at <= time.time():
            raise VeilError(Reason.SIGN_ON_FAILED, "This sign-on is unknown here, used or expired.")
        if sign_on.poll_at > time.time():
            return None
        with self._questions.hold(address):
            with self._database.write() as connection:
                claim = sign_ons.update().where(pending, sign_ons.c.poll_at == sign_on.poll_at)
                if not connection.execute(claim.values(poll_at=time.time() + sign_on.interval)).rowcount:
                    return None  # a parallel poll is asking
            try:
                outcome = self._provider.poll(request.handle.partition(".")[2])
            except VeilError as error:
                if error.reason is Reason.SIGN_ON_FAILED:
                    self._forget(request.handle)
                    audit.record_failed_login(self._database, "", address, "sign-on refused")
                raise
        if outcome is Waiting.TOO_OFTEN:
            with self._database.write() as connection:
                slower = sign_on.interval + _SLOW_DOWN_SECONDS
                connection.execute(
                    sign_ons.update().where(pending).values(interval=slower, poll_at=time.time() + slower)
                )
        if isinstance(outcome, Waiting):
            return None
        self._forget(request.handle)
        return self._log_in(outcome, name, request.invitation, address)

    def _forget(self, handle: str) -> None:
        with self._database.write() as connection:
            connection.execute(sign_ons.delete().where(sign_ons.c.digest == digest(handle)))

    def _log_in(self, person: Person, name: str, invitation: str, address: str) -> pb.Credential:
        with self._database.write() as connection:
            known = (
                select(accounts).where(accounts.c.identity == person.identity).with_for_update(key_share=True)
            )
            account = connection.execute(known).first()
            name = account.name if account else self._register(connection, person, name, invitation, address)
            if not (account and account.disabled_at):
                return logins.issue(
                    connection, name, address, self._settings.oidc_login_seconds, by_sign_on=True
                )
        audit.record_failed_login(self._database, name, address, "disabled")
        raise records.disabled(name)

    def _register(
        self, connection: Connection, person: Person, name: str, invitation: str, address: str
    ) -> str:
        if not self._settings.oidc_creates_accounts:
            invitations.redeem(connection, self._settings.registration, invitation)
        try:
            name = clean_name(name or person.suggested_name, "an account")
        except InputError:
            hint = "Choose one with `veilml login --sso NAME`."
            raise InputError("The identity provider knows no name that suits an account.", hint) from None
        if records.find(connection, name):
            hint = "Choose another with `veilml login --sso NAME`. If it is yours, have the operator link it."
            raise VeilError(Reason.ACCOUNT_EXISTS, f"The name {name} is taken.", hint)
        records.create(connection, name, address, identity=person.identity)
        return name
