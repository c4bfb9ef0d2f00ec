"""A job as its two servers together report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from veilml.records import enum_word
from veilml_common.jobs import Terms, error_of, terms_differ
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as pb

STOPPED = {
    pb.JOB_STATE_FAILED: "failed",
    pb.JOB_STATE_CANCELLED: "cancelled",
    pb.JOB_STATE_EXPIRED: "expired",
}


@dataclass(frozen=True)
class Job:
    """`state` is open, queued, running, waiting_for_peer, done, failed, cancelled or expired.

    `rows` has the row counts of the owners who have joined. `phase` is seeding, iterating, labelling or
    empty. `bytes`, `frames` and `round_trips` count the traffic between the servers.
    """

    id: str
    state: str
    terms: Terms
    created: datetime
    rows: dict[str, int]
    waiting_for: list[str]
    problem: str
    phase: str
    run: int
    iteration: int
    bytes: int
    frames: int
    round_trips: int
    attempts: int

    def __str__(self) -> str:
        return self.id

    @property
    def ended(self) -> bool:
        return self.state in ("done", *STOPPED.values())

    @classmethod
    def from_views(cls, views: Sequence[pb.Job], silence: VeilError | None = None) -> Self:
        """From both servers' views; or from one, and why the other is missing."""
        first = views[0]
        if any(view.terms != first.terms for view in views):
            raise terms_differ()
        terms, progress = Terms.from_bytes(first.terms), first.progress
        at_last = {upload.owner: upload for upload in views[-1].uploads}
        rows = {upload.owner: upload.rows for upload in first.uploads if at_last.get(upload.owner) == upload}
        waiting_for = [owner for owner in terms.owners if owner not in rows]
        states = {view.state for view in views}
        stopped = [view for view in views if view.state in STOPPED]
        problems = [error_of(view.problem) for view in stopped or views if view.HasField("problem")]
        if stopped:
            state = STOPPED[stopped[0].state]
        elif states == {pb.JOB_STATE_DONE}:
            state = "done"
        elif waiting_for:
            state = "open"
        elif silence or pb.JOB_STATE_WAITING_FOR_PEER in states:
            state = "waiting_for_peer"
        else:
            state = "queued" if states == {pb.JOB_STATE_QUEUED} else "running"
        return cls(
            id=terms.id,
            state=state,
            terms=terms,
            created=first.create_time.ToDatetime(UTC),
            rows=rows,
            waiting_for=waiting_for,
            problem=str(problems[0] if problems else silence or ""),
            phase=enum_word(pb.JobPhase, progress.phase) if progress.phase and state == "running" else "",
            run=progress.run,
            iteration=progress.iteration,
            bytes=progress.bytes,
            frames=progress.frames,
            round_trips=progress.round_trips,
            attempts=progress.attempts,
        )

    def describe(self) -> str:
        """Where it stands, in a few words."""
        if self.state == "open":
            return f"waiting for {', '.join(self.waiting_for)} to join"
        if self.state != "running":
            return self.state.replace("_for_peer", " for the other server")
        run = f"run {self.run} of {self.terms.n_init}, " if self.terms.n_init > 1 else ""
        if self.phase == "iterating":
            return f"{run}iteration {self.iteration + 1} of at most {self.terms.max_iter}"
        return {"seeding": f"{run}seeding", "labelling": "labelling the rows"}.get(self.phase, "starting")


def raise_if_stopped(view: pb.Job) -> None:
    if view.state in STOPPED:
        raise (
            error_of(view.problem)
            if view.HasField("problem")
            else VeilError(Reason.JOB_STATE, "It has ended.")
        )


def describe_terms(terms: Terms) -> list[tuple[str, str]]:
    """Each term in words, for an owner to approve. They hold the proposer's text."""
    start = f"given by {terms.proposer}, in secret" if terms.given_start else "k-means++"
    moves = f"no centroid moves by over {terms.tol:g} of the widest range" if terms.tol else "nothing moves"
    scale = "each column's range counts as 1" if terms.standardize else "the columns' own units"
    columns = [
        f"{column.name} from {column.low:.15g} to {column.high:.15g}"
        + (f", held by {column.owner}" if column.owner else "")
        for column in terms.columns
    ]
    return [
        ("Proposed by", terms.proposer),
        ("Servers", " and ".join(terms.servers)),
        ("Owners", f"{', '.join(terms.owners)}, with different {'columns' if terms.by_columns else 'rows'}"),
        *(("" if place else "Columns", text) for place, text in enumerate(columns)),
        ("Scale", f"{scale}, on a grid of {terms.bits} bits"),
        ("Clusters", f"{terms.n_clusters}; one of under {terms.min_cluster_size} rows is left blank"),
        ("Start", start + (f", the best of {terms.n_init} runs" if terms.n_init > 1 else "")),
        ("Stop", f"when {moves}, or after {terms.max_iter} iterations"),
        ("Method", f"base {terms.base}, route {terms.route or 'chosen from the sizes'}"),
        ("Expires", f"{terms.expires:%Y-%m-%d %H:%M} UTC"),
    ]
