"""What the model-store reports, as plain data."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from veilml_protos import model_store_pb2 as store

if TYPE_CHECKING:
    from veilml.schema import Schema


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
class ModelDetails:
    """All that is public of one version, with the model's other versions, newest first."""

    info: ModelInfo
    versions: list[ModelInfo]
    schema_json: bytes = field(repr=False)

    @classmethod
    def from_message(cls, message: store.GetModelResponse) -> Self:
        versions = [ModelInfo.from_message(version) for version in message.versions]
        return cls(ModelInfo.from_message(message.model), versions, message.schema)

    @property
    def schema(self) -> "Schema":
        from veilml.schema import Schema

        return Schema.from_json(self.schema_json)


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
