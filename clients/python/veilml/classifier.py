"""A user's handle on a published model: rows in, labels out."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.connection import Connection
from veilml.schema.schema import Schema, check_unknown
from veilml.session import Session, Traffic
from veilml.token import Token
from veilml_common.transport.links import round_trip_seconds
from veilml_core.best_of_k import Network, Route, choose_route
from veilml_core.classification import sizes
from veilml_core.errors import InputError, Reason, VeilError, malformed
from veilml_core.shape import Rows

Progress = Callable[[int, int], None]

_KEPT_BATCHES = 3  # a table this small is read once; a larger one is checked, then read again
_REOPENINGS = 8


class Classifier:
    """It keeps to the model version that it first meets. Threads may share it; each gets a session."""

    def __init__(self, connection: Connection, token: Token, route: str | None = None) -> None:
        if route not in (None, *Route):
            raise InputError(f'route must be "garbled" or "lookups", not {route!r}.')
        self.token, self.traffic = token, Traffic()
        self._connection, self._route = connection, route and Route(route)
        self._idle: deque[Session] = deque()
        # Not cached_property: before Python 3.12 all instances would share its lock, and wait for each other.
        self._opening = threading.Lock()
        self._first: Session | None = None
        self._schema: Schema | None = None
        self._network: Network | None = None

    def __repr__(self) -> str:
        return f"Classifier({self.token.owner}/{self.token.name})"

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @property
    def _first_session(self) -> Session:
        with self._opening:
            if self._first is None:
                opened = partial(Session, self._connection, self.token, 0, self.traffic)
                self._first = self._connection.retrying(opened)
                self._idle.append(self._first)
            return self._first

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            schema = Schema.from_json(self._first_session.schema_json)
            if schema.shape != self._first_session.plan.shape:
                raise malformed("The model's schema and its shape disagree.")
            self._schema = schema
        return self._schema

    @property
    def version(self) -> int:
        return self._first_session.version

    def predict(
        self, rows: Any, *, unknown: str = "error", progress: Progress | None = None, **table_options: Any
    ) -> NDArray[Any]:
        """The label of each row of a path, a DataFrame or an array."""
        check_unknown(unknown)
        if not (table_options or progress) and (plain := self.schema.encode_plain(rows)) is not None:
            return self.schema.labels[self._indexes(plain, len(plain))]
        with tables.open_table(rows, columns=self.schema.columns, **table_options) as table:
            parts = [labels for _, labels in self.predict_batches(table, unknown=unknown, progress=progress)]
        return np.concatenate([self.schema.labels[:0], *parts])

    def predict_batches(
        self, table: "tables.Table", *, unknown: str = "error", progress: Progress | None = None
    ) -> Iterator[tuple["tables.Batch", NDArray[Any]]]:
        """Each batch with its labels. Nothing is charged unless all rows are good and within the budget."""
        total, encoded = _checked(table, self.schema, unknown)
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, total)

        advance(0)
        for batch, rows in encoded:  # all but the last are full, so their sizes say nothing of the rows
            yield batch, self.schema.labels[self._indexes(rows, total - done, advance)]

    def _indexes(
        self, rows: Rows, rows_ahead: int, advance: Callable[[int], None] | None = None
    ) -> NDArray[np.intp]:
        """Class indexes. After a failure it goes on from the first row that has no answer."""
        plan, route = self._first_session.plan, self._route_for(len(rows))
        step = sizes.unary_rows(plan) if route is Route.GARBLED else sizes.stream_rows(plan)
        indexes, done, reopenings = np.empty(len(rows), np.intp), 0, 0

        def next_part() -> None:
            nonlocal done
            if done == len(rows):  # the failure came after the last answer
                return
            session, part, ahead = self._take_session(), rows[done : done + step], rows_ahead - done
            try:
                for chunk in (
                    [session.by_calls(part, ahead)]
                    if route is Route.GARBLED
                    else session.by_stream(part, ahead)
                ):
                    indexes[done : done + len(chunk)] = chunk
                    done += len(chunk)
                    if advance:
                        advance(len(chunk))
            finally:
                self._idle.append(session)  # if it has ended, the runner will say so

        while done < len(rows):
            try:
                self._connection.retrying(next_part)
            except VeilError as error:
                reopenings += 1
                if error.reason is not Reason.SESSION_NOT_FOUND or reopenings > _REOPENINGS:
                    raise
                self._idle.clear()  # whatever ended one has likely ended all
        if indexes.max(initial=0) >= plan.shape.classes:
            raise malformed("The runner's answer is no class of the model.")
        self.traffic.rows += len(rows)
        return indexes

    def _take_session(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self._connection, self.token, self.version, self.traffic)

    def _route_for(self, rows: int) -> Route:
        plan = self._first_session.plan
        if not sizes.unary_rows(plan):
            return Route.LOOKUPS
        if self._route:
            return self._route
        choose = partial(
            choose_route, plan.shape.classes, plan.shape.width, rows, earlier_ots=plan.ots_per_row
        )
        # Distance only ever favours the garbled route, so a few rows need no measurement.
        if rows == 1 or choose(Network()) is Route.GARBLED:
            return Route.GARBLED
        if self._network is None:
            measure = partial(round_trip_seconds, self._connection.runner_channel)
            self._network = Network(self._connection.retrying(measure))
        return choose(self._network)


Encoded = tuple["tables.Batch", Rows]


def _checked(table: "tables.Table", schema: Schema, unknown: str) -> tuple[int, Iterable[Encoded]]:
    """Read a table to its end, so that a bad row raises now. Gives its length, and its batches again."""

    def read() -> Iterator[Encoded]:
        return ((batch, schema.encode(batch, unknown=unknown)) for batch in table.batches(schema.batch_rows))

    total, kept, most = 0, [], _KEPT_BATCHES * schema.batch_rows
    for batch, rows in read():
        total += len(rows)
        kept.append((batch, rows))
        if total > most:
            kept.clear()
    return total, kept if total <= most else read()
