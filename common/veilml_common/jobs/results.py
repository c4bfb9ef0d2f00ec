"""A server's share of a result, as checked protobuf pieces, and the seal that it travels under."""

import numpy as np
from google.protobuf.message import DecodeError

from veilml_core.clustering import describing
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.summary import Summary
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ring import Elements
from veilml_core.sealing import BrokenSealError, Sealer
from veilml_core.symmetric import derive_key, digest
from veilml_protos import clustering_pb2 as pb

VERSION = 1
EVERY_OWNER = ""  # as the recipient of a piece


def summary_piece(summary: Summary) -> bytes:
    message = pb.ClusterSummary(
        centroids=summary.centroids.ravel().tolist(),
        blank=summary.blank.tolist(),
        iterations=summary.iterations,
        sizes=[] if summary.sizes is None else summary.sizes.tolist(),
        inertia=b"" if summary.inertia is None else summary.inertia.to_bytes(16, "little"),
    )
    return pb.JobResultPiece(version=VERSION, clusters=message).SerializeToString()


def read_summary(piece: bytes, setting: Setting) -> Summary:
    message, clusters = _parse(piece, "clusters").clusters, setting.n_clusters
    found = len(message.centroids), len(message.blank), len(message.sizes), len(message.inertia)
    expected = clusters * setting.columns, clusters, clusters * setting.show_sizes, 16 * setting.show_inertia
    if found != expected or not message.HasField("iterations") or max(message.centroids) >> setting.bits:
        raise _unfit()
    return Summary(
        centroids=np.array(message.centroids, np.uint64).reshape(clusters, setting.columns),
        blank=np.array(message.blank, np.bool_),
        iterations=message.iterations,
        sizes=np.array(message.sizes, np.uint64) if setting.show_sizes else None,
        inertia=int.from_bytes(message.inertia, "little") if setting.show_inertia else None,
    )


def totals_piece(totals: Elements) -> bytes:
    description = pb.DescribeSummary(totals=totals.tobytes())
    return pb.JobResultPiece(version=VERSION, description=description).SerializeToString()


def read_totals(piece: bytes, dimensions: int) -> Elements:
    totals, element = _parse(piece, "description").description.totals, describing.RING.dtype
    if len(totals) != describing.TOTALS * dimensions * element.itemsize:
        raise _unfit()
    return np.frombuffer(totals, element).reshape(describing.TOTALS, dimensions)


def labels_piece(first_row: int, shares: bytes) -> bytes:
    labels = pb.LabelShares(first_row=first_row, shares=shares)
    return pb.JobResultPiece(version=VERSION, labels=labels).SerializeToString()


def read_labels(piece: bytes, first_row: int) -> bytes:
    labels = _parse(piece, "labels").labels
    if labels.first_row != first_row or not labels.shares:
        raise _unfit()
    return labels.shares


def _parse(piece: bytes, part: str) -> pb.JobResultPiece:
    try:
        message = pb.JobResultPiece.FromString(piece)
    except DecodeError:
        raise _unfit() from None
    if message.version > VERSION:
        raise VeilError(Reason.UNSUPPORTED_VERSION, "A job's result comes from a newer veilml.")
    message.DiscardUnknownFields()
    if message.version != VERSION or message.WhichOneof("part") != part or message.ByteSize() != len(piece):
        raise _unfit()
    return message


def _unfit() -> VeilError:
    return malformed("A server's share of the result does not fit the job's terms.")


class ResultSeal:
    """Hides one server's share of an owner's result from all but the holder of the owner's receipt.

    The other server may know the owner's password, but never this seed. Each piece takes a fresh key.
    """

    def __init__(self, seed: bytes, job_id: str, owner: str, attempt: str) -> None:
        self._sealer = Sealer(derive_key(seed, b"veilml/v1/job result"))
        self._context = job_id.encode(), owner.encode(), attempt.encode()

    def seal(self, index: int, piece: bytes) -> bytes:
        return self._sealer.seal(piece, self._purpose(index))

    def open(self, index: int, sealed: bytes) -> bytes:
        try:
            return self._sealer.open(sealed, self._purpose(index))
        except BrokenSealError:
            raise VeilError(Reason.WRONG_RECEIPT, "Your receipt does not open this job's result.") from None

    def _purpose(self, index: int) -> bytes:
        return digest("job result piece", *self._context, b"%d" % index)
