"""One job's shares at this server's model-store: the rows going in, and the result coming out."""

import numpy as np

from veilml_common.jobs import Terms
from veilml_common.jobs.layout import pooled_lines, shares_of
from veilml_common.jobs.results import EVERY_OWNER, labels_piece
from veilml_common.transport.status import translated
from veilml_core.clustering.shards import Labels
from veilml_core.errors import Reason, VeilError
from veilml_core.products import Words
from veilml_protos import job_store_pb2 as pb
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub

STORE = "the model-store"
TRANSFER_SECONDS = 600.0
_SUMMARY_POSITION = 0  # labels follow it, by their first row


class StoredTable:
    """The core's `Table`. Its calls fail with JOB_STATE once another attempt has the job.

    It keeps nothing between calls, so any number of processes may each make one from the same lease.
    """

    def __init__(self, store: JobStoreServiceStub, lease: pb.JobLease, terms: Terms) -> None:
        self._store, self._attempt, self._terms = store, lease.attempt, terms
        counts = {upload.owner: upload.rows for upload in lease.job.uploads}
        self._shares = shares_of(terms, counts)
        self.rows = terms.pooled_rows(counts)

    def checkpoint(self, name: pb.CheckpointName) -> bytes:
        return b"".join(piece.checkpoint for piece in self._fetch(pb.ReadSharesRequest(checkpoint=name)))

    def read(self, span: slice) -> Words:
        request = pb.ReadSharesRequest(first_row=span.start, rows=span.stop - span.start)
        lines = pooled_lines(self._terms)
        chunks = [np.frombuffer(piece.chunk, "<u8").reshape(lines, -1) for piece in self._fetch(request)]
        if sum(chunk.shape[1] for chunk in chunks) != request.rows:
            raise VeilError(Reason.JOB_STATE, "The model-store gave fewer rows than were asked for.")
        return np.hstack(chunks)

    def save_labels(self, span: slice, labels: Labels) -> None:
        """Each owner gets those of its own rows. Owners of different columns all have every row."""
        pieces, by_columns = [], self._terms.by_columns
        for share in self._shares[:1] if by_columns else self._shares:
            if own := share.overlap(range(span.start, span.stop)):
                first_row, shares = own.start - share.first_row, labels[own.start - span.start :][: len(own)]
                request = pb.SaveResultRequest(
                    attempt=self._attempt,
                    owner=EVERY_OWNER if by_columns else share.owner,
                    position=_SUMMARY_POSITION + 1 + first_row,
                    piece=labels_piece(first_row, shares.tobytes()),
                )
                pieces.append(request)
        self._save(pieces)

    def save_summary(self, piece: bytes) -> None:
        """Completes the result, so it comes after all the labels."""
        request = pb.SaveResultRequest(
            attempt=self._attempt, owner=EVERY_OWNER, position=_SUMMARY_POSITION, piece=piece, completes=True
        )
        self._save([request])

    def _fetch(self, request: pb.ReadSharesRequest) -> list[pb.ReadSharesResponse]:
        request.attempt.CopyFrom(self._attempt)
        with translated(STORE):
            return list(self._store.ReadShares(request, timeout=TRANSFER_SECONDS))

    def _save(self, pieces: list[pb.SaveResultRequest]) -> None:
        with translated(STORE):
            self._store.SaveResult(iter(pieces), timeout=TRANSFER_SECONDS)
