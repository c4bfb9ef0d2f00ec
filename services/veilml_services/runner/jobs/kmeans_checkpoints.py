"""The stored form of a k-means checkpoint. Reading one checks every size against the job's setting."""

from google.protobuf.message import DecodeError

from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import ITERATION_RING, Checkpoint, FinishedRun, Run
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot.pools import pack_bits, unpack_bits
from veilml_protos import checkpoint_pb2 as pb

VERSION = 2


def encode_checkpoint(state: Checkpoint, setting: Setting) -> bytes:
    message = pb.KMeansCheckpoint(
        version=VERSION, finished_runs=state.finished_runs, last_iterations=state.last_iterations
    )
    if run := state.run:
        message.run.iteration, message.run.settled = run.iteration, run.settled
        message.run.centroids, message.run.small = pack_bits(run.centroids), pack_bits(run.small)
    if best := state.best:
        message.best.centroids, message.best.small = pack_bits(best.centroids), pack_bits(best.small)
        message.best.iterations = pack_bits(best.iterations)
        message.best.cost = pack_bits(setting.inertia_ring.to_bits(best.cost))
    return message.SerializeToString()


def decode_checkpoint(data: bytes, setting: Setting) -> Checkpoint:
    try:
        message = pb.KMeansCheckpoint.FromString(data)
    except DecodeError:
        raise malformed("A job's checkpoint cannot be read.") from None
    if message.version != VERSION:
        raise VeilError(
            Reason.UNSUPPORTED_VERSION, "A job's checkpoint comes from another release of veilml."
        )
    if (
        message.finished_runs + message.HasField("run") > setting.n_init
        or message.HasField("best") != bool(message.finished_runs)
        or message.run.iteration > setting.max_iter
    ):
        raise malformed("A job's checkpoint does not fit its terms.")
    return Checkpoint(
        message.finished_runs,
        message.last_iterations,
        _run(message.run, setting) if message.HasField("run") else None,
        _finished_run(message.best, setting) if message.HasField("best") else None,
    )


def _run(message: pb.KMeansRun, setting: Setting) -> Run:
    centroids = unpack_bits(message.centroids, (setting.bits, setting.n_clusters, setting.columns))
    return Run(
        message.iteration, message.settled, centroids, unpack_bits(message.small, (setting.n_clusters,))
    )


def _finished_run(message: pb.KMeansFinishedRun, setting: Setting) -> FinishedRun:
    return FinishedRun(
        unpack_bits(message.centroids, (setting.bits, setting.n_clusters, setting.columns)),
        unpack_bits(message.small, (setting.n_clusters,)),
        unpack_bits(message.iterations, (ITERATION_RING.width,)),
        setting.inertia_ring.from_bits(unpack_bits(message.cost, (setting.inertia_ring.width, 1))),
    )
