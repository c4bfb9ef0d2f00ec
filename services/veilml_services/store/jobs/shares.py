"""Any rows of a job's pooled table, put together from the owners' stored shares."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import bindparam, select

from veilml_common.jobs import Terms
from veilml_common.jobs.layout import Share, pooled_lines, rows_in_a_chunk, shares_of
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.products import Words
from veilml_services.store.database import Database
from veilml_services.store.jobs.records import Record
from veilml_services.store.tables import chunks

_CHUNK = select(chunks.c.data).where(
    chunks.c.blob_id == bindparam("blob"), chunks.c.position == bindparam("position")
)


def read_pooled(database: Database, terms: Terms, members: list[Record], span: range) -> Iterator[bytes]:
    """Chunks [line, row] of the rows in the span. Time and memory do not grow with the rest of the table."""
    shares = shares_of(terms, {member.account: member.rows for member in members})
    if span.stop > shares[-1].first_row + shares[-1].rows:
        raise malformed("The job has no such rows.")
    stored = [_StoredShare(database, m.blob_id, share) for m, share in zip(members, shares, strict=True)]
    lines = pooled_lines(terms)
    for start in span[:: rows_in_a_chunk(lines)]:
        part = range(start, min(start + rows_in_a_chunk(lines), span.stop))
        pooled = np.zeros((lines, len(part)), "<u8")
        for share in stored:
            share.add_to(pooled, part)
        yield pooled.tobytes()


class _StoredShare:
    """It keeps the chunk that it read last, with which the next rows usually begin."""

    def __init__(self, database: Database, blob_id: str, share: Share) -> None:
        self._database, self._blob_id, self._share = database, blob_id, share
        self._last: tuple[int, Words] | None = None

    def add_to(self, pooled: Words, span: range) -> None:
        share = self._share
        wanted = share.overlap(span)
        row = wanted.start
        while row < wanted.stop:
            position, offset = divmod(row - share.first_row, share.chunk_rows)
            values = self._chunk(position)[:, offset : offset + wanted.stop - row]
            place, count = row - span.start, values.shape[1]
            pooled[share.lines, place : place + count] += values
            row += count
        if span.stop >= share.first_row + share.rows:
            self._last = None

    def _chunk(self, position: int) -> Words:
        if self._last is None or self._last[0] != position:
            with self._database.read() as connection:
                data = connection.scalar(_CHUNK, {"blob": self._blob_id, "position": position})
            if data is None:
                raise VeilError(Reason.JOB_STATE, "The job's shares were deleted while being read.")
            self._last = position, np.frombuffer(data, "<u8").reshape(len(self._share.lines), -1)
        return self._last[1]
