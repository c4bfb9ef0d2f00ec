"""The part of a client that logs in and looks after its account."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Self

from veilml.connection import Connection
from veilml.records import ApiKey, Login, LoginInfo, SignOn
from veilml_common.concurrency import keep_large_blocks
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as store

PAGE_SIZE = 500
KEY_DAYS = 365


class AccountClient:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._store = connection.store
        self._call = connection.call
        keep_large_blocks()

    def __repr__(self) -> str:
        return f"Client({self.connection.address!r}, account={self.connection.account!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the channels. The login stays valid."""
        self.connection.close()

    @property
    def account(self) -> str:
        if self.connection.account is None:
            self.connection.account = self._call(self._store.GetAccount, store.GetAccountRequest()).name
        return self.connection.account

    def register(self, name: str, password: str, invitation: str = "") -> Login:
        """Make an account, and log in to it."""
        request = store.RegisterRequest(name=name, password=password, invitation=invitation)
        already = (Reason.ACCOUNT_EXISTS, Reason.REGISTRATION_CLOSED)
        reply = self._write_once(self._store.Register, request, already, lambda: self._log_in(name, password))
        return self._adopt(reply.credential)

    def login(self, name: str, password: str) -> Login:
        return self._adopt(self._log_in(name, password).credential)

    def logout(self) -> None:
        """End this login everywhere, open sessions included."""
        try:
            self._call(self._store.Logout, store.LogoutRequest())
        except VeilError as error:
            if error.reason not in (Reason.NOT_LOGGED_IN, Reason.LOGIN_EXPIRED):
                raise
        self.connection.account = self.connection.credential = None

    def sign_on(self, show: Callable[[SignOn], object], name: str = "", invitation: str = "") -> Login:
        """Log in through the operator's identity provider. `show` tells the person the page and the code.

        `name` and `invitation` matter only the first time, when the account is made.
        """
        show(sign_on := self.start_sign_on(name, invitation))
        while (login := self.poll_sign_on(sign_on)) is None:
            time.sleep(sign_on.interval)
        return login

    def start_sign_on(self, name: str = "", invitation: str = "") -> SignOn:
        """The first half of `sign_on`, for a program that cannot block."""
        return SignOn.from_message(
            self._call(self._store.StartSignOn, store.StartSignOnRequest()), name, invitation
        )

    def poll_sign_on(self, sign_on: SignOn) -> Login | None:
        """Log in if the person has approved by now. Ask again after `sign_on.interval` seconds."""
        request = store.PollSignOnRequest(
            handle=sign_on.handle, name=sign_on.name, invitation=sign_on.invitation
        )
        reply = self._call(self._store.PollSignOn, request)
        return self._adopt(reply.credential) if reply.HasField("credential") else None

    def has_password(self) -> bool:
        """An account that single sign-on made has none."""
        return self._call(self._store.GetAccount, store.GetAccountRequest()).has_password

    def change_password(self, old: str, new: str) -> None:
        """Replace the password, and end every other login. API keys stay."""

        def check_new_password() -> None:
            self._call(
                self._store.ChangePassword, store.ChangePasswordRequest(old_password=new, new_password=new)
            )

        request = store.ChangePasswordRequest(old_password=old, new_password=new)
        self._write_once(self._store.ChangePassword, request, (Reason.WRONG_PASSWORD,), check_new_password)

    def logins(self) -> list[LoginInfo]:
        """The account's logins that have not expired, the last to expire first."""
        pages = self._pages(self._store.ListLogins, store.ListLoginsRequest())
        found = [LoginInfo.from_message(login) for page in pages for login in page.logins]
        return sorted(found, key=lambda login: login.expires, reverse=True)

    def end_login(self, login_id: str) -> None:
        """End one of `logins()`, open sessions included."""
        request = store.EndLoginsRequest(id=login_id)
        self._write_once(self._store.EndLogins, request, (Reason.CREDENTIAL_NOT_FOUND,), lambda: None)

    def end_other_logins(self) -> int:
        """End every login but this one. Returns their number."""
        return self._call(self._store.EndLogins, store.EndLoginsRequest(others=True)).count

    def delete_account(self, password: str = "") -> None:
        """Delete the account for good, with its models, grants and keys.

        An account with no password must have signed on within the last 10 minutes.
        """
        request = store.DeleteAccountRequest(password=password)
        self._write_once(self._store.DeleteAccount, request, (Reason.NOT_LOGGED_IN,), lambda: None)
        self.connection.account = self.connection.credential = None

    def create_key(
        self, name: str, scopes: Iterable[str] | str = ("classify",), days: float = KEY_DAYS
    ) -> ApiKey:
        """Make a credential for a program. Only this result ever has its `secret`.

        The scopes are "classify", "publish", "grant" and "cluster".
        """
        request = store.CreateKeyRequest(
            name=name,
            scopes=[scopes] if isinstance(scopes, str) else scopes,
            days=positive_days(days),
            request_id=secrets.token_hex(16),
        )
        return ApiKey.from_message(self._call(self._store.CreateKey, request).key)

    def keys(self) -> list[ApiKey]:
        return [
            ApiKey.from_message(key) for key in self._call(self._store.ListKeys, store.ListKeysRequest()).keys
        ]

    def revoke_key(self, name: str) -> None:
        """End an API key. Once this returns, no runner serves it another row."""
        request = store.RevokeKeyRequest(name=name)
        self._write_once(self._store.RevokeKey, request, (Reason.CREDENTIAL_NOT_FOUND,), lambda: None)

    def _log_in(self, name: str, password: str) -> store.LoginResponse:
        return self._call(self._store.Login, store.LoginRequest(name=name, password=password))

    def _adopt(self, credential: store.Credential) -> Login:
        self.connection.account, self.connection.credential = credential.account, credential.secret
        self.connection.connect_runner()
        return Login.from_message(credential)

    def _pages(self, method: Any, request: Any) -> Iterator[Any]:
        request.page_size = PAGE_SIZE
        while True:
            yield (page := self._call(method, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _write_once(
        self, method: Any, request: object, already: tuple[Reason, ...], recover: Callable[[], Any]
    ) -> Any:
        """Make a call whose retry, after a lost answer, fails with a reason in `already`; then `recover`."""
        attempts = count()

        def attempt() -> Any:
            next(attempts)
            return method(request, metadata=self.connection.metadata, timeout=self.connection.call_seconds)

        try:
            return self.connection.retrying(attempt, self.connection.store_name)
        except VeilError as error:
            if error.reason not in already or next(attempts) == 1:
                raise
            try:
                return recover()
            except VeilError:
                raise error from None


def positive_days(days: Any) -> float:
    with suppress(TypeError):
        if 0 < days < 1e6:
            return float(days)
    raise InputError("The days must be a number above 0.")
