"""One owner's view of two peered deployments."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any, Self

from veilml.client import Client, Progress
from veilml.clustering.description import Description
from veilml.clustering.digests import JoinedRows
from veilml.clustering.fetching import fetch_result
from veilml.clustering.methods import KMeans, Method, method_like
from veilml.clustering.proposal import Bounds, Categories, Owners, make_terms, table_arguments
from veilml.clustering.receipts import FilePath, Receipt, Receipts
from veilml.clustering.rows import opened, read_rows
from veilml.clustering.server import NO_ANSWER, Server, ServerPair
from veilml.clustering.spending import privacy_statement
from veilml.clustering.splitting import Shares, split_table
from veilml.clustering.status import Job, raise_if_stopped
from veilml.clustering.wording import risk_of_sizes, unlike_ranges
from veilml_common.jobs import JOB_ID, ROW_IDS_BYTES, TAG_BYTES, Terms, terms_differ, terms_digest
from veilml_core.clustering.grid import split
from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import clustering_pb2 as pb

DEFAULT_DAYS = 7


class ClusterClient:
    """Takes a logged-in client of each server. A `job` is a Job or its id. Threads may share it.

    The account has one name at both servers. Joining a job leaves a receipt in the folder `receipts`, by
    default in VEILML_HOME, and only that receipt opens the result.
    """

    def __init__(self, first: Client, second: Client, *, receipts: FilePath | None = None) -> None:
        self.clients = first, second
        self.receipts = Receipts(receipts)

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

    def propose(
        self,
        model: Method,
        bounds: Bounds | None = None,
        owners: Owners = (),
        *,
        categories: Categories | None = None,
        fill: Mapping[str, Any] | None = None,
        weights: Mapping[str, float] | None = None,
        z_scores: Description | Job | str | None = None,
        days: float = DEFAULT_DAYS,
    ) -> Job:
        """Fix a job's terms at both servers. `model` is a KMeans, a Hierarchy or a Describe.

        `bounds` has each number's public (low, high), and `categories` each other column's values. `owners`
        is a list of accounts that hold different rows, or a mapping from each to the columns that it holds of
        the same rows. `z_scores` is a finished describe job, whose deviations scale the numbers and whose
        means fill the gaps. After `days`, the job and its result are deleted.
        """
        described = z_scores.job if isinstance(z_scores, Description) else z_scores
        terms = make_terms(
            model,
            bounds,
            owners,
            servers=sorted(self._servers.peered_names()),
            proposer=self.account,
            days=days,
            categories=categories,
            fill=fill,
            weights=weights,
            z_scores=job_id_of(described) if described else "",
        )
        scaled = self._scaled(terms)
        starts = (
            _split_start(model.init, scaled) if isinstance(model, KMeans) and terms.start_size else [b"", b""]
        )
        proposed = pb.Job(terms=terms.to_bytes(), state=pb.JOB_STATE_OPEN)
        outcomes = self._servers.start(lambda side, server: server.propose(proposed.terms, starts[side]))
        if failures := [error for outcome in outcomes if (error := outcome.exception())]:
            for server, outcome in zip(self._servers.servers, outcomes, strict=True):
                if not outcome.exception():
                    with suppress(VeilError):
                        server.cancel(terms.id)
            raise failures[0]
        proposed.create_time.GetCurrentTime()
        return Job.from_views([proposed])

    def propose_like(self, job: Job | str, model: Method | None = None, **changes: Any) -> Job:
        """Propose an old job's terms again, with another method or other arguments of `propose` if given."""
        terms = self.status(job).terms
        model = model or method_like(terms, terms.kind, {}, described=bool(changes.get("z_scores")))
        return self.propose(model, **table_arguments(terms) | changes)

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
        views = self._servers.both(lambda _, server: server.get(job_id_of(job)))
        status, owner = self._joinable(job, views), self.account
        if status.terms.by_columns and ids is None:
            hint = "Name the column of row ids, with ids= or --id."
            raise InputError("The owners of this job hold different columns, so their rows must match.", hint)
        terms = self._scaled(status.terms)
        with closing(Shares()) as shares:
            with opened(rows, terms.columns_of(owner), **table_options) as table:
                joined, cautions = split_table(table, terms, owner, ids if terms.by_columns else None, shares)
            terms.pooled_rows(status.rows | {owner: joined.rows})
            cautions += [*unlike_ranges(terms), *risk_of_sizes(terms), *self._spending(terms, joined)]
            if approve:
                approve(status, cautions)
            else:
                for caution in cautions:
                    warnings.warn(caution, stacklevel=2)
            tag = os.urandom(TAG_BYTES)
            receipt = self.receipts.record_join(owner, terms, terms_digest(views[0].terms), tag, joined)
            return self._upload(receipt, tag, shares, progress)

    def status(self, job: Job | str) -> Job:
        """The terms and the state. If only one server answers, its view, with the reason in `problem`."""
        return self._servers.either(lambda _, server: server.get(job_id_of(job)))

    def cancel(self, job: Job | str) -> Job:
        """Stop the job and have its shares deleted. It is enough that one server answers."""
        status = self._servers.either(lambda _, server: server.cancel(job_id_of(job)))
        if status.state == "done":
            message = "The job is already done, and its rows' shares are deleted."
            raise VeilError(Reason.JOB_STATE, message, "`veilml cluster delete` deletes your result.")
        return status

    def jobs(self) -> list[Job]:
        """The jobs that one proposed or is an owner of, and on which both servers agree. Newest first."""
        firsts, seconds = self._servers.both(lambda _, server: server.jobs())
        by_terms = {view.terms: view for view in seconds}
        return [Job.from_views([view, by_terms[view.terms]]) for view in firsts if view.terms in by_terms]

    def result(
        self, job: Job | str, *, timeout: float | None = None, progress: Callable[[Job], None] | None = None
    ) -> Any:
        """A ClusterResult, a HierarchyResult or a Description, by the kind of job.

        It waits for the other owners and the servers. `progress` is given the status at each change.
        """

        def on_change(status: Job) -> None:
            self._check_owner(status)
            if self.account in status.waiting_for:
                hint = "Join it first; if a join was cut off, repeat it."
                raise VeilError(Reason.JOB_STATE, "The job lacks your rows at one server or both.", hint)
            if progress:
                progress(status)

        return fetch_result(self._servers, self.receipts, job_id_of(job), self.account, timeout, on_change)

    def delete_result(self, job: Job | str) -> None:
        """Have both servers delete their shares of one's own result. Other owners keep theirs."""
        self._servers.both(lambda _, server: server.delete_result(job_id_of(job)))

    def export_receipt(self, job: Job | str, path: FilePath) -> None:
        """Write a job's receipt to a new file, for `import_receipt` on another machine. It is a secret."""
        self.receipts.export(job_id_of(job), self.account, path)

    def import_receipt(self, path: FilePath) -> str:
        """Returns the id of the receipt's job."""
        return self.receipts.add(path).terms.id

    @cached_property
    def _servers(self) -> ServerPair:
        return ServerPair(*self.clients)

    def _joinable(self, job: Job | str, views: list[pb.Job]) -> Job:
        status = Job.from_views(views)
        seen = job.terms if isinstance(job, Job) else status.terms
        names = set(self._servers.peered_names())
        if status.terms != seen or status.id != job_id_of(job) or set(seen.servers) != names:
            raise terms_differ()
        for view in views:
            raise_if_stopped(view)
        self._check_owner(status)
        if status.state not in ("open", "queued") or status.attempts:
            hint = "`veilml cluster result` waits for it."
            raise VeilError(Reason.JOB_STATE, "You have already joined, and the job has started.", hint)
        if any(own.has_receipt for view in views for own in view.uploads if own.owner == self.account):
            self.receipts.require(status.id, self.account)
        return status

    def _check_owner(self, status: Job) -> None:
        if self.account not in status.terms.owners:
            raise VeilError(Reason.FORBIDDEN, "You proposed this job, but are not one of its owners.")

    def _scaled(self, terms: Terms) -> Terms:
        """The terms with the scales and fills of their describe job, which no server may learn."""
        if not terms.z_scores:
            return terms
        described = self.status(terms.z_scores)
        if described.terms.clusters_rows or described.state != "done":
            raise InputError(
                f"The z-scores need a describe job that is done, and job {described.id} is none."
            )
        if strangers := {terms.proposer, *terms.owners} - set(described.terms.owners):
            raise InputError(f"{min(strangers)} is no owner of job {described.id}, so lacks its z-scores.")
        description: Description = self.result(described)
        return description.scale(terms)

    def _spending(self, terms: Terms, joined: JoinedRows) -> list[str]:
        if terms.epsilon is None:
            return []
        # One server's word is not enough: it may help the other owners, and keep its share of a result.
        void = set.intersection(*self._servers.both(lambda _, server: _without_result(server.jobs())))
        return [privacy_statement(terms, joined, self.receipts.of_owner(self.account), void)]

    def _upload(self, receipt: Receipt, tag: bytes, shares: Shares, progress: Progress | None) -> Job:
        joined, sent, id_shares = receipt.joins[tag], [0, 0], [b"", b""]
        if joined.ids_digest:
            mask = os.urandom(ROW_IDS_BYTES)
            id_shares = [
                mask,
                bytes(a ^ b for a, b in zip(mask, bytes.fromhex(joined.ids_digest), strict=True)),
            ]

        def counted_chunks(side: int) -> Iterator[bytes]:
            sent[side] = 0
            for chunk in shares.chunks(side):
                yield chunk
                sent[side] += len(chunk)
                if progress and side == 0:
                    progress(sum(sent), 2 * shares.size)

        def upload(side: int, server: Server) -> pb.Job:
            header = pb.JoinJobHeader(
                id=receipt.terms.id,
                terms_digest=receipt.terms_digest,
                rows=joined.rows,
                tag=tag,
                row_ids=id_shares[side],
                seed=receipt.seeds[server.name],
            )
            return server.upload(header, partial(counted_chunks, side), shares.size)

        try:
            return Job.from_views(self._servers.both(upload))
        except VeilError as error:
            if error.reason in NO_ANSWER:
                error.hint = "Join again when it is back; the job waits for you."
            raise


def job_id_of(job: Job | str) -> str:
    if not JOB_ID.fullmatch(job_id := str(job).strip().lower()):
        raise VeilError(Reason.JOB_NOT_FOUND, f"{job_id[:40]!r} is not a job's id, which has 16 characters.")
    return job_id


def _without_result(views: list[pb.Job]) -> set[str]:
    stopped = (pb.JOB_STATE_CANCELLED, pb.JOB_STATE_FAILED)
    return {Terms.from_bytes(view.terms).id for view in views if view.state in stopped}


def _split_start(start: Any, terms: Terms) -> list[bytes]:
    """Two shares of the given centroids on the grid, [cluster, coordinate]."""
    centroids, wanted = read_rows(start, terms.columns), terms.start_size // terms.dimensions
    if len(centroids) != wanted:
        raise InputError(f"The start has {len(centroids)} centroids, for {wanted} clusters.")
    return [share.astype("<u8").tobytes() for share in split(terms.grid.encode(centroids).T)]
