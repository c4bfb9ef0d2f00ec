"""An owner's upload of one share of its rows."""

import time
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection

from veilml_common.jobs import (
    ROW_IDS_BYTES,
    TAG_BYTES,
    UNFINISHED,
    Terms,
    error_of,
    terms_differ,
    terms_digest,
)
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import clustering_pb2 as pb
from veilml_services.settings import StoreSettings
from veilml_services.store import blobs
from veilml_services.store.database import Database
from veilml_services.store.jobs import records
from veilml_services.store.jobs.records import Record
from veilml_services.store.tables import job_members

MIN_CHUNK_BYTES = 64 << 10


def join(
    database: Database, settings: StoreSettings, owner: str, requests: Iterator[pb.JoinJobRequest]
) -> tuple[str, pb.Job]:
    """The job's id, and the job after the upload."""
    opening = next(requests, pb.JoinJobRequest())
    if not opening.HasField("header"):
        raise malformed("An upload must start with its header.")
    header = opening.header
    with database.write() as connection:
        job, member = records.find_own(connection, header.id, owner)
        terms = Terms.from_bytes(job.terms)
        if member.tag == header.tag:
            return job.id, records.view(job, records.joined(connection, job))
        _admit(connection, job, member, terms, header)
        size = 8 * header.rows * (len(terms.positions(owner)) + 1)
        blob_id = blobs.create(connection, owner, size, settings.quota_bytes)
    try:
        _receive(database, blob_id, size, requests)
        with database.write() as connection:
            job, member = records.find_own(connection, header.id, owner, lock=True)
            _admit(connection, job, member, terms, header)
            return job.id, _record(connection, job, member, terms, header, blob_id)
    except Exception:
        with suppress(VeilError), database.write() as connection:
            # After a commit whose answer was lost, the share is in use.
            if records.find_own(connection, header.id, owner, lock=True)[1].blob_id != blob_id:
                blobs.discard(connection, [blob_id])
        raise


def _admit(
    connection: Connection, job: Record, member: Record, terms: Terms, header: pb.JoinJobHeader
) -> None:
    if member.position is None:
        raise VeilError(Reason.FORBIDDEN, "Only a job's owners can join it.")
    if job.state not in UNFINISHED and (why := records.problem(job)):
        raise error_of(why)
    if job.started:
        raise VeilError(Reason.JOB_STATE, "The job has started, so its rows cannot change.")
    if header.terms_digest != terms_digest(job.terms):
        raise terms_differ()
    if (
        not header.rows
        or len(header.tag) != TAG_BYTES
        or len(header.row_ids) != ROW_IDS_BYTES * terms.by_columns
    ):
        raise malformed("An upload needs rows, a tag, and row ids only where owners hold different columns.")
    counts = {other.account: other.rows for other in records.joined(connection, job)}
    terms.pooled_rows(counts | {member.account: header.rows})


def _receive(database: Database, blob_id: str, size: int, requests: Iterator[pb.JoinJobRequest]) -> None:
    for position, request in enumerate(requests):
        chunk = request.chunk
        if not max(1, min(size, MIN_CHUNK_BYTES)) <= len(chunk) <= size:
            raise malformed("A chunk of the share is too short, or goes past its end.")
        blobs.append(database, blob_id, position, chunk)
        size -= len(chunk)
    if size:
        raise malformed("The share ends early.")


def _record(
    connection: Connection, job: Record, member: Record, terms: Terms, header: pb.JoinJobHeader, blob_id: str
) -> pb.Job:
    blobs.keep(connection, blob_id)
    own = job_members.update().where(job_members.c.job_id == job.id, job_members.c.account == member.account)
    connection.execute(
        own, {"rows": header.rows, "tag": header.tag, "row_ids": header.row_ids, "blob_id": blob_id}
    )
    if member.blob_id:
        blobs.discard(connection, [member.blob_id])
    members = records.joined(connection, job)
    state = pb.JOB_STATE_QUEUED if len(members) == len(terms.owners) else pb.JOB_STATE_OPEN
    # An attempt that began with the share just replaced is fenced off.
    fresh = {"attempt": "", "lease_until": 0, "postponed": False, "contact_at": time.time()}
    return records.view(records.change(connection, job, state=state, **fresh), members)
