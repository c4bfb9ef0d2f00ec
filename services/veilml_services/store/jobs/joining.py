"""An owner's upload of one share of its rows."""

import hmac
import time
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection

from veilml_common.jobs import (
    ROW_IDS_BYTES,
    SEED_BYTES,
    TAG_BYTES,
    UNFINISHED,
    Terms,
    error_of,
    terms_differ,
    terms_digest,
)
from veilml_common.jobs.layout import Share, shares_of
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import clustering_pb2 as pb
from veilml_protos.model_store_pb2 import AUDIT_ACTION_JOIN_JOB
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, blobs
from veilml_services.store.database import Database
from veilml_services.store.jobs import records
from veilml_services.store.jobs.records import Record
from veilml_services.store.tables import job_members

SMALL_SHARE_BYTES = 256 << 10


def join(
    database: Database, settings: StoreSettings, owner: str, requests: Iterator[pb.JoinJobRequest]
) -> tuple[str, pb.Job]:
    """The job's id, and the job after the upload."""
    opening = next(requests, pb.JoinJobRequest())
    if not opening.HasField("header"):
        raise malformed("An upload must start with its header.")
    header = opening.header
    with database.read(snapshot=True) as connection:
        job, member = records.find_own(connection, header.id, owner)
        terms = Terms.from_bytes(job.terms)
        if member.tag == header.tag:
            return job.id, records.view(job, records.joined(connection, job))
        _admit(connection, job, member, terms, header)
    (share,) = shares_of(terms, {owner: header.rows})

    def lock_and_admit(connection: Connection) -> tuple[Record, Record]:
        """Again, since the job may have changed while the share arrived."""
        job, member = records.find_own(connection, header.id, owner, lock=True)
        _admit(connection, job, member, terms, header)
        return job, member

    if share.size <= SMALL_SHARE_BYTES:  # a small job's time goes mostly on commits, so this takes only one
        (chunk,) = _chunks(share, requests)
        database.require_room(share.size)
        with database.write() as connection:
            blob_id = blobs.create(connection, owner, share.size, settings.quota_bytes)
            blobs.add_chunk(connection, blob_id, 0, chunk)
            return job.id, _record(connection, *lock_and_admit(connection), terms, header, blob_id)

    with database.write() as connection:
        blob_id = blobs.create(connection, owner, share.size, settings.quota_bytes)
    try:
        for position, chunk in enumerate(_chunks(share, requests)):
            blobs.append(database, blob_id, position, chunk)
        with database.write() as connection:
            return job.id, _record(connection, *lock_and_admit(connection), terms, header, blob_id)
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
    _check_seed(member, header.seed)
    if (
        not header.rows
        or len(header.tag) != TAG_BYTES
        or len(header.row_ids) != ROW_IDS_BYTES * terms.by_columns
    ):
        raise malformed("An upload needs rows, a tag, and row ids only where owners hold different columns.")
    counts = {other.account: other.rows for other in records.joined(connection, job)}
    terms.pooled_rows(counts | {member.account: header.rows})


def _check_seed(member: Record, seed: bytes) -> None:
    """A login is not enough to join again, or the other server could swap in a seed that it knows."""
    if not seed:
        hint = "Upgrade veilml on your machine."
        raise VeilError(Reason.UNSUPPORTED_VERSION, "Joining a job takes a receipt's seed.", hint)
    if len(seed) != SEED_BYTES:
        raise malformed(f"A seed has {SEED_BYTES} bytes.")
    if member.seed and not hmac.compare_digest(member.seed, seed):
        raise VeilError(Reason.WRONG_RECEIPT, "Your account has joined this job with another receipt.")


def _chunks(share: Share, requests: Iterator[pb.JoinJobRequest]) -> Iterator[bytes]:
    for size in share.chunk_sizes():
        chunk = next(requests, pb.JoinJobRequest()).chunk
        if len(chunk) != size:
            raise malformed("The share ends early, or a chunk of it has the wrong size.")
        yield chunk
    if next(requests, None) is not None:
        raise malformed("The share goes past its end.")


def _record(
    connection: Connection, job: Record, member: Record, terms: Terms, header: pb.JoinJobHeader, blob_id: str
) -> pb.Job:
    blobs.keep(connection, blob_id)
    own = job_members.update().where(job_members.c.job_id == job.id, job_members.c.account == member.account)
    upload = {"rows": header.rows, "tag": header.tag, "row_ids": header.row_ids, "seed": header.seed}
    connection.execute(own, upload | {"blob_id": blob_id})
    audit.record(connection, AUDIT_ACTION_JOIN_JOB, member.account, job.id, rows=header.rows)
    if member.blob_id:
        blobs.discard(connection, [member.blob_id])
    members = records.joined(connection, job)
    state = pb.JOB_STATE_QUEUED if len(members) == len(terms.owners) else pb.JOB_STATE_OPEN
    # An attempt that began with the share just replaced is fenced off.
    now = time.time()
    fresh = {"attempt": "", "lease_until": 0, "postponed": False, "contact_at": now, "queued_at": now}
    return records.view(records.change(connection, job, state=state, **fresh), members)
