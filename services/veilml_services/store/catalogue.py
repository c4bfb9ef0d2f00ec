"""Finding, listing and deleting models."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, tuple_

from veilml_common.transport.shapes import shape_from_message
from veilml_core.errors import Reason, VeilError
from veilml_core.paillier import PublicKey
from veilml_core.sealed_model import ciphertext_count
from veilml_protos import model_store_pb2 as pb
from veilml_protos.shape_pb2 import Shape
from veilml_protos.store_internal_pb2 import ReadModelResponse, StoredModel
from veilml_services.store import audit, blobs, checks, epoch
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.database import Database
from veilml_services.store.tables import grants, models, versions

MAX_SEARCH = 200

Entry = Row[*tuple[Any, ...]]

_LONG = ("search_text", "owner_key", "sealed_seed", "shape", "schema", "listing")
# A version with its model, and with the grant of the account given as "caller".
ENTRIES = select(
    models.c.owner,
    models.c.name,
    (models.c.owner == bindparam("caller")).label("is_own"),
    *(column for column in versions.c if column.name not in _LONG),
    grants.c.id.label("grant_id"),
    *grants.c["account", "budget_id", "remaining", "used", "revoked", "updated_at"],
).select_from(
    versions.join(models).outerjoin(
        grants, (grants.c.model_id == models.c.id) & (grants.c.account == bindparam("caller"))
    )
)
_VERSIONS = ENTRIES.where(models.c.owner == bindparam("owner"), models.c.name == bindparam("name")).order_by(
    versions.c.version.desc()
)


def find_versions(connection: Connection, caller: str, owner: str, name: str) -> Sequence[Entry]:
    """Newest first, and never none."""
    owner, name = checks.clean_name(owner, "an account"), checks.clean_name(name, "a model")
    if found := connection.execute(_VERSIONS, {"caller": caller, "owner": owner, "name": name}).all():
        return found
    raise VeilError(Reason.MODEL_NOT_FOUND, f"There is no model {owner}/{name}.")


def choose_version(entries: Sequence[Entry], version: int, owner_key_id: str = "") -> Entry:
    title = f"{entries[0].owner}/{entries[0].name}"
    numbered = [entry for entry in entries if version in (0, entry.version)]
    if not numbered:
        raise VeilError(Reason.MODEL_NOT_FOUND, f"{title} has no version {version}.")
    for entry in numbered:
        if owner_key_id in ("", entry.owner_key_id):
            return entry
    which = f"version {version}" if version else "any version"
    raise VeilError(Reason.WRONG_TOKEN, f"This token does not open {which} of {title}.")


def deleted() -> VeilError:
    return VeilError(Reason.MODEL_NOT_FOUND, "This version of the model has been deleted.")


def count_versions(connection: Connection, owner: str) -> int:
    query = select(func.count()).select_from(versions.join(models)).where(models.c.owner == owner)
    return connection.execute(query).scalar_one()


def grant_message(row: Entry) -> pb.Grant:
    return pb.Grant(
        user=row.account,
        remaining_rows=row.remaining,
        used_rows=row.used,
        revoked=row.revoked,
        update_time=checks.timestamp(row.updated_at),
    )


def _may_use(entry: Entry) -> bool:
    """Whether the caller is the owner or a grantee. Anyone else is shown the listing alone."""
    return bool(entry.is_own or (entry.grant_id and not entry.revoked))


def model_info(entry: Entry) -> pb.ModelInfo:
    info = pb.ModelInfo(
        owner=entry.owner,
        name=entry.name,
        version=entry.version,
        description=entry.description,
        publish_time=checks.timestamp(entry.published_at),
        owner_key_id=entry.owner_key_id,
        classes=entry.classes,
        grant=grant_message(entry) if entry.grant_id else None,
    )
    if _may_use(entry):
        info.lines, info.width, info.size_bytes = entry.lines, entry.width, entry.size
    return info


def list_models(connection: Connection, caller: str, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    size, others = checks.page_size(request.page_size), versions.alias()
    newest = select(func.max(others.c.version)).where(others.c.model_id == models.c.id).scalar_subquery()
    query = (
        ENTRIES.where(versions.c.version == newest).order_by(models.c.owner, models.c.name).limit(size + 1)
    )
    if request.owner:
        query = query.where(models.c.owner == checks.clean_name(request.owner, "an account"))
    for word in checks.clean_text(request.search, "The search", MAX_SEARCH).casefold().split():
        query = query.where(versions.c.search_text.contains(word, autoescape=True))
    if token := checks.clean_token(request.page_token, r"[\w.-]{1,64}/[\w.-]{1,64}"):
        query = query.where(tuple_(models.c.owner, models.c.name) > tuple(token.split("/")))
    found = connection.execute(query, {"caller": caller}).all()
    entries, token = checks.split_page(found, size, lambda entry: f"{entry.owner}/{entry.name}")
    return pb.ListModelsResponse(models=map(model_info, entries), next_page_token=token)


def get_model(connection: Connection, caller: str, request: pb.GetModelRequest) -> pb.GetModelResponse:
    entries = find_versions(connection, caller, request.owner or caller, request.name)
    entry = choose_version(entries, request.version, request.owner_key_id)
    reply = pb.GetModelResponse(
        model=model_info(entry), listing=_listing(connection, entry.id), versions=map(model_info, entries)
    )
    if _may_use(entry):
        stored = _stored_model(connection, entry.id)
        reply.schema = stored.schema
        reply.shape.CopyFrom(stored.shape)
    return reply


def _listing(connection: Connection, version_id: str) -> pb.Listing:
    stored = connection.scalar(select(versions.c.listing).where(versions.c.id == version_id))
    if stored is not None:
        return pb.Listing.FromString(stored)
    # 0.1.0 stored no listing, and left the schema unsealed and unchecked.
    try:
        schema = json.loads(_stored_model(connection, version_id).schema)
        return pb.Listing(columns=schema["columns"], classes=map(str, schema["classes"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return pb.Listing()


def read_model(database: Database, version_id: str) -> Iterator[ReadModelResponse]:
    with database.read() as connection:
        stored = _stored_model(connection, checks.clean_id(version_id))
    yield ReadModelResponse(header=stored)
    key = PublicKey.from_bytes(stored.owner_key)
    left = ciphertext_count(shape_from_message(stored.shape), key) * key.ciphertext_size
    for chunk in blobs.read(database, version_id):
        left -= len(chunk)
        yield ReadModelResponse(ciphertexts=chunk)
    if left:
        raise deleted()


def delete_model(database: Database, owner: str, request: pb.DeleteModelRequest) -> pb.DeleteModelResponse:
    with epoch.shrinking_access(database) as connection:
        lock_account(connection, owner)
        entries = find_versions(connection, owner, owner, request.name)
        doomed = [choose_version(entries, request.version)] if request.version else entries
        delete_versions(connection, doomed)
        if len(doomed) == len(entries):
            connection.execute(grants.delete().where(grants.c.model_id == entries[0].model_id))
        for entry in reversed(doomed):
            audit.record(connection, pb.AUDIT_ACTION_DELETE, owner, entry.name, version=entry.version)
    with suppress(VeilError):  # the regular sweep will try again
        blobs.sweep(database)
    return pb.DeleteModelResponse(versions=[entry.version for entry in doomed])


def delete_versions(connection: Connection, entries: Sequence[Entry]) -> None:
    connection.execute(versions.delete().where(versions.c.id.in_(entry.id for entry in entries)))
    blobs.discard(connection, [entry.id for entry in entries])


def _stored_model(connection: Connection, version_id: str) -> StoredModel:
    columns = versions.c["version", "schema", "shape", "owner_key", "holder_key_id", "sealed_seed"]
    query = select(models.c.owner, models.c.name, *columns).join(versions).where(versions.c.id == version_id)
    if (row := connection.execute(query).first()) is None:
        raise deleted()
    fields: dict[str, Any] = row._asdict() | {"shape": Shape.FromString(row.shape)}
    return StoredModel(**fields)
