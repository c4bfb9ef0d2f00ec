"""Every table. A change here needs a migration in migrations/versions. Times are Unix seconds."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def required(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, **options)


accounts = Table(
    "accounts",
    metadata,
    required("name", Text, primary_key=True),
    required("password_hash", Text),
    required("created_at", Double),
)

credentials = Table(
    "credentials",
    metadata,
    required("digest", LargeBinary, primary_key=True),
    required("account", Text, ForeignKey("accounts.name"), index=True),
    required("expires_at", Double, index=True),
)

invitations = Table(
    "invitations",
    metadata,
    required("digest", LargeBinary, primary_key=True),
    required("expires_at", Double),
)

holder_keys = Table(
    "holder_keys",
    metadata,
    required("id", Text, primary_key=True),
    required("modulus", LargeBinary),
    required("is_primary", Boolean),
    required("is_lost", Boolean),
)

# Numbers that only rise. An absent one is 0.
counters = Table(
    "counters",
    metadata,
    required("name", Text, primary_key=True),
    required("value", BigInteger),
)

# Long byte strings, which count towards their account's quota. One with an expiry is swept away then.
blobs = Table(
    "blobs",
    metadata,
    required("id", Text, primary_key=True),
    required("account", Text, ForeignKey("accounts.name"), index=True),
    required("size", BigInteger),
    Column("expires_at", Double, index=True),
)

chunks = Table(
    "chunks",
    metadata,
    required("blob_id", Text, ForeignKey("blobs.id", ondelete="CASCADE"), primary_key=True),
    required("position", Integer, primary_key=True),
    required("data", LargeBinary),
)

# A row outlives the model's versions, so that no version number is used twice.
models = Table(
    "models",
    metadata,
    required("id", Text, primary_key=True),
    required("owner", Text, ForeignKey("accounts.name")),
    required("name", Text),
    required("last_version", Integer),
    UniqueConstraint("owner", "name"),
)

versions = Table(
    "versions",
    metadata,
    required("id", Text, ForeignKey("blobs.id"), primary_key=True),  # the blob of its ciphertexts
    required("model_id", Text, ForeignKey("models.id")),
    required("version", Integer),
    required("published_at", Double),
    required("owner_key_id", Text),
    required("holder_key_id", Text),
    required("classes", Integer),
    required("lines", Integer),
    required("width", Integer),
    required("size", BigInteger),
    required("description", Text),
    required("search_text", Text),  # folded here, because SQLite folds only ASCII
    required("owner_key", LargeBinary),
    required("sealed_seed", LargeBinary),
    required("shape", LargeBinary),  # the long columns come last, where SQLite need not read past them
    required("schema", LargeBinary),
    UniqueConstraint("model_id", "version"),
)

grants = Table(
    "grants",
    metadata,
    required("id", Text, primary_key=True),
    required("model_id", Text, ForeignKey("models.id")),
    required("account", Text, ForeignKey("accounts.name")),
    required("budget_id", Text),  # new with each grant and revocation, which voids leased rows
    required("remaining", BigInteger),
    required("used", BigInteger),
    required("revoked", Boolean),
    required("updated_at", Double),
    UniqueConstraint("model_id", "account"),
)

audit_events = Table(
    "audit_events",
    metadata,
    required("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    required("time", Double, index=True),
    required("action", Integer),
    required("owner", Text),
    required("name", Text),
    required("version", Integer),
    required("account", Text),
    required("rows", BigInteger),
    Column("unique_key", Text, unique=True),  # finds the event for a later use, or a repeated request
    Index(None, "owner", "id"),
)
