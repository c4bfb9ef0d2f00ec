"""One owner's view of two peered deployments."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from veilml.client import Client, Progress
from veilml.clustering.kmeans import Bounds, KMeans, Owners
from veilml.clustering.result import ClusterResult
from veilml.clustering.rows import coarse_columns, ids_digest, opened, read_rows
from veilml.clustering.server import Server
from veilml.clustering.status import Job, raise_if_stopped
from veilml_common.jobs import JOB_ID, ROW_IDS_BYTES, TAG_BYTES, Terms, terms_differ, terms_digest
from veilml_core.clustering.grid import split, with_norms
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import clustering_pb2 as pb

T = TypeVar("T")

DEFAULT_DAYS = 7
_NO_ANSWER = (Reason.UNREACHABLE, Reason.TIMED_OUT)


class ClusterClient:
    """Takes a logged-in client of each server. A `job` is a Job or its id. Threads may share it.

    The account has one name at both servers. Its passwords must differ, or either could log in at the other.
    """

    def __init__(self, first: Client, second: Client) -> None:
        self.clients = first, second

    def __repr__(self) -> str:
        return f"ClusterClient{self.clients!r}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for client in self.clients:
            client.close()

    @property
    def account(self) -> str:
        first, second = (client.account for client in self.clients)
        if first != second:
            hint = "Register the same name at both, with different passwords."
            raise InputError(f"You are {first} at one server and {second} at the other.", hint)
        return first

    def propose(self, model: KMeans, bounds: Bounds, owners: Owners, *, days: float = DEFAULT_DAYS) -> Job:
        """Fix a job's terms at both servers. `bounds` has each column's public (low, high).

        `owners` is a list of accounts that hold different rows, or a mapping from each to the columns that
        it holds of the same rows. After `days`, the job and its result are deleted.
        """
        names = sorted(self._peered_names())
        terms = model.terms(bounds, owners, servers=names, proposer=self.account, days=days)
        starts = [b"", b""]
        if terms.given_start:
            starts = [share.astype("<u8").tobytes() for share in split(model.start(terms))]
        proposed = pb.Job(terms=terms.to_bytes(), state=pb.JOB_STATE_OPEN)
        outcomes = self._at_both(lambda side, server: server.propose(proposed.terms, starts[side]))
        if failures := [error for outcome in outcomes if (error := outcome.exception())]:
            for server, outcome in zip(self._servers, outcomes, strict=True):
                if not outcome.exception():
                    with suppress(VeilError):
                        server.cancel(terms.id)
            raise failures[0]
        proposed.create_time.GetCurrentTime()
        return Job.from_views([proposed])

    def join(
        self,
        job: Job | str,
        rows: Any,
        *,
        ids: Any = None,
        approve: Callable[[Job, list[str]], None] | None = None,
        progress: Progress | None = None,
        **table_options: Any,
    ) -> Job:
        """Approve the terms, and send each server one share of the rows. The last owner starts the job.

        Where owners hold different columns, `ids` names the column of row ids, or lists them. `approve` is
        given the job and any warnings once all is checked, and raises to send nothing. `progress` counts
        bytes. Until the job starts, joining again replaces the rows.
        """
        views = self._both(lambda _, server: server.get(_id_of(job)))
        status, owner = self._joinable(job, views), self.account
        terms, positions = status.terms, status.terms.positions(owner)
        if terms.by_columns and ids is None:
            hint = "Name the column of row ids, with ids= or --id."
            raise InputError("The owners of this job hold different columns, so their rows must match.", hint)
        columns, id_shares = [terms.columns[place] for place in positions], [b"", b""]
        with opened(rows, columns, **table_options) as table:
            values = read_rows(table, columns)
            if terms.by_columns:
                mask, digest = os.urandom(ROW_IDS_BYTES), ids_digest(table, ids, len(values))
                id_shares = [mask, bytes(a ^ b for a, b in zip(mask, digest, strict=True))]
        terms.pooled_rows(status.rows | {owner: len(values)})
        cautions = coarse_columns(terms, positions, values)
        if approve:
            approve(status, cautions)
        else:
            for caution in cautions:
                warnings.warn(caution, stacklevel=2)
        shares, sent = split(with_norms(terms.grid.encode(values, positions))), [0, 0]
        tag, agreed = os.urandom(TAG_BYTES), terms_digest(views[0].terms)

        def upload(side: int, server: Server) -> pb.Job:
            def count(done: int) -> None:
                sent[side] = done
                if progress and side == 0:
                    progress(sum(sent), 2 * shares[0].nbytes)

            header = pb.JoinJobHeader(
                id=terms.id, terms_digest=agreed, rows=len(values), tag=tag, row_ids=id_shares[side]
            )
            return server.upload(header, shares[side], count)

        try:
            return Job.from_views(self._both(upload))
        except VeilError as error:
            if error.reason in _NO_ANSWER:
                error.hint = "Join again when it is back; the job waits for you."
            raise

    def status(self, job: Job | str) -> Job:
        """The terms and the state. If only one server answers, its view, with the reason in `problem`."""
        return self._from_either(lambda _, server: server.get(_id_of(job)))

    def cancel(self, job: Job | str) -> Job:
        """Stop the job and have its shares deleted. It is enough that one server answers."""
        status = self._from_either(lambda _, server: server.cancel(_id_of(job)))
        if status.state == "done":
            raise VeilError(
                Reason.JOB_STATE, "The job is already done, and its rows' shares are deleted.", ""
            )
        return status

    def jobs(self) -> list[Job]:
        """The jobs that one proposed or is an owner of, and on which both servers agree. Newest first."""
        firsts, seconds = self._both(lambda _, server: server.jobs())
        by_terms = {view.terms: view for view in seconds}
        return [Job.from_views([view, by_terms[view.terms]]) for view in firsts if view.terms in by_terms]

    def result(
        self, job: Job | str, *, timeout: float | None = None, progress: Callable[[Job], None] | None = None
    ) -> ClusterResult:
        """Wait for the other owners and the servers. `progress` is given the status at each change."""
        job_id, owner, abandoned = _id_of(job), self.account, threading.Event()
        news: SimpleQueue[tuple[int, pb.Job | Future[Any]]] = SimpleQueue()

        def fetch(side: int, server: Server) -> list[pb.GetJobResultResponse]:
            for view in server.watch(job_id, abandoned):
                news.put((side, view))
                if view.state == pb.JOB_STATE_DONE:
                    return server.result(job_id, sum(upload.rows for upload in view.uploads))
            return []

        fetches = self._at_both(fetch)
        for side, future in enumerate(fetches):
            future.add_done_callback(lambda ended, side=side: news.put((side, ended)))  # type: ignore[misc]
        deadline = None if timeout is None else time.monotonic() + timeout
        views: dict[int, pb.Job] = {}
        shares: list[list[pb.GetJobResultResponse]] = []
        try:
            while len(shares) < 2:
                side, item = news.get(timeout=deadline and max(0, deadline - time.monotonic()))
                if isinstance(item, Future):
                    shares.append(item.result())
                    continue
                views[side] = item
                if len(views) == 2:
                    status = Job.from_views([views[0], views[1]])
                    self._check_joined(status)
                    if progress:
                        progress(status)
        except Empty:
            hint = "It goes on; ask for the result again."
            raise VeilError(Reason.TIMED_OUT, f"The job did not end within {timeout:g} s.", hint) from None
        finally:
            abandoned.set()
        return ClusterResult.from_shares(status, owner, shares)

    @cached_property
    def _servers(self) -> list[Server]:
        return [Server(client) for client in self.clients]

    def _peered_names(self) -> list[str]:
        first, second = self._servers
        if first.name == second.name:
            hint = "Use two deployments, each with its own VEILML_DEPLOYMENT_NAME."
            raise VeilError(Reason.UNKNOWN_PEER, f"Both servers are called {first.name}.", hint)
        for one, other in ((first, second), (second, first)):
            if other.name not in one.peers:
                raise VeilError(Reason.UNKNOWN_PEER, f"The server {one.name} has no peer {other.name}.")
        return [first.name, second.name]

    def _joinable(self, job: Job | str, views: list[pb.Job]) -> Job:
        status = Job.from_views(views)
        seen: Terms = job.terms if isinstance(job, Job) else status.terms
        if status.terms != seen or status.id != _id_of(job) or set(seen.servers) != set(self._peered_names()):
            raise terms_differ()
        for view in views:
            raise_if_stopped(view)
        self._check_owner(status)
        if status.state != "open":
            hint = "`veilml cluster result` waits for it."
            raise VeilError(Reason.JOB_STATE, "You have already joined, and the job has started.", hint)
        return status

    def _check_owner(self, status: Job) -> None:
        if self.account not in status.terms.owners:
            raise VeilError(Reason.FORBIDDEN, "You proposed this job, but are not one of its owners.")

    def _check_joined(self, status: Job) -> None:
        self._check_owner(status)
        if self.account in status.waiting_for:
            hint = "Join it first; if a join was cut off, repeat it."
            raise VeilError(Reason.JOB_STATE, "The job lacks your rows at one server or both.", hint)

    def _at_both(self, action: Callable[[int, Server], T]) -> list[Future[T]]:
        pool = ThreadPoolExecutor(2, "server")
        try:
            return [pool.submit(action, side, server) for side, server in enumerate(self._servers)]
        finally:
            pool.shutdown(wait=False)

    def _both(self, action: Callable[[int, Server], T]) -> list[T]:
        futures = self._at_both(action)
        for future in futures:
            future.exception()  # neither call is left running when the other's error is raised
        return [future.result() for future in futures]

    def _from_either(self, action: Callable[[int, Server], pb.Job]) -> Job:
        views, silence = [], None
        for future in self._at_both(action):
            try:
                views.append(future.result())
            except VeilError as error:
                if silence or error.reason not in _NO_ANSWER:
                    raise
                silence = error
        return Job.from_views(views, silence)


def _id_of(job: Job | str) -> str:
    if not JOB_ID.fullmatch(job_id := str(job).strip().lower()):
        raise VeilError(Reason.JOB_NOT_FOUND, f"{job_id[:40]!r} is not a job's id, which has 16 characters.")
    return job_id
