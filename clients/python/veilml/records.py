"""What the model-store reports, as plain data."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from veilml.extraction import extraction_rows, guessed_parameters
from veilml_protos import model_store_pb2 as store

if TYPE_CHECKING:
    from veilml.schema import Schema
    from veilml.token import Token


@dataclass(frozen=True)
class Login:
    account: str
    credential: str = field(repr=False)
    expires: datetime

    @classmethod
    def from_message(cls, message: store.Credential) -> Self:
        return cls(message.account, message.secret, message.expire_time.ToDatetime(UTC))


@dataclass(frozen=True)
class LoginInfo:
    """A login without its credential. `method` is "password" or "sso"."""

    id: str
    created: datetime | None
    expires: datetime
    address: str
    method: str
    current: bool

    @classmethod
    def from_message(cls, message: store.LoginInfo) -> Self:
        created, expires = _optional_time(message, "create_time"), message.expire_time.ToDatetime(UTC)
        return cls(message.id, created, expires, message.address, message.method, message.current)


@dataclass(frozen=True)
class SignOn:
    """A single sign-on that waits for its person to open `url` and type `code`, or to open `complete_url`."""

    url: str
    code: str
    complete_url: str
    expires: datetime
    interval: int
    name: str
    invitation: str = field(repr=False)
    handle: str = field(repr=False)

    @classmethod
    def from_message(cls, message: store.StartSignOnResponse, name: str, invitation: str) -> Self:
        return cls(
            url=message.url,
            code=message.code,
            complete_url=message.complete_url or message.url,
            expires=message.expire_time.ToDatetime(UTC),
            interval=max(1, message.interval_seconds),
            name=name,
            invitation=invitation,
            handle=message.handle,
        )


@dataclass(frozen=True)
class ApiKey:
    """`secret` is the credential. Only `create_key` returns it."""

    name: str
    scopes: list[str]
    created: datetime
    expires: datetime
    secret: str | None = field(repr=False)

    @classmethod
    def from_message(cls, message: store.ApiKey) -> Self:
        created, expires = message.create_time.ToDatetime(UTC), message.expire_time.ToDatetime(UTC)
        return cls(message.name, list(message.scopes), created, expires, message.secret or None)


@dataclass(frozen=True)
class Grant:
    """`used_rows` counts from the user's first grant. `id` names this one in usage and the audit log."""

    user: str
    remaining_rows: int
    used_rows: int
    revoked: bool
    updated: datetime
    id: str = ""
    expires: datetime | None = None
    expired: bool = False
    monthly_rows: int | None = None
    renews: datetime | None = None

    @classmethod
    def from_message(cls, message: store.Grant) -> Self:
        return cls(
            user=message.user,
            remaining_rows=message.remaining_rows,
            used_rows=message.used_rows,
            revoked=message.revoked,
            updated=message.update_time.ToDatetime(UTC),
            id=message.id,
            expires=_optional_time(message, "expire_time"),
            expired=message.expired,
            monthly_rows=message.monthly_rows or None,
            renews=_optional_time(message, "renew_time"),
        )


@dataclass(frozen=True)
class ModelInfo:
    """One version in the catalogue. `grant` is the caller's own; an owner needs none."""

    owner: str
    name: str
    version: int
    description: str
    published: datetime
    key_id: str
    classes: int
    size_bytes: int
    extraction_rows: int
    grant: Grant | None
    listed: bool = True

    @classmethod
    def from_message(cls, message: store.ModelInfo) -> Self:
        return cls(
            owner=message.owner,
            name=message.name,
            version=message.version,
            description=message.description,
            published=message.publish_time.ToDatetime(UTC),
            key_id=message.owner_key_id,
            classes=message.classes,
            size_bytes=message.size_bytes,
            extraction_rows=extraction_rows(
                message.parameters or guessed_parameters(message.lines, message.classes, message.width),
                message.classes,
            ),
            grant=Grant.from_message(message.grant) if message.HasField("grant") else None,
            listed=not message.unlisted,
        )

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


@dataclass(frozen=True)
class Listing:
    """The names of a version's columns and classes, which need no token."""

    columns: tuple[str, ...]
    classes: tuple[str, ...]

    @classmethod
    def of(cls, schema: "Schema") -> Self:
        return cls(schema.columns, tuple(map(str, schema.classes)))

    @classmethod
    def from_message(cls, message: store.Listing) -> Self:
        return cls(tuple(message.columns), tuple(message.classes))

    def to_message(self) -> store.Listing:
        return store.Listing(columns=self.columns, classes=self.classes)


@dataclass(frozen=True)
class ModelDetails:
    """One version, with the model's other versions, newest first.

    `schema_json` is empty unless the caller may use the model and, for a sealed schema, gave its token.
    """

    info: ModelInfo
    versions: list[ModelInfo]
    listing: Listing
    schema_json: bytes = field(repr=False)

    @classmethod
    def from_message(cls, message: store.GetModelResponse, token: "Token | None" = None) -> Self:
        info, schema_json = ModelInfo.from_message(message.model), b""
        if message.schema.startswith(b"{"):  # 0.1.0 sealed no schema
            schema_json = message.schema
        elif message.schema and token:
            from veilml_common.transport.shapes import shape_from_message

            schema_json = token.open_schema(message.schema, info.version, shape_from_message(message.shape))
        versions = [ModelInfo.from_message(version) for version in message.versions]
        return cls(info, versions, Listing.from_message(message.listing), schema_json)

    @cached_property
    def opened_schema(self) -> "Schema | None":
        if not self.schema_json:
            return None
        from veilml.schema import Schema

        return Schema.from_json(self.schema_json)

    @property
    def schema(self) -> "Schema | Listing":
        """As much as the caller may see. Either has `columns` and `classes`."""
        return self.opened_schema or self.listing


@dataclass(frozen=True)
class AuditEvent:
    """docs/accounts.md lists the actions. One use sums a user's rows in one hour.

    One failed login stands for all those of an hour, and `rows` is their number.
    """

    time: datetime
    action: str
    model: str
    version: int | None
    user: str
    rows: int | None
    detail: str = ""
    address: str = ""
    by_operator: bool = False
    grant: str = ""

    @classmethod
    def from_message(cls, message: store.AuditEvent) -> Self:
        return cls(
            time=message.time.ToDatetime(UTC),
            action=enum_word(store.AuditAction, message.action),
            model=message.name,
            version=message.version or None,
            user=message.user,
            rows=message.rows or None,
            detail=message.detail,
            address=message.address,
            by_operator=message.by_operator,
            grant=message.grant_id,
        )


def _optional_time(message: Any, name: str) -> datetime | None:
    return getattr(message, name).ToDatetime(UTC) if message.HasField(name) else None


def enum_word(enum: Any, number: int) -> str:
    """AUDIT_ACTION_GRANT as "grant". A newer store may send a value that this client lacks."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(number).removeprefix(prefix).lower() if number in enum.values() else "unknown"
