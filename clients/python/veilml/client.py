"""One account's view of a deployment."""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from veilml.account import AccountClient, positive_days
from veilml.connection import Connection
from veilml.records import AuditEvent, Grant, ModelDetails, ModelInfo
from veilml.usage import Usage, by_day, end_of, start_of
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as store

if TYPE_CHECKING:
    from veilml.classifier import Classifier
    from veilml.token import Token

FilePath = str | os.PathLike[str]
Progress = Callable[[int, int], None]

MAX_GRANT_ROWS = 10**15
MAX_VERSION = 2**32 - 1


def connect(
    address: str,
    ca_file: FilePath | None = None,
    *,
    account: str | None = None,
    password: str | None = None,
    credential: str | None = None,
    runner: str | None = None,
) -> "Client":
    """A client for the model-store at HOST:PORT, logged in if given a password or a credential.

    Without `ca_file` the public authorities are trusted. `runner` overrides the address the store gives.
    """
    if credential is not None and not re.fullmatch(r"[!-~]*", credential := credential.strip()):
        raise InputError(
            "The credential has a space or an unusual character.", "Copy it again, whole and alone."
        )
    client = Client(Connection(address, ca_file, runner))
    client.connection.account, client.connection.credential = account and account.lower(), credential
    if password is not None:
        client.login(account or "", password)
    return client


class Client(AccountClient):
    def publish(
        self,
        model: Any,
        name: str,
        description: str = "",
        token: "Token | FilePath | None" = None,
        progress: Progress | None = None,
        *,
        listed: bool | None = None,
        breaking: bool = False,
    ) -> "Token":
        """Encrypt and upload the next version of `name`, and return the token that its users need.

        `model` is anything that `load_model` takes. With the model's earlier `token`, its users move to
        the new version. As a path, `token` is reused if it exists, and else written before the upload.
        With `listed=False`, only grantees see that the model exists; later versions keep that choice.
        Other columns or classes would break the token's users, so they take `breaking=True`.
        """
        from veilml.publishing import publish

        name = self.own_name(name)
        return publish(
            self.connection, model, name, description, token, progress, listed=listed, breaking=breaking
        ).token

    def set_listed(self, name: str, listed: bool) -> ModelInfo:
        """Show a model to every account, or only to its grantees."""
        request = store.UpdateModelRequest(name=self.own_name(name), listed=listed)
        return ModelInfo.from_message(self._call(self._store.UpdateModel, request).model)

    def classifier(self, token: "Token | FilePath", **options: Any) -> "Classifier":
        """A classifier for the token's model. It opens its session on first use."""
        from veilml.classifier import Classifier
        from veilml.token import Token

        return Classifier(self.connection, Token.of(token), **options)

    def grant(
        self,
        name: str,
        user: str,
        rows: int,
        *,
        days: float | None = None,
        expires: datetime | date | str | None = None,
        monthly: bool = False,
    ) -> Grant:
        """Let `user` classify `rows` rows from now on, in place of whatever remained.

        The grant ends after `days`, or at `expires`; a date means the end of that day in UTC. A `monthly`
        grant is set back to `rows` each month.
        """
        return self._grant(store.GrantAccessRequest(monthly=monthly), name, user, rows, days, expires)

    def top_up(
        self,
        name: str,
        user: str,
        rows: int,
        *,
        days: float | None = None,
        expires: datetime | date | str | None = None,
    ) -> Grant:
        """Add `rows` to a grant that is in force. With `days` or `expires`, move its end too."""
        return self._grant(store.GrantAccessRequest(top_up=True), name, user, rows, days, expires)

    def revoke(self, name: str, user: str) -> Grant:
        """End a grant. Once this returns, the user is served no further row."""
        request = store.RevokeAccessRequest(name=self.own_name(name), user=user)
        return Grant.from_message(self._call(self._store.RevokeAccess, request).grant)

    def grants(self, name: str) -> list[Grant]:
        pages = self._pages(self._store.ListGrants, store.ListGrantsRequest(name=self.own_name(name)))
        return [Grant.from_message(grant) for page in pages for grant in page.grants]

    def models(self, search: str = "", owner: str = "") -> list[ModelInfo]:
        """The newest version of each model whose owner, name or description has all words of `search`."""
        pages = self._pages(self._store.ListModels, store.ListModelsRequest(search=search, owner=owner))
        return [ModelInfo.from_message(model) for page in pages for model in page.models]

    def model(
        self, name: str, version: int | None = None, token: "Token | FilePath | None" = None
    ) -> ModelDetails:
        """The listing of OWNER/NAME, or of one's own NAME.

        With its `token`, the owner and grantees get the schema too, by default of the token's newest version.
        """
        owner, _, name = name.rpartition("/")
        request = store.GetModelRequest(owner=owner, name=name, version=_version(version))
        if token is not None:
            from veilml.token import Token

            token = Token.of(token)
            request.owner_key_id = token.key.public.key_id
        return ModelDetails.from_message(self._call(self._store.GetModel, request), token)

    def delete(self, name: str, version: int | None = None) -> list[int]:
        """Delete one version, or the whole model with its grants. Returns the versions deleted."""
        request = store.DeleteModelRequest(name=self.own_name(name), version=_version(version))
        versions = [info.version for info in self.model(request.name, version).versions]
        presumed = store.DeleteModelResponse(versions=[request.version] if version else versions)
        reply = self._write_once(
            self._store.DeleteModel, request, (Reason.MODEL_NOT_FOUND,), lambda: presumed
        )
        return sorted(reply.versions)

    def audit(self, name: str = "", limit: int | None = None, *, account: bool = False) -> list[AuditEvent]:
        """What happened to one's own models, newest first. With `account`, to one's logins and keys."""
        request = store.ListAuditEventsRequest(name=self.own_name(name), account=account)
        pages = self._pages(self._store.ListAuditEvents, request)
        return list(islice((AuditEvent.from_message(e) for page in pages for e in page.events), limit))

    def usage(
        self, name: str = "", since: date | str | None = None, until: date | str | None = None, user: str = ""
    ) -> list[Usage]:
        """The use of one's own models, and one's own use of any, by day in UTC. Both dates are included.

        `name` is NAME or OWNER/NAME.
        """
        owner, _, name = name.rpartition("/")
        request = store.ListUsageRequest(owner=owner, name=name, user=user)
        if since:
            request.start_time.FromDatetime(start_of(since))
        if until:
            request.end_time.FromDatetime(end_of(until))
        if since and until and start_of(since) > start_of(until):
            raise InputError("The first day comes after the last.")
        return by_day(
            record for page in self._pages(self._store.ListUsage, request) for record in page.records
        )

    def own_name(self, name: str) -> str:
        """A model's bare name, also from OWNER/NAME as the catalogue prints it."""
        owner, _, bare = name.rpartition("/")
        if owner and owner.lower() != self.account:
            raise VeilError(
                Reason.FORBIDDEN,
                f"Only the owner of {name} may do that, and you are {self.account}.",
                "Log in as the owner, or name a model of your own.",
            )
        return bare

    def _grant(
        self,
        request: store.GrantAccessRequest,
        name: str,
        user: str,
        rows: int,
        days: float | None,
        expires: datetime | date | str | None,
    ) -> Grant:
        request.name, request.user, request.request_id = self.own_name(name), user, secrets.token_hex(16)
        request.rows = _whole(rows, "budget of rows", MAX_GRANT_ROWS)
        if days is not None and expires is not None:
            raise InputError("Give a grant its days or its date of expiry, not both.")
        if days is not None:
            request.days = positive_days(days)
        if expires is not None:
            request.expire_time.FromDatetime(
                expires.astimezone() if isinstance(expires, datetime) else end_of(expires)
            )
        return Grant.from_message(self._call(self._store.GrantAccess, request).grant)


def _whole(number: Any, what: str, most: int) -> int:
    with suppress(TypeError):
        if 1 <= number <= most and not number % 1:
            return int(number)
    raise InputError(f"The {what} must be a whole number from 1 to {most:,}.")


def _version(version: int | None) -> int:
    return 0 if version is None else _whole(version, "version", MAX_VERSION)
