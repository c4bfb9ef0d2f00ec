"""A user's handle on a published model: rows in, labels out."""

import os
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.connection import Connection, ConnectionSettings
from veilml.deadline import NEVER, Deadline
from veilml.delivery import Delivery, newest_version
from veilml.paths import message_or_path
from veilml.routing import Router
from veilml.schema.schema import Schema, check_unknown
from veilml.session import Traffic
from veilml.session_pool import SessionPool
from veilml.token import Token
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.shape import Rows

Progress = Callable[[int, int], None]
Labels = NDArray[Any]

MOST_STREAMS = 8  # a runner allows an account 16 calls at once
MAX_VERSION = 2**31 - 1
_KEPT_BATCHES = 3  # a table this small is read once; a larger one is checked, then read again


class Classifier:
    """It keeps to one version of the model: the one named, or else the newest that it first meets.

    Threads, forked children and worker processes may share it; each opens a session of its own.
    """

    def __init__(
        self,
        connection: Connection,
        token: Token,
        route: str | None = None,
        *,
        version: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        streams: int | None = None,
    ) -> None:
        for name, number, most in (("version", version, MAX_VERSION), ("streams", streams, MOST_STREAMS)):
            if number is not None and not (isinstance(number, int | np.integer) and 1 <= number <= most):
                raise InputError(f"{name} must be a whole number from 1 to {most:,}.")
        self.token, self._router, self._streams = token, Router(connection, route), streams
        self._pool = SessionPool(connection, token, int(version or 0), cache)
        self._identity = secrets.token_hex(8)

    def __repr__(self) -> str:
        return f"Classifier({self.token.owner}/{self.token.name})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """The pickle holds the token and the credential, so keep it as secret as they are."""
        pool = self._pool
        options = self._router.forced, pool.version or None, pool.cache, self._streams
        return _unpickle, (self._identity, pool.connection.export_settings(), self.token, *options)

    def close(self) -> None:
        """End the sessions. The next call opens another."""
        self._pool.close()

    @property
    def traffic(self) -> Traffic:
        return self._pool.traffic

    @property
    def schema(self) -> Schema:
        with self._naming_a_version_to_use(NEVER):
            return self._pool.model(NEVER).schema

    @property
    def version(self) -> int:
        with self._naming_a_version_to_use(NEVER):
            return self._pool.model(NEVER).share.version

    def predict(
        self,
        rows: Any,
        *,
        unknown: str = "error",
        progress: Progress | None = None,
        timeout: float | None = None,
        **table_options: Any,
    ) -> Labels:
        """The label of each row of a path, a data frame, an array or a list.

        Whatever it raises has `labels`: those of the leading rows that were answered and charged.
        """
        return self._predict(rows, Deadline(timeout), unknown=unknown, progress=progress, **table_options)

    async def predict_async(self, rows: Any, *, timeout: float | None = None, **options: Any) -> Labels:
        """`predict` on another thread. If the task is cancelled, no further slice of rows is charged."""
        import asyncio

        deadline = Deadline(timeout)
        work = self._pool.threads.submit(self._predict, rows, deadline, **options)
        labels = asyncio.wrap_future(work)
        try:
            await asyncio.wait([labels], timeout=timeout)
            if work.cancel():  # it was still waiting for a thread
                raise deadline.error()
            return await labels
        finally:
            deadline.expire()
            labels.cancel()

    def predict_batches(
        self,
        table: "tables.Table",
        *,
        unknown: str = "error",
        progress: Progress | None = None,
        timeout: float | None = None,
        start: int | None = None,
    ) -> Generator[tuple["tables.Batch", Labels], None, None]:
        """Batches of the table with their labels. A batch is charged only when it is asked for.

        Nothing is charged unless all rows are good and within the budget. `start` resumes earlier work: it
        skips that many rows, and goes on for as long as the budget lasts.
        """
        deadline = Deadline(timeout)
        with self._naming_a_version_to_use(deadline):
            yield from self._batches(table, unknown, progress, deadline, start)

    def predict_proba(self, rows: Any) -> NoReturn:
        raise InputError(
            "A classifier gives labels and never scores, since a few scores would give the model away.",
            "For grades of risk, the owner can publish model.bands([0.05, 0.2], of=CLASS), or use "
            "`veilml publish --bands`; predict then returns each row's band.",
        )

    # What scikit-learn asks of a pipeline's last step. The model is trained already, as in FrozenEstimator.

    def fit(self, rows: Any = None, labels: Any = None) -> Self:
        return self

    def score(self, rows: Any, labels: Any, sample_weight: Any = None) -> float:
        """The share of rows that get their label. The rows are charged, as in `predict`."""
        return float(np.average(self.predict(rows) == np.ravel(labels), weights=sample_weight))

    @property
    def classes_(self) -> Labels:
        return self.schema.labels

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, categorical=True, string=True, allow_nan=True)
        targets = TargetTags(required=False)
        return Tags("classifier", targets, classifier_tags=ClassifierTags(), input_tags=inputs)

    def _predict(
        self,
        rows: Any,
        deadline: Deadline,
        *,
        unknown: str = "error",
        progress: Progress | None = None,
        **table_options: Any,
    ) -> Labels:
        parts: list[Labels] = []
        try:
            check_unknown(unknown)
            with self._naming_a_version_to_use(deadline):
                schema = self._pool.model(deadline).schema
                parts.append(schema.labels[:0])
                if not table_options and isinstance(rows, str) and _reads_one_text(schema):
                    rows = message_or_path(rows)
                if not (table_options or progress) and (plain := schema.encode_plain(rows)) is not None:
                    delivery = Delivery(self._pool, self._router, deadline, len(plain), self._streams)
                    for indexes in delivery.indexes(plain):
                        parts.append(schema.labels[indexes])
                else:
                    with (
                        tables.open_table(rows, columns=schema.columns, **table_options) as table,
                        closing(self._batches(table, unknown, progress, deadline, None)) as batches,
                    ):
                        for _, labels in batches:
                            parts.append(labels)
        except BaseException as error:
            vars(error)["labels"] = np.concatenate(parts or [np.empty(0, object)])
            raise
        return np.concatenate(parts)

    def _batches(
        self,
        table: "tables.Table",
        unknown: str,
        progress: Progress | None,
        deadline: Deadline,
        start: int | None,
    ) -> Generator[tuple["tables.Batch", Labels], None, None]:
        schema, report = self._pool.model(deadline).schema, progress or (lambda done, total: None)
        total, encoded = _checked(table, schema, unknown, deadline)
        if start is not None and not 0 <= start <= total:
            raise InputError(f"Cannot resume after {start:,} rows: {table.source} has {total:,}.")
        delivery = Delivery(
            self._pool, self._router, deadline, total - (start or 0), self._streams, resumed=start is not None
        )
        done = to_skip = start or 0
        report(done, total)
        for batch, rows in encoded:  # all but the last are full, so their sizes say nothing of the rows
            first = min(to_skip, len(rows))
            to_skip -= first
            if first == len(rows):
                continue
            with closing(delivery.indexes(rows[first:])) as slices:
                for indexes in slices:
                    yield batch.part(first, first + len(indexes)), schema.labels[indexes]
                    first, done = first + len(indexes), done + len(indexes)
                    report(done, total)  # after the labels are handed over, since it may raise to stop

    @contextmanager
    def _naming_a_version_to_use(self, deadline: Deadline) -> Iterator[None]:
        try:
            yield
        except VeilError as error:
            if error.reason is not Reason.MODEL_NOT_FOUND or not self._pool.version:
                raise
            raise self._version_is_gone(error, deadline) from None

    def _version_is_gone(self, error: VeilError, deadline: Deadline) -> VeilError:
        try:
            newest = newest_version(self._pool, deadline).version
        except VeilError as failure:
            if failure.reason is not Reason.WRONG_TOKEN:
                return error
            hint = "This token opens none of its other versions. Ask the owner for the current token."
        else:
            hint = f"Use version {newest}, the newest that this token opens: make a new classifier."
        message = f"{self.token.owner}/{self.token.name} has no version {self._pool.version} any more."
        return VeilError(Reason.MODEL_NOT_FOUND, message, hint)


def _reads_one_text(schema: Schema) -> bool:
    return [field.kind for field in schema.inputs] == ["text"]


@lru_cache(maxsize=8)
def _unpickle(
    identity: str,
    settings: ConnectionSettings,
    token: Token,
    route: str | None,
    version: int | None,
    cache: str | os.PathLike[str] | None,
    streams: int | None,
) -> Classifier:
    """A pool sends the same classifier with every task. Each worker then connects and decrypts only once."""
    connection = Connection.from_settings(settings)
    return Classifier(connection, token, route, version=version, cache=cache, streams=streams)


Encoded = tuple["tables.Batch", Rows]


def _checked(
    table: "tables.Table", schema: Schema, unknown: str, deadline: Deadline
) -> tuple[int, Iterable[Encoded]]:
    """Read a table to its end, so that a bad row raises now. Gives its length, and its batches again."""

    def read() -> Iterator[Encoded]:
        for batch in table.batches(schema.batch_rows):
            deadline.check()
            yield batch, schema.encode(batch, unknown=unknown)

    total, kept, most = 0, [], _KEPT_BATCHES * schema.batch_rows
    for batch, rows in read():
        total += len(rows)
        kept.append((batch, rows))
        if total > most:
            kept.clear()
    return total, kept if total <= most else read()
