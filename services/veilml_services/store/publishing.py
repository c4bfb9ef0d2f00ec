"""Uploads. A version enters the catalogue in one transaction, after its last ciphertext is stored."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection, select

from veilml_common.transport.channels import MAX_LISTED_SCHEMA_BYTES, MAX_SCHEMA_BYTES
from veilml_common.transport.shapes import shape_from_message, shape_to_message
from veilml_core.errors import InputError, Reason, VeilError, malformed
from veilml_core.paillier import PublicKey
from veilml_core.sealed_model import CHUNK_CIPHERTEXTS, check_sealed_seed, ciphertext_count
from veilml_core.sealing import is_sealed
from veilml_core.shape import Shape
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.logs import log
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, blobs, catalogue, checks, keys
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import models, versions

MAX_DESCRIPTION = 2000


class Publisher:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings

    def prepare(self, owner: str, name: str) -> pb.PreparePublishResponse:
        name = checks.clean_name(name, "a model")
        with self._database.read() as connection:
            self._check_quota(connection, owner)
            version = _next_version(connection, owner, name)
            return pb.PreparePublishResponse(
                owner=owner, name=name, version=version, key=keys.for_sealing(connection)
            )

    def publish(self, owner: str, requests: Iterator[pb.PublishRequest]) -> pb.ModelInfo:
        first = next(requests, None)
        if first is None or not first.HasField("header"):
            raise malformed("An upload must start with its header.")
        header = first.header
        shape, key = _check_header(header)
        length = ciphertext_count(shape, key) * key.ciphertext_size
        size = length + len(header.schema) + header.shape.ByteSize() + header.listing.ByteSize()
        self._database.make_room(size)
        with self._database.write() as connection:
            if stored := self._admit(connection, owner, header):
                return stored
            blob_id = blobs.create(connection, owner, size, self._settings.quota_bytes)
        try:
            for position, chunk in enumerate(_chunks(requests, key, length)):
                blobs.append(self._database, blob_id, position, chunk)
            with self._database.write() as connection:
                if stored := self._admit(connection, owner, header):
                    blobs.discard(connection, [blob_id])
                    return stored
                _insert(connection, owner, header, shape, key, blob_id, size)
                published = _info(connection, owner, header)
        except Exception:
            self._clean_up(blob_id)
            raise
        log.info("published", owner=owner, name=header.name, version=header.version, bytes=size)
        return published

    def _admit(self, connection: Connection, owner: str, header: pb.PublishHeader) -> pb.ModelInfo | None:
        """Refuse an upload that cannot be stored, and recognise one that already is."""
        lock_account(connection, owner)
        if header.version != (expected := _next_version(connection, owner, header.name)):
            same = (versions.c.version == checks.clean_version(header.version)) & (
                versions.c.sealed_seed == header.sealed_seed
            )
            own = (models.c.owner == owner) & (models.c.name == header.name)
            if connection.scalar(select(versions.c.id).join(models).where(own, same)):
                return _info(connection, owner, header)
            problem = f"The next version of {owner}/{header.name} is {expected}, not {header.version}."
            raise VeilError(Reason.VERSION_CONFLICT, problem)
        holder_key = keys.for_sealing(connection, checks.clean_id(header.holder_key_id))
        check_sealed_seed(header.sealed_seed, PublicKey.from_bytes(holder_key.modulus))
        self._check_quota(connection, owner)
        return None

    def _check_quota(self, connection: Connection, owner: str) -> None:
        if catalogue.count_versions(connection, owner) >= (quota := self._settings.quota_versions):
            raise VeilError(Reason.QUOTA_EXCEEDED, f"An account may store {quota:,} versions of models.")

    def _clean_up(self, blob_id: str) -> None:
        with suppress(VeilError):  # then the blob's expiry does it
            with self._database.write() as connection:
                # A commit whose answer was lost may have stored the version after all.
                blobs.lock(connection, blob_id)
                if not connection.scalar(select(versions.c.id).where(versions.c.id == blob_id)):
                    blobs.discard(connection, [blob_id])
            blobs.sweep(self._database)


def _check_header(header: pb.PublishHeader) -> tuple[Shape, PublicKey]:
    if header.name != checks.clean_name(header.name, "a model"):
        raise malformed(
            "The name must be spelled as PreparePublish returned it, for the mask is bound to it."
        )
    checks.clean_text(header.description, "The description", MAX_DESCRIPTION)
    if len(header.schema) > MAX_SCHEMA_BYTES:
        raise InputError(f"The schema is larger than {MAX_SCHEMA_BYTES >> 20} MiB.", reason=Reason.TOO_LARGE)
    if len(header.schema) + header.listing.ByteSize() > MAX_LISTED_SCHEMA_BYTES:
        problem = f"The schema and the listing are larger than {MAX_LISTED_SCHEMA_BYTES >> 20} MiB."
        raise InputError(problem, reason=Reason.TOO_LARGE)
    if not header.schema:
        raise malformed("The upload has no schema.")
    if not is_sealed(header.schema):
        problem = "The schema is not sealed, so it would show training data to the cloud."
        raise VeilError(Reason.UNSUPPORTED_VERSION, problem, "Upgrade veilml, and publish again.")
    key = PublicKey.from_bytes(header.owner_key)
    if len(header.sealed_seed) > 1 << 16:
        raise malformed("The sealed seed must be one ciphertext.")
    return shape_from_message(header.shape), key


def _chunks(requests: Iterator[pb.PublishRequest], key: PublicKey, length: int) -> Iterator[bytes]:
    """Checked ciphertexts, in chunks of one size however the caller cut them."""
    size, pending = CHUNK_CIPHERTEXTS * key.ciphertext_size, bytearray()
    for request in requests:
        data = request.ciphertexts
        if not data:
            raise malformed("After its header, each part of an upload must hold ciphertexts.")
        if (length := length - len(data)) < 0:
            raise malformed("The upload has more ciphertexts than its shape needs.")
        for start in range(0, len(data), size):
            key.parse_ciphertexts(piece := data[start : start + size])
            pending += piece
            if len(pending) >= size:
                yield bytes(pending[:size])
                del pending[:size]
    if length:
        raise malformed("The upload ended before its last ciphertext.")
    if pending:
        yield bytes(pending)


def _next_version(connection: Connection, owner: str, name: str) -> int:
    last = connection.scalar(
        select(models.c.last_version).where(models.c.owner == owner, models.c.name == name)
    )
    return (last or 0) + 1


def _insert(
    connection: Connection,
    owner: str,
    header: pb.PublishHeader,
    shape: Shape,
    key: PublicKey,
    blob_id: str,
    size: int,
) -> None:
    blobs.keep(connection, blob_id)
    latest = {"last_version": header.version}
    model = upsert(connection, models).values(
        id=secrets.token_hex(16), owner=owner, name=header.name, **latest
    )
    model = model.on_conflict_do_update(index_elements=["owner", "name"], set_=latest)
    row = {
        "id": blob_id,
        "model_id": connection.scalar(model.returning(models.c.id)),
        "version": header.version,
        "published_at": time.time(),
        "owner_key_id": key.key_id,
        "holder_key_id": header.holder_key_id,
        "classes": shape.classes,
        "lines": shape.lines,
        "parameters": header.parameters,
        "width": shape.width,
        "size": size,
        "description": header.description,
        "search_text": f"{owner}/{header.name} {header.description}".casefold(),
        "owner_key": key.to_bytes(),
        "sealed_seed": header.sealed_seed,
        "shape": shape_to_message(shape).SerializeToString(),
        "schema": header.schema,
        "listing": header.listing.SerializeToString(),
    }
    connection.execute(versions.insert(), row)
    audit.record(connection, pb.AUDIT_ACTION_PUBLISH, owner, header.name, version=header.version)
    if header.HasField("listed"):
        catalogue.set_listed(connection, owner, header.name, listed=header.listed)


def _info(connection: Connection, owner: str, header: pb.PublishHeader) -> pb.ModelInfo:
    entries = catalogue.find_versions(connection, owner, owner, header.name)
    return catalogue.model_info(catalogue.choose_version(entries, header.version))
