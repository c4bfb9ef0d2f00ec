"""Long byte strings, written and read a chunk at a time, so that no transaction or buffer grows with them.

A new blob has an expiry, which each chunk puts off. Whatever stops the writer, it is swept away unless
the transaction that gives it a use also calls `keep`.
"""

import secrets
import time
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, func, select

from veilml_core.errors import Reason, VeilError
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.database import Database
from veilml_services.store.tables import blobs, chunks

UNFINISHED_SECONDS = 600
STALLED_SECONDS = 5
_DISCARDED = 0  # as an expiry
_DELETED_AT_ONCE = 8


def stored_bytes(connection: Connection, account: str) -> int:
    return _total_size(connection, blobs.c.account == account, _live())


def create(connection: Connection, account: str, size: int, quota: int) -> str:
    """Unfinished uploads count against the quota too, but one that has stalled gives way to this one."""
    lock_account(connection, account)
    stored = _total_size(connection, blobs.c.account == account, blobs.c.expires_at.is_(None))
    if stored + size > quota:
        problem = f"This takes {size:,} bytes, and you already store {stored:,} of your {quota:,}."
        raise VeilError(Reason.QUOTA_EXCEEDED, problem)
    room = quota - stored - size
    unfinished = (blobs.c.account == account) & (blobs.c.expires_at > _DISCARDED)
    if _total_size(connection, unfinished) > room:
        stalled = blobs.c.expires_at < time.time() + UNFINISHED_SECONDS - STALLED_SECONDS
        connection.execute(blobs.update().where(unfinished, stalled).values(expires_at=_DISCARDED))
        if _total_size(connection, unfinished) > room:
            raise VeilError(Reason.BUSY, "Another of your uploads holds the rest of your quota.")
    blob = {"id": secrets.token_hex(16), "account": account, "size": size}
    connection.execute(blobs.insert(), blob | {"expires_at": time.time() + UNFINISHED_SECONDS})
    return str(blob["id"])


def append(database: Database, blob_id: str, position: int, data: bytes) -> None:
    """Positions count from 0."""
    with database.write() as connection:
        keep(connection, blob_id, until=time.time() + UNFINISHED_SECONDS)
        add_chunk(connection, blob_id, position, data)
    database.make_room(len(data))


def add_chunk(connection: Connection, blob_id: str, position: int, data: bytes) -> None:
    connection.execute(chunks.insert(), {"blob_id": blob_id, "position": position, "data": data})


def keep(connection: Connection, blob_id: str, until: float | None = None) -> None:
    update = blobs.update().where(blobs.c.id == blob_id, _live()).values(expires_at=until)
    if not connection.execute(update).rowcount:
        raise VeilError(Reason.TIMED_OUT, "The upload paused for too long.")


def lock(connection: Connection, blob_id: str) -> None:
    connection.execute(select(blobs.c.id).where(blobs.c.id == blob_id).with_for_update())


def discard(connection: Connection, blob_ids: list[str]) -> None:
    """Nothing may refer to them any more. `sweep` frees their space."""
    connection.execute(blobs.update().where(blobs.c.id.in_(blob_ids)).values(expires_at=_DISCARDED))


def read(database: Database, blob_id: str) -> Iterator[bytes]:
    """Ends early if the blob is deleted meanwhile. No connection is held while the reader dawdles."""
    position = 0
    while True:
        with database.read() as connection:
            query = select(chunks.c.data).where(chunks.c.blob_id == blob_id, chunks.c.position == position)
            data = connection.scalar(query)
        if data is None:
            return
        yield data
        position += 1


def sweep(database: Database) -> None:
    with database.read() as connection:
        expired = connection.scalars(select(blobs.c.id).where(blobs.c.expires_at <= time.time())).all()
    for blob_id in expired:
        own = chunks.c.blob_id == blob_id
        some = select(chunks.c.position).where(own).order_by(chunks.c.position.desc()).limit(_DELETED_AT_ONCE)
        while True:
            with database.write() as connection:
                blob = blobs.update().where(blobs.c.id == blob_id, blobs.c.expires_at <= time.time())
                if not connection.execute(blob.values(expires_at=_DISCARDED)).rowcount:
                    break
                deleted = connection.execute(chunks.delete().where(own, chunks.c.position.in_(some))).rowcount
                if deleted < _DELETED_AT_ONCE:
                    connection.execute(blobs.delete().where(blobs.c.id == blob_id))
                    break
        database.make_room()  # SQLite's file shrinks only now


def _live() -> ColumnElement[bool]:
    """An expiry that has passed ends nothing until it is swept, for the clock may only have jumped."""
    return blobs.c.expires_at.is_(None) | (blobs.c.expires_at > _DISCARDED)


def _total_size(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return int(connection.scalar(select(func.sum(blobs.c.size)).where(*conditions)) or 0)
