"""Results, kept as opaque pieces for each owner. Only those of the job's `result_attempt` are served."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from veilml_common.jobs.results import EVERY_OWNER, ResultSeal
from veilml_core.errors import malformed
from veilml_protos import clustering_pb2 as pb
from veilml_protos.job_store_pb2 import SaveResultRequest
from veilml_services.store.database import Database, upsert
from veilml_services.store.jobs import records
from veilml_services.store.jobs.records import Record
from veilml_services.store.tables import job_members
from veilml_services.store.tables import job_results as pieces

PIECES_AT_ONCE = 8  # read or written together
_MAX_POSITION = (1 << 31) - 1

_NEXT = (
    select(pieces.c.position, pieces.c.data)
    .where(
        pieces.c.job_id == bindparam("job"),
        pieces.c.attempt == bindparam("attempt"),
        pieces.c.owner.in_([bindparam("owner"), EVERY_OWNER]),
        pieces.c.position > bindparam("after"),
    )
    .order_by(pieces.c.position)
    .limit(PIECES_AT_ONCE)
)


def save(connection: Connection, job: Record, requests: list[SaveResultRequest]) -> None:
    recipients = {EVERY_OWNER, *(member.account for member in records.joined(connection, job))}
    if any(request.owner not in recipients or request.position > _MAX_POSITION for request in requests):
        raise malformed("A piece of a result needs one of the job's owners, and a position.")
    insert = upsert(connection, pieces)
    replace = insert.on_conflict_do_update(
        index_elements=list(pieces.primary_key), set_={"data": insert.excluded.data}
    )
    for request in requests:
        piece = {"owner": request.owner, "position": request.position, "data": request.piece}
        connection.execute(replace, {"job_id": job.id, "attempt": job.attempt} | piece)
    if any(request.completes for request in requests):
        records.change(connection, job, result_attempt=job.attempt, started=True)


def serve(database: Database, job: Record, member: Record) -> Iterator[pb.GetJobResultResponse]:
    """An owner's pieces, sealed under its seed. Owners who joined under release 0.1.0 gave none."""
    attempt = job.result_attempt
    seal = ResultSeal(member.seed, job.id, member.account, attempt) if member.seed else None
    for index, piece in enumerate(_read(database, job, member.account)):
        if seal:
            yield pb.GetJobResultResponse(attempt=attempt, sealed_piece=seal.seal(index, piece))
        else:
            yield pb.GetJobResultResponse(attempt=attempt, piece=piece)


def _read(database: Database, job: Record, owner: str) -> Iterator[bytes]:
    """No connection is held while the reader dawdles."""
    query = {"job": job.id, "attempt": job.result_attempt, "owner": owner, "after": -1}
    while True:
        with database.read() as connection:
            found = connection.execute(_NEXT, query).all()
        yield from (piece.data for piece in found)
        if len(found) < PIECES_AT_ONCE:
            return
        query["after"] = found[-1].position


def delete(connection: Connection, job: Record, owner: str) -> None:
    """The pieces that all owners share go with the last owner's."""
    own = job_members.update().filter_by(job_id=job.id, account=owner)
    connection.execute(own.values(result_deleted=True, seed=None))
    last = all(member.result_deleted for member in records.joined(connection, job))
    recipients = [owner, EVERY_OWNER] if last else [owner]
    connection.execute(pieces.delete().where(pieces.c.job_id == job.id, pieces.c.owner.in_(recipients)))
    records.change(connection, job, erased=False)
