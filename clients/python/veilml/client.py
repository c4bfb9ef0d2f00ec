"""One account's view of a deployment."""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from veilml.account import AccountClient
from veilml.connection import Connection
from veilml.records import AuditEvent, Grant, ModelDetails, ModelInfo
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
    ) -> "Token":
        """Encrypt and upload the next version of `name`, and return the token that its users need.

        `model` is anything that `load_model` takes. With the model's earlier `token`, its users move to
        the new version. As a path, `token` is reused if it exists, and else written before the upload.
        """
        from veilml.publishing import publish

        return publish(self.connection, model, self.own_name(name), description, token, progress).token

    def classifier(self, token: "Token | FilePath", **options: Any) -> "Classifier":
        """A classifier for the token's model. It opens its session on first use."""
        from veilml.classifier import Classifier
        from veilml.token import Token

        return Classifier(self.connection, Token.of(token), **options)

    def grant(self, name: str, user: str, rows: int) -> Grant:
        """Let `user` classify `rows` rows from now on, in place of whatever remained."""
        request = store.GrantAccessRequest(
            name=self.own_name(name),
            user=user,
            rows=_whole(rows, "budget of rows", MAX_GRANT_ROWS),
            request_id=secrets.token_hex(16),
        )
        return Grant.from_message(self._call(self._store.GrantAccess, request).grant)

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


def _whole(number: Any, what: str, most: int) -> int:
    with suppress(TypeError):
        if 1 <= number <= most and not number % 1:
            return int(number)
    raise InputError(f"The {what} must be a whole number from 1 to {most:,}.")


def _version(version: int | None) -> int:
    return 0 if version is None else _whole(version, "version", MAX_VERSION)
