"""A job as its two servers together report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from veilml.records import enum_word
from veilml_common.jobs import Terms, error_of, terms_differ
from veilml_core.clustering.setting import Setting
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as pb

STOPPED = {
    pb.JOB_STATE_FAILED: "failed",
    pb.JOB_STATE_CANCELLED: "cancelled",
    pb.JOB_STATE_EXPIRED: "expired",
}
_USUAL_ITERATIONS = 15  # of a run that ends by settling


@dataclass(frozen=True)
class Job:
    """`state` is open, queued, running, waiting_for_peer, done, failed, cancelled or expired.

    `rows` has the row counts of the owners who have joined. `phase` is seeding, iterating, labelling or
    empty. `bytes`, `frames` and `round_trips` count the traffic between the servers. `seconds_left` is a
    rough estimate for a running job, once it has taken a step.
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
    seconds_left: float | None = None

    def __str__(self) -> str:
        return self.id

    @property
    def ended(self) -> bool:
        return self.state in ("done", *STOPPED.values())

    @property
    def setting(self) -> Setting:
        """Once all have joined: the clustering's parameters, with those that follow from its size."""
        return self.terms.setting(self.terms.pooled_rows(self.rows))

    @classmethod
    def from_views(cls, views: Sequence[pb.Job], silence: VeilError | None = None) -> Self:
        """From both servers' views; or from one, and why the other is missing."""
        first = views[0]
        if any(view.terms != first.terms for view in views):
            raise terms_differ()
        terms, progress = Terms.from_bytes(first.terms), first.progress
        at_last = {upload.owner: (upload.rows, upload.tag) for upload in views[-1].uploads}
        rows = {own.owner: own.rows for own in first.uploads if at_last.get(own.owner) == (own.rows, own.tag)}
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
            seconds_left=_seconds_left(terms, rows, progress) if state == "running" else None,
        )

    def describe(self) -> str:
        """Where it stands, in a few words."""
        if self.state == "open":
            return f"waiting for {', '.join(self.waiting_for)} to join"
        if self.state != "running":
            return self.state.replace("_for_peer", " for the other server")
        if not self.phase:
            return "starting"
        setting = self.setting
        run = f"run {self.run} of {setting.n_init}, " if setting.n_init > 1 else ""
        doing = {
            "seeding": f"{run}seeding",
            "iterating": f"{run}iteration {self.iteration + 1} of at most {setting.max_iter}",
        }.get(self.phase, "labelling the rows")
        return doing if self.seconds_left is None else f"{doing}, {_roughly(self.seconds_left)} left"


def _seconds_left(terms: Terms, counts: dict[str, int], progress: pb.JobProgress) -> float | None:
    """The time of a step so far, times the steps to come. A run takes one to seed and one to end.

    Nobody can tell when a run will settle, so it is taken to last as long as the finished ones did.
    """
    if not (terms.clusters_rows and progress.steps):
        return None
    setting, finished_runs = terms.setting(terms.pooled_rows(counts)), progress.run - 1
    steps_left = 1.0  # labelling
    if progress.phase != pb.JOB_PHASE_LABELLING:
        steps_in_this_run = progress.iteration + 1 if progress.phase == pb.JOB_PHASE_ITERATING else 0
        if setting.privacy:
            steps_of_a_run = setting.max_iter + 1.0
        elif finished_runs:
            steps_of_a_run = (progress.steps - steps_in_this_run) / finished_runs
        else:
            steps_of_a_run = min(setting.max_iter, max(_USUAL_ITERATIONS, 1.5 * progress.iteration)) + 2
        later_runs = setting.n_init - progress.run
        steps_left += max(1, steps_of_a_run - steps_in_this_run) + later_runs * steps_of_a_run
    return steps_left * progress.step_seconds


def _roughly(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "a moment"


def raise_if_stopped(view: pb.Job) -> None:
    if view.state in STOPPED:
        raise (
            error_of(view.problem)
            if view.HasField("problem")
            else VeilError(Reason.JOB_STATE, "It has ended.")
        )
