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
from veilml_core.sealed_schema import is_plain
from veilml_protos import model_store_pb2 as pb
from veilml_protos.shape_pb2 import Shape
from veilml_protos.store_internal_pb2 import ReadModelResponse, StoredModel
from veilml_services.store import audit, blobs, budgets, checks, epoch
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import accounts, deleted_versions, grants, models, versions

MAX_SEARCH = 200

Entry = Row[*tuple[Any, ...]]

_LONG = ("search_text", "owner_key", "sealed_seed", "shape", "schema", "listing")
# A version with its model, and with the grant of the account given as "caller".
ENTRIES = select(
    models.c.owner,
    models.c.name,
    models.c.last_version,
    models.c.unlisted,
    (models.c.owner == bindparam("caller")).label("is_own"),
    *(column for column in versions.c if column.name not in _LONG),
    *budgets.COLUMNS,
).select_from(
    versions.join(models).outerjoin(
        grants, (grants.c.model_id == models.c.id) & (grants.c.account == bindparam("caller"))
    )
)
_SHOWN_ENTRIES = ENTRIES.add_columns(*budgets.SPARE_COLUMNS)
_VERSIONS = _SHOWN_ENTRIES.where(
    models.c.owner == bindparam("owner"), models.c.name == bindparam("name")
).order_by(versions.c.version.desc())


def find_versions(
    connection: Connection, caller: str, owner: str, name: str, *, grantee: str = "", owner_key_id: str = ""
) -> Sequence[Entry]:
    """Newest first, and never none. They come with the grant of `grantee`, by default the caller's.

    To a caller who never had a grant, an unlisted model looks exactly like none at all. Only the key of a
    token that opened it, `owner_key_id`, tells that it has been deleted.
    """
    owner, name = checks.clean_name(owner, "an account"), checks.clean_name(name, "a model")
    found = connection.execute(_VERSIONS, {"caller": grantee or caller, "owner": owner, "name": name}).all()
    if found and found[0].unlisted and caller != owner and not found[0].grant_id:
        found = []
    if owner_key_id and all(entry.owner_key_id != owner_key_id for entry in found):
        gone = {
            "owner": owner,
            "name": name,
            "owner_key_id": checks.clean_text(owner_key_id, "The key's id", 200),
        }
        if connection.execute(select(deleted_versions).filter_by(**gone)).first():
            raise _was_deleted(
                f"Every version of {owner}/{name} that this token opens" if found else f"{owner}/{name}"
            )
    if found:
        return found
    earlier = connection.execute(select(models.c.unlisted).filter_by(owner=owner, name=name)).first()
    if earlier and (caller == owner or not earlier.unlisted):
        raise _was_deleted(f"{owner}/{name}")
    raise _no_model(owner, name)


def choose_version(entries: Sequence[Entry], version: int, owner_key_id: str = "") -> Entry:
    title = f"{entries[0].owner}/{entries[0].name}"
    numbered = [entry for entry in entries if version in (0, entry.version)]
    if not numbered and version <= entries[0].last_version:
        raise _was_deleted(f"Version {version} of {title}")
    if not numbered:
        raise VeilError(Reason.MODEL_NOT_FOUND, f"{title} has no version {version}.")
    for entry in numbered:
        if owner_key_id in ("", entry.owner_key_id):
            return entry
    which = f"version {version}" if version else "any version"
    raise VeilError(Reason.WRONG_TOKEN, f"This token does not open {which} of {title}.")


def _no_model(owner: str, name: str) -> VeilError:
    return VeilError(Reason.MODEL_NOT_FOUND, f"There is no model {owner}/{name}.")


def _was_deleted(what: str) -> VeilError:
    return VeilError(Reason.MODEL_NOT_FOUND, f"{what} has been deleted.", "Ask its owner what replaces it.")


def revoked(entry: Entry) -> VeilError:
    return VeilError(Reason.GRANT_REVOKED, f"Your grant for {entry.owner}/{entry.name} has been revoked.")


def deleted() -> VeilError:
    return _was_deleted("This version of the model")


def count_versions(connection: Connection, owner: str) -> int:
    query = select(func.count()).select_from(versions.join(models)).where(models.c.owner == owner)
    return connection.execute(query).scalar_one()


def _may_use(entry: Entry) -> bool:
    """Whether the caller is the owner or a grantee. Anyone else is shown the listing alone."""
    return bool(
        entry.is_own or (entry.grant_id and not entry.revoked and not budgets.budget_of(entry).expired)
    )


def model_info(entry: Entry) -> pb.ModelInfo:
    info = pb.ModelInfo(
        owner=entry.owner,
        name=entry.name,
        version=entry.version,
        description=entry.description,
        publish_time=checks.timestamp(entry.published_at),
        owner_key_id=entry.owner_key_id,
        classes=entry.classes,
        unlisted=entry.unlisted,
        grant=budgets.grant_message(entry) if entry.grant_id else None,
    )
    if _may_use(entry):
        info.lines, info.width, info.size_bytes = entry.lines, entry.width, entry.size
        info.parameters = entry.parameters or 0
    return info


def list_models(connection: Connection, caller: str, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    size, others = checks.page_size(request.page_size), versions.alias()
    newest = select(func.max(others.c.version)).where(others.c.model_id == models.c.id).scalar_subquery()
    visible = ~models.c.unlisted | (models.c.owner == caller) | ~grants.c.revoked
    query = _SHOWN_ENTRIES.where(versions.c.version == newest, visible)
    query = query.order_by(models.c.owner, models.c.name).limit(size + 1)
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
    entries = find_versions(
        connection, caller, request.owner or caller, request.name, owner_key_id=request.owner_key_id
    )
    if entries[0].unlisted and entries[0].revoked:
        raise revoked(entries[0]) if request.owner_key_id else _no_model(entries[0].owner, entries[0].name)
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


def read_model(database: Database, version_id: str, binds_owner_id: bool) -> Iterator[ReadModelResponse]:
    with database.read() as connection:
        stored = _stored_model(connection, checks.clean_id(version_id))
    if not (binds_owner_id or is_plain(stored.schema)):
        raise VeilError(Reason.UNSUPPORTED_VERSION, "The key-holder is too old for this model.")
    yield ReadModelResponse(header=stored)
    key = PublicKey.from_bytes(stored.owner_key)
    left = ciphertext_count(shape_from_message(stored.shape), key) * key.ciphertext_size
    for chunk in blobs.read(database, version_id):
        left -= len(chunk)
        yield ReadModelResponse(ciphertexts=chunk)
    if left:
        raise deleted()


def update_model(database: Database, owner: str, request: pb.UpdateModelRequest) -> pb.ModelInfo:
    with database.write() as connection:
        lock_account(connection, owner)
        name = find_versions(connection, owner, owner, request.name)[0].name
        set_listed(connection, owner, name, listed=request.listed)
        return model_info(find_versions(connection, owner, owner, name)[0])


def set_listed(connection: Connection, owner: str, name: str, *, listed: bool) -> None:
    change = models.update().filter_by(owner=owner, name=name, unlisted=listed).values(unlisted=not listed)
    if connection.execute(change).rowcount:
        audit.record(connection, pb.AUDIT_ACTION_LIST if listed else pb.AUDIT_ACTION_UNLIST, owner, name)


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
    for entry in entries:
        gone = {"owner": entry.owner, "name": entry.name, "owner_key_id": entry.owner_key_id}
        connection.execute(upsert(connection, deleted_versions).on_conflict_do_nothing(), gone)


def _stored_model(connection: Connection, version_id: str) -> StoredModel:
    columns = versions.c["version", "schema", "shape", "owner_key", "holder_key_id", "sealed_seed"]
    owner_id = select(accounts.c.id).where(accounts.c.name == models.c.owner).scalar_subquery()
    query = select(models.c.owner, models.c.name, *columns, owner_id.label("owner_id")).join(versions)
    if (row := connection.execute(query.where(versions.c.id == version_id)).first()) is None:
        raise deleted()
    fields: dict[str, Any] = row._asdict() | {"shape": Shape.FromString(row.shape)}
    return StoredModel(**fields)
