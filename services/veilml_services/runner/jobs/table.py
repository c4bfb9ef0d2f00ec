"""One job's shares at this server's model-store: the rows going in, and the result coming out."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from veilml_common.jobs import CHUNK_BYTES, Terms
from veilml_common.transport.status import translated
from veilml_core.clustering.shards import Labels
from veilml_core.errors import Reason, VeilError
from veilml_core.products import Words
from veilml_protos import job_store_pb2 as pb
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub

STORE = "the model-store"
TRANSFER_SECONDS = 600.0


class StoredTable:
    """The core's `Table`. Its calls fail with JOB_STATE once another attempt has the job."""

    def __init__(self, store: JobStoreServiceStub, lease: pb.JobLease, terms: Terms) -> None:
        self._store, self._attempt, self._terms = store, lease.attempt, terms
        self._counts = {upload.owner: upload.rows for upload in lease.job.uploads}
        self.rows = terms.pooled_rows(self._counts)
        self._labels = np.zeros(self.rows, np.uint8)

    def checkpoint(self, name: pb.CheckpointName) -> bytes:
        request = pb.ReadSharesRequest(attempt=self._attempt, checkpoint=name)
        with translated(STORE):
            pieces = self._store.ReadShares(request, timeout=TRANSFER_SECONDS)
            saved = next(pieces).checkpoint
            pieces.cancel()
        return saved

    def read(self, span: slice) -> Words:
        return self._lines[:, span]

    def save_labels(self, span: slice, labels: Labels) -> None:
        self._labels[span] = labels

    def save_summary(self, summary: bytes) -> None:
        """Completes the result, so it comes after all the labels."""
        labels = self._labels.tobytes()

        def pieces() -> Iterator[pb.SaveResultRequest]:
            yield pb.SaveResultRequest(attempt=self._attempt, summary=summary, labels=labels[:CHUNK_BYTES])
            for start in range(CHUNK_BYTES, len(labels), CHUNK_BYTES):
                yield pb.SaveResultRequest(labels=labels[start : start + CHUNK_BYTES])

        with translated(STORE):
            self._store.SaveResult(pieces(), timeout=TRANSFER_SECONDS)

    @cached_property
    def _lines(self) -> Words:
        with translated(STORE):
            pieces = self._store.ReadShares(
                pb.ReadSharesRequest(attempt=self._attempt), timeout=TRANSFER_SECONDS
            )
            lines = _pooled(self._terms, self._counts, (piece.chunk for piece in pieces))
            next(pieces, None)  # the call's end
        return lines


def _pooled(terms: Terms, counts: dict[str, int], chunks: Iterable[bytes]) -> Words:
    """[column + 1, row] from each owner's share in turn, which no chunk straddles."""
    rows = np.zeros((len(terms.columns) + 1, terms.pooled_rows(counts)), np.uint64)
    source, first = iter(chunks), 0
    for owner, count in counts.items():
        lines = [*terms.positions(owner), -1]
        data = bytearray()
        for line in lines:
            while len(data) < 8 * count:
                if not (chunk := next(source, b"")):
                    raise VeilError(Reason.JOB_STATE, "The job's shares were deleted while being read.")
                data += chunk
            # Owners of different columns each give a part of the rows' squared lengths, in the last line.
            rows[line, first : first + count] += np.frombuffer(data, "<u8", count)
            del data[: 8 * count]
        first += 0 if terms.by_columns else count
    return rows
