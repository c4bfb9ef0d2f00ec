"""What the model-store reports, as plain data."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from veilml_protos import model_store_pb2 as store

if TYPE_CHECKING:
    from veilml.schema import Schema
    from veilml.token import Token


def extraction_rows(lines: int, classes: int, width: int) -> int:
    """About how many rows a cheating user needs to read a whole model: one for each bit of its table."""
    return lines * (classes - 1) * width


@dataclass(frozen=True)
class Login:
    account: str
    credential: str = field(repr=False)
    expires: datetime

    @classmethod
    def from_message(cls, message: store.Credential) -> Self:
        return cls(message.account, message.secret, message.expire_time.ToDatetime(UTC))


@dataclass(frozen=True)
class Grant:
    user: str
    remaining_rows: int
    used_rows: int
    revoked: bool
    updated: datetime

    @classmethod
    def from_message(cls, message: store.Grant) -> Self:
        updated = message.update_time.ToDatetime(UTC)
        return cls(message.user, message.remaining_rows, message.used_rows, message.revoked, updated)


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
            extraction_rows=extraction_rows(message.lines, message.classes, message.width),
            grant=Grant.from_message(message.grant) if message.HasField("grant") else None,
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
    """`action` is publish, delete, grant, revoke or use. One use sums a user's rows in one hour."""

    time: datetime
    action: str
    model: str
    version: int | None
    user: str
    rows: int | None

    @classmethod
    def from_message(cls, message: store.AuditEvent) -> Self:
        action = enum_word(store.AuditAction, message.action)
        time = message.time.ToDatetime(UTC)
        return cls(time, action, message.name, message.version or None, message.user, message.rows or None)


def enum_word(enum: Any, number: int) -> str:
    """AUDIT_ACTION_GRANT as "grant". A newer store may send a value that this client lacks."""
    return enum.Name(number).rpartition("_")[2].lower() if number in enum.values() else "unknown"
