"""Waiting for a job, and putting the two servers' shares of its result together."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from veilml.clustering.description import Description
from veilml.clustering.receipts import Receipt, Receipts
from veilml.clustering.result import ClusterResult, Codes, HierarchyResult
from veilml.clustering.server import Server, ServerPair
from veilml.clustering.status import Job
from veilml_common.jobs import results
from veilml_core.clustering import describing
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import clustering_pb2 as pb

Result = ClusterResult | Description


@dataclass(frozen=True, repr=False)
class ResultShare:
    attempt: str
    summary: bytes
    labels: Codes | None
    tag: bytes  # of the upload that the labels belong to
    receipt: Receipt | None


def fetch_result(
    servers: ServerPair,
    receipts: Receipts,
    job_id: str,
    owner: str,
    timeout: float | None,
    on_change: Callable[[Job], None],
) -> Result:
    """Each server's share is fetched as soon as that server is done."""
    abandoned = threading.Event()
    events: SimpleQueue[tuple[int, pb.Job | Future[Any]]] = SimpleQueue()

    def fetch(side: int, server: Server) -> ResultShare | None:
        for view in server.watch(job_id, abandoned):
            events.put((side, view))
            if view.state == pb.JOB_STATE_DONE:
                return _download(server, receipts, view, job_id, owner)
        return None

    for side, future in enumerate(servers.start(fetch)):
        future.add_done_callback(lambda ended, side=side: events.put((side, ended)))  # type: ignore[misc]
    deadline = None if timeout is None else time.monotonic() + timeout
    views: dict[int, pb.Job] = {}
    shares: list[ResultShare] = []
    try:
        while len(shares) < 2:
            side, event = events.get(timeout=deadline and max(0, deadline - time.monotonic()))
            if isinstance(event, Future):
                shares.append(event.result())
                continue
            views[side] = event
            if len(views) == 2:
                on_change(job := Job.from_views([views[0], views[1]]))
    except Empty:
        hint = "It goes on; ask for the result again."
        raise VeilError(Reason.TIMED_OUT, f"The job did not end within {timeout:g} s.", hint) from None
    finally:
        abandoned.set()
    return combine(job, owner, *shares)


def _download(server: Server, receipts: Receipts, view: pb.Job, job_id: str, owner: str) -> ResultShare:
    upload = next((upload for upload in view.uploads if upload.owner == owner), None)
    if upload is None:
        raise VeilError(Reason.FORBIDDEN, "Only a job's owners get its result.")
    receipt = receipts.require(job_id, owner) if upload.has_receipt else None
    rows = upload.rows if Job.from_views([view]).terms.gives_labels else 0
    seed = receipt.seeds.get(server.name, b"") if receipt else b""
    attempt, summary, labels = server.result(job_id, rows, partial(_read, seed, job_id, owner, rows))
    return ResultShare(attempt, summary, labels if rows else None, upload.tag, receipt)


def _read(
    seed: bytes, job_id: str, owner: str, rows: int, responses: Iterator[pb.GetJobResultResponse]
) -> tuple[str, bytes, Codes]:
    """The attempt, the summary and the labels. Only the labels stay in memory, at a byte a row."""
    attempt, summary, labels, filled = "", b"", np.empty(rows, np.uint8), 0
    for index, response in enumerate(responses):
        piece = response.piece
        if response.HasField("sealed_piece"):
            seal = results.ResultSeal(seed, job_id, owner, response.attempt)
            piece = seal.open(index, response.sealed_piece)
        if index == 0:
            attempt, summary = response.attempt, piece
            continue
        shares = results.read_labels(piece, filled)
        if filled + len(shares) > rows:
            raise _unfit()
        labels[filled : filled + len(shares)] = np.frombuffer(shares, np.uint8)
        filled += len(shares)
    if filled != rows or not summary:
        raise _unfit()
    return attempt, summary, labels


def combine(job: Job, owner: str, first: ResultShare, second: ResultShare) -> Result:
    if (first.attempt, first.tag) != (second.attempt, second.tag) or job.waiting_for:
        raise _unfit()
    if not job.terms.clusters_rows:
        totals = (results.read_totals(share.summary, job.terms.dimensions) for share in (first, second))
        return Description.from_totals(job, describing.RING.to_ints(describing.RING.add(*totals)))

    setting, receipt, labels = job.setting, first.receipt or second.receipt, first.labels
    joined = receipt.joins.get(first.tag) if receipt else None
    if receipt and not joined:
        message = "You joined this job again from another machine, so this receipt is out of date."
        raise VeilError(Reason.WRONG_RECEIPT, message)
    summary = results.read_summary(first.summary, setting).open(results.read_summary(second.summary, setting))
    if labels is not None and second.labels is not None:
        labels ^= second.labels
        if labels.max() >= setting.n_clusters:
            raise _unfit()
    terms = receipt.terms if receipt else job.terms
    centres = terms.grid.decode(summary.centroids)
    centres[summary.blank] = np.nan
    step_length = terms.grid.longest / terms.grid.top
    result = ClusterResult(
        cluster_centers_=centres,
        blank_=summary.blank,
        sizes_=None if summary.sizes is None else summary.sizes.astype(np.int64),
        inertia_=None if summary.inertia is None else summary.inertia * step_length * step_length,
        n_iter_=summary.iterations,
        job=job,
        owner=owner,
        terms=terms,
        label_codes=labels,
        joined=joined,
    )
    return HierarchyResult.of_leaves(result) if terms.kind == "hierarchy" else result


def _unfit() -> VeilError:
    return malformed("The two servers' shares of the result do not fit together.")
