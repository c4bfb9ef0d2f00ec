"""Every table. A change here needs a migration in migrations/versions. Times are Unix seconds.

A column that a later release added has a default, which the rows of an older backup take.
"""

import secrets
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
    false,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

EMPTY = text("''")


def required(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, **options)


def optional_text(name: str) -> Column[Any]:
    return required(name, Text, server_default=EMPTY)


# A deleted account stays as an empty row under a name that nobody can register, for others' records.
accounts = Table(
    "accounts",
    metadata,
    required("name", Text, primary_key=True),
    required("password_hash", Text),  # empty if it has no password
    required("created_at", Double),
    required(
        "id", Text, default=lambda: secrets.token_hex(16), server_default=EMPTY, index=True, unique=True
    ),
    Column("identity", Text, index=True, unique=True),  # for single sign-on: the issuer, a space, the subject
    Column("disabled_at", Double),
    Column("deleted_at", Double),
)

# Logins and API keys.
credentials = Table(
    "credentials",
    metadata,
    required("digest", LargeBinary, primary_key=True),
    required("account", Text, ForeignKey("accounts.name"), index=True),
    required("expires_at", Double, index=True),
    Column("created_at", Double),
    optional_text("address"),
    required("by_sign_on", Boolean, server_default=false()),
    Column("key_name", Text),  # a login has none
    optional_text("scopes"),  # a key's, with spaces between them
    optional_text("request_id"),
)

# Single sign-ons that wait for their person.
sign_ons = Table(
    "sign_ons",
    metadata,
    required("digest", LargeBinary, primary_key=True),
    required("expires_at", Double),
    required("poll_at", Double),  # the provider may not be asked sooner
    required("interval", Double),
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
    required("unlisted", Boolean, server_default=false()),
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
    Column("parameters", BigInteger),  # as the owner counts them; absent from versions of 0.1.0
    Column("listing", LargeBinary),  # absent where 0.1.0 stored the schema unsealed
    UniqueConstraint("model_id", "version"),
)

# So that a token's holder can be told why it opens nothing any more. It outlives the owner's account.
deleted_versions = Table(
    "deleted_versions",
    metadata,
    required("owner", Text, primary_key=True),
    required("name", Text, primary_key=True),
    required("owner_key_id", Text, primary_key=True),
)

# A user's current grant for a model. Granting again reuses the row.
grants = Table(
    "grants",
    metadata,
    required("id", Text, primary_key=True),
    required("model_id", Text, ForeignKey("models.id")),
    required("account", Text, ForeignKey("accounts.name")),
    required("budget_id", Text),  # new with each grant, renewal and revocation, which voids leased rows
    required("remaining", BigInteger),
    required("used", BigInteger),
    required("revoked", Boolean),
    required("updated_at", Double),
    # What users know as the grant's id. It is new with each grant, and top-ups and renewals keep it.
    required("reference", Text, default=lambda: secrets.token_hex(4), server_default=EMPTY),
    Column("expires_at", Double),
    Column("monthly_rows", BigInteger),
    Column("granted_at", Double),  # a monthly grant renews on this day of the month
    Column("renews_at", Double),
    UniqueConstraint("model_id", "account"),
)

# Rows that are booked as used, but that a runner has not served yet.
spare_rows = Table(
    "spare_rows",
    metadata,
    required("id", Text, primary_key=True),
    required("grant_id", Text, index=True),
    required("budget_id", Text),
    required("event_id", BigInteger, index=True),
    required("rows", Integer),
    required("expires_at", Double),
)

payments = Table(
    "payments",
    metadata,
    required("id", LargeBinary, primary_key=True),
    required("expires_at", Double, index=True),
)

# An account's own events have no model's name, and those of no account have no owner either.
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
    optional_text("detail"),
    optional_text("address"),
    required("by_operator", Boolean, server_default=false()),
    Column("awaits_log", Boolean, index=True),  # an operator's act that no store has put in its log yet
    optional_text("grant_reference"),
    Index(None, "owner", "id"),
    Index(None, "account", "id"),
)

jobs = Table(
    "jobs",
    metadata,
    required("id", Text, primary_key=True),
    required("proposer", Text, ForeignKey("accounts.name"), index=True),
    required("peer", Text),
    required("attempt", Text, default=""),  # the only one that may change the job
    required("result_attempt", Text, default=""),
    required("state", Integer, index=True),
    required("revision", Integer, default=1),
    required("setbacks", Integer, default=0),  # attempts since the last new checkpoint
    required("leads", Boolean),
    required("postponed", Boolean, default=False),  # until the peer says that it is ready
    required("started", Boolean, default=False),
    required("erased", Boolean, default=True),  # false while deleted shares may still be on disk
    required("created_at", Double),
    required("expires_at", Double),
    required("contact_at", Double),
    required("lease_until", Double, default=0),
    required("progress", LargeBinary, default=b""),
    required("problem", LargeBinary, default=b""),
    required("terms", LargeBinary),
    required("start", LargeBinary),
    required("queued_at", Double, server_default="0"),  # since when it has waited for a place; else 0
    required("leased_at", Double, server_default="0"),
)

# A proposer who is no owner has no position, and an owner who has not joined has no tag.
job_members = Table(
    "job_members",
    metadata,
    required("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    required("account", Text, ForeignKey("accounts.name"), primary_key=True, index=True),
    Column("position", Integer),
    required("rows", Integer, default=0),
    Column("tag", LargeBinary),
    required("row_ids", LargeBinary, default=b""),
    Column("blob_id", Text, ForeignKey("blobs.id"), index=True),
    Column("seed", LargeBinary),  # from the owner's receipt. It seals the result, and is never returned.
    required("result_deleted", Boolean, server_default=false()),
)

job_checkpoints = Table(
    "job_checkpoints",
    metadata,
    required("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    required("attempt", Text, primary_key=True),
    required("step", Integer, primary_key=True),
    required("data", LargeBinary),
)

# Opaque pieces of a result. One with an empty owner is for every owner.
job_results = Table(
    "job_results",
    metadata,
    required("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    required("attempt", Text, primary_key=True),
    required("owner", Text, primary_key=True),
    required("position", Integer, primary_key=True),
    required("data", LargeBinary),
)
