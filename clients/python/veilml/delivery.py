"""Getting the labels of many rows through faults, such that a charged row is a delivered row.

The work on a row is free, and can be done again after any failure. Only the last step is charged, for one
small slice at a time. Repeating that step is free, and the next slice is not paid for until the caller has
taken this one. So only the caller's own crash, or a cloud that stays away, can lose labels: one slice's.
"""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TypeVar

import grpc

from veilml.connection import CALL_SECONDS
from veilml.deadline import Deadline
from veilml.routing import Router
from veilml.session import Indexes, RowStream, Unpaid
from veilml.session_pool import SessionPool
from veilml_common.transport.status import translated
from veilml_core.channel import even_spans
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.classification.strategy import Strategy
from veilml_core.classification.stream import Method
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.shape import Rows
from veilml_protos.model_store_pb2 import GetModelRequest, ModelInfo

T = TypeVar("T")
Work = Generator[Unpaid, None, None]

MOST_STREAMS = 4  # by default; more would outrun the one process that feeds them
LEAST_ROWS_FOR_A_STREAM = 4096  # of a call that is spread; fewer would not repay its set-up
PAYMENT_GRACE_SECONDS = 1.0  # a payment that has begun gets this long, even past a timeout or Ctrl-C
_MOST_REOPENINGS = 8  # in a row, without a label in between
_PASSING = (Reason.UNREACHABLE, Reason.BUSY, Reason.TIMED_OUT)


class Delivery:
    """One call's rows, which may come in several batches.

    Nothing is charged unless the budget covers all `total` rows, or the work is `resumed`. Once labels flow,
    they go on for as long as the budget lasts, even if something else has since taken part of it.
    """

    def __init__(
        self,
        pool: SessionPool,
        router: Router,
        deadline: Deadline,
        total: int,
        streams: int | None,
        resumed: bool = False,
    ) -> None:
        self._pool, self._router, self._deadline, self._streams = pool, router, deadline, streams
        self._rows_needed, self._plan = 0 if resumed else total, pool.model(deadline).plan
        self._choose_strategy = partial(
            router.strategy, self._plan, max(total, 1), pool.traffic.rows, deadline
        )

    def indexes(self, rows: Rows) -> Generator[Indexes, None, None]:
        """The rows' class indexes in order, a slice at a time."""
        done, end, reopenings = 0, len(rows), 0
        shortfall: VeilError | None = None
        while done < end:
            try:
                with closing(self._paid_slices(rows[done:end])) as slices:
                    for indexes in slices:
                        done, reopenings = done + len(indexes), 0
                        yield indexes
            except VeilError as error:
                if error.reason is Reason.SESSION_NOT_FOUND and reopenings < _MOST_REOPENINGS:
                    reopenings += 1
                    self._pool.forget_sessions()
                elif error.reason is Reason.TABLE_KEY_RETIRED and not self._router.calls_scatter:
                    self._router.calls_scatter = True
                elif error.reason is Reason.BUDGET_SPENT and not self._rows_needed and not shortfall:
                    left = self._rows_left()
                    shortfall, end = error, min(end, done + left)
                else:
                    raise
        if shortfall and done < len(rows):
            raise VeilError(Reason.BUDGET_SPENT, "Your budget of rows is spent.")

    def _paid_slices(self, rows: Rows) -> Generator[Indexes, None, None]:
        """Some of the leading rows: at least one slice, and up to the first failure after that."""
        unpaid: Unpaid | None
        unpaid, work = self._retrying(partial(self._begin, rows))
        with closing(work):
            while unpaid is not None:
                yield from self._pay(unpaid)
                try:
                    unpaid = next(work, None)
                except VeilError as error:
                    if error.reason not in _PASSING:
                        raise
                    return

    def _begin(self, rows: Rows) -> tuple[Unpaid, Work]:
        strategy = self._choose_strategy()
        work = self._by_streams(rows, strategy) if strategy.streamed else self._by_calls(rows, strategy)
        return next(work), work

    def _by_calls(self, rows: Rows, strategy: Strategy) -> Work:
        count = min(strategy.most_rows(self._plan), SLICE_ROWS)
        session = self._pool.acquire(self._deadline)
        try:
            score = session.score_sparse if strategy.method is Method.SPARSE else session.score
            unpaid = score(rows[:count], self._rows_needed, self._deadline)
        finally:
            self._pool.release(session)
        yield unpaid

    def _by_streams(self, rows: Rows, strategy: Strategy) -> Work:
        """Streams that start together go to different runners, since the channel takes them in turn."""
        count = max(1, len(rows) // LEAST_ROWS_FOR_A_STREAM)
        if count > 1:
            count = min(count, self._streams or min(self._pool.connection.runner_count, MOST_STREAMS))
        total = min(len(rows), count * strategy.most_rows(self._plan))
        spans = even_spans(total, -(-total // count))
        with ExitStack() as ending:
            sessions = [self._pool.acquire(self._deadline) for _ in spans]
            streams: list[RowStream] = []
            for session, span in zip(sessions, spans, strict=True):
                ending.callback(self._pool.release, session)
                # Only the first asks about the budget, which may have shrunk when the others arrive.
                rows_ahead = 0 if streams else self._rows_needed
                schedule = self._router.schedule(self._plan, strategy, span.stop - span.start)
                streams.append(session.stream(schedule, rows[span], rows_ahead, self._deadline))
                ending.callback(streams[-1].cancel)
            for stream in streams:
                yield from stream

    def _pay(self, unpaid: Unpaid) -> Generator[Indexes, None, None]:
        """Yields the slice's indexes once, also if Ctrl-C comes when the runner may have charged for them."""

        def attempt() -> Indexes:
            return unpaid(max(self._deadline.limit(CALL_SECONDS), PAYMENT_GRACE_SECONDS))

        try:
            indexes = self._retrying(attempt)
        except KeyboardInterrupt:
            with suppress(grpc.RpcError, VeilError):
                yield self._delivered(unpaid(PAYMENT_GRACE_SECONDS))
            raise
        yield self._delivered(indexes)

    def _delivered(self, indexes: Indexes) -> Indexes:
        if indexes.max() >= self._plan.shape.classes:
            raise malformed("The runner's answer is no class of the model.")
        self._pool.traffic.rows += len(indexes)
        self._rows_needed = 0
        return indexes

    def _retrying(self, action: Callable[[], T]) -> T:
        """Every step is safe to repeat, so one that stalls is retried like one that cannot be reached."""
        connection = self._pool.connection

        def attempt() -> T:
            try:
                with translated(connection.runner_name):
                    return action()
            except VeilError as error:
                if error.reason is Reason.TIMED_OUT:
                    self._deadline.check()
                    raise VeilError(Reason.UNREACHABLE, error.message) from None
                raise

        return connection.retrying(attempt, None, self._deadline)

    def _rows_left(self) -> int:
        return newest_version(self._pool, self._deadline).grant.remaining_rows


def newest_version(pool: SessionPool, deadline: Deadline) -> ModelInfo:
    """The catalogue's entry for the newest version that the pool's token opens."""
    token, connection = pool.token, pool.connection
    request = GetModelRequest(owner=token.owner, name=token.name, owner_key_id=token.key.public.key_id)
    return connection.call(connection.store.GetModel, request, deadline).model
