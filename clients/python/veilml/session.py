"""One classification session at a runner: the core's user, carried over gRPC.

A session does only the work that costs nothing. What it returns is `Unpaid`, until the user pays for it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

import grpc
import numpy as np
from numpy.typing import NDArray

from veilml.connection import CALL_SECONDS, Connection
from veilml.deadline import Deadline
from veilml.forking import calls_under_way
from veilml.shares import Share
from veilml.token import Token
from veilml_common.concurrency import parallel_map, submit
from veilml_common.transport.links import SAMPLE_BYTES, LinkStream
from veilml_common.transport.schedules import schedule_to_message
from veilml_common.transport.shapes import shape_from_message
from veilml_common.transport.status import translated
from veilml_core.channel import Reader
from veilml_core.classification import sizes
from veilml_core.classification.release import SealedSlice
from veilml_core.classification.scoring import Plan
from veilml_core.classification.sparse import EncryptedTable, call_layout
from veilml_core.classification.stream import Schedule
from veilml_core.classification.user import UnaryRound, User
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot_setup import ReceiverSetup
from veilml_core.sealed_model import open_table
from veilml_core.shape import Rows
from veilml_protos import classification_pb2 as pb
from veilml_protos.classification_pb2_grpc import ClassificationServiceStub

STREAM_SECONDS = 900.0
CLOSE_SECONDS = 1.0

Indexes = NDArray[np.intp]
# Given a timeout, it pays for some rows and returns their class indexes. Calling it again is free.
Unpaid = Callable[[float], Indexes]


@dataclass
class Traffic:
    """What the cloud saw of one classifier, counting the protocol's bytes without gRPC's framing."""

    sessions: int = 0
    rows: int = 0
    calls: int = 0
    messages: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    sample: bytes = b""  # the start of what the latest call sent in place of its rows

    def count_call(self, sent: int, received: int, messages: int = 2) -> None:
        self.calls += 1
        self.messages += messages
        self.bytes_sent += sent
        self.bytes_received += received


class Opening:
    """The runner's answer to OpenSession. With the user's share, it makes a `Session`."""

    def __init__(
        self,
        connection: Connection,
        token: Token,
        version: int,
        known_shares: Sequence[bytes],
        traffic: Traffic,
        deadline: Deadline,
    ) -> None:
        self._token, ot_setup, key = token, ReceiverSetup(), token.key.public
        request = pb.OpenSessionRequest(
            protocol_versions=[sizes.PROTOCOL_VERSION],
            owner=token.owner,
            name=token.name,
            owner_key_id=key.key_id,
            version=version,
            point=ot_setup.point,
            known_shares=known_shares,
        )
        call = ClassificationServiceStub(connection.runner_channel).OpenSession
        # Read it all first: decrypting a large model would hold the call open for minutes.
        replies = list(call(request, metadata=connection.metadata, timeout=deadline.limit(STREAM_SECONDS)))
        if not replies or replies[0].session.protocol_version != sizes.PROTOCOL_VERSION:
            raise malformed("The runner's answer does not begin with a session.")
        self.header, self._parts = replies[0].session, replies[1:]
        if self.header.owner_key != key.to_bytes():
            raise VeilError(Reason.WRONG_TOKEN, f"The token does not open {token.owner}/{token.name}.")
        if version not in (0, self.header.version):
            raise malformed("The runner opened another version of the model.")
        self.receiver = submit(ot_setup.finish, self.header.session_id, self.header.points, parallel_map)
        traffic.sessions += 1
        traffic.count_call(request.ByteSize(), sum(reply.ByteSize() for reply in replies), 1 + len(replies))

    def decrypt_share(self, deadline: Deadline) -> Share:
        def chunks() -> Iterator[bytes]:
            for part in self._parts:
                deadline.check()
                yield part.ciphertexts

        header, shape = self.header, shape_from_message(self.header.shape)
        schema_json = self._token.open_schema(header.schema, header.version, shape)
        table = open_table(self._token.key, shape, chunks(), parallel_map)
        return Share(header.share_id, header.version, shape, schema_json, np.asfortranarray(table))


@dataclass(repr=False)
class _FetchedTable:
    id: bytes
    ciphertexts: EncryptedTable
    rows_left: int


class Session:
    """Serves one `score`, `score_sparse` or `stream` at a time."""

    def __init__(
        self, connection: Connection, opening: Opening, plan: Plan, share: Share, traffic: Traffic
    ) -> None:
        self._connection, self._traffic = connection, traffic
        self._stub = ClassificationServiceStub(connection.runner_channel)
        self.id = opening.header.session_id
        receiver = opening.receiver.result()
        self._user, self._trees = User(self.id, plan, share.table, receiver), receiver.trees
        self._table: _FetchedTable | None = None

    def score(self, rows: Rows, rows_ahead: int, deadline: Deadline) -> Unpaid:
        """Do the free half of the unary calls."""
        exchange, batch = self._user.call(rows), self._batch(rows, rows_ahead)
        request = pb.ScoreRequest(batch=batch, extension=exchange.extension, flips=exchange.flips)
        timeout = deadline.limit(CALL_SECONDS)
        reply = self._stub.Score(request, metadata=self._connection.metadata, timeout=timeout)
        tables, ticket, self._trees = reply.tables, reply.ticket, b""
        sent = len(batch.trees) + len(exchange.extension) + len(exchange.flips)
        self._traffic.count_call(sent, len(tables) + len(ticket))
        self._traffic.sample = exchange.extension[:SAMPLE_BYTES]
        return partial(self._decide, exchange, ticket, exchange.scored(reply.hash_key, tables))

    def _decide(self, exchange: UnaryRound, ticket: bytes, flips: bytes, timeout: float) -> Indexes:
        request = pb.DecideRequest(session_id=self.id, ticket=ticket, flips=flips)
        reply = self._stub.Decide(request, metadata=self._connection.metadata, timeout=timeout)
        gates = reply.gates
        self._traffic.count_call(len(ticket) + len(flips), len(gates) + len(reply.decoding))
        return exchange.decided(reply.hash_key, gates, reply.decoding)

    def score_sparse(self, rows: Rows, rows_ahead: int, deadline: Deadline) -> Unpaid:
        """Like `score`, for long rows. It raises TABLE_KEY_RETIRED if even a new table is not known."""
        stub = ClassificationServiceStub(self._connection.sticky_runner_channel)
        if self._table and self._table.rows_left >= len(rows):
            try:
                return self._score_sparse(stub, self._table, rows, rows_ahead, deadline)
            except VeilError as error:
                if error.reason is not Reason.TABLE_KEY_RETIRED:
                    raise
        self._table = None  # before the next is made, since they are large
        self._table = self._fetch_table(stub, deadline)
        return self._score_sparse(stub, self._table, rows, rows_ahead, deadline)

    def _fetch_table(self, stub: ClassificationServiceStub, deadline: Deadline) -> _FetchedTable:
        request, timeout = pb.FetchTableRequest(session_id=self.id), deadline.limit(STREAM_SECONDS)
        replies = list(stub.FetchTable(request, metadata=self._connection.metadata, timeout=timeout))
        reader, layout = Reader(b"".join(reply.data for reply in replies)), call_layout(self._user.plan.shape)
        self._traffic.count_call(request.ByteSize(), len(reader.rest), 1 + len(replies))
        ciphertexts = EncryptedTable(layout, self._user.by_class, reader.read)
        reader.finish()
        return _FetchedTable(replies[0].table_id, ciphertexts, layout.rows_per_key)

    def _score_sparse(
        self,
        stub: ClassificationServiceStub,
        table: _FetchedTable,
        rows: Rows,
        rows_ahead: int,
        deadline: Deadline,
    ) -> Unpaid:
        exchange = self._user.sparse_call(table.ciphertexts, rows)
        request = pb.ScoreSparseRequest(
            batch=self._batch(rows, rows_ahead),
            table_id=table.id,
            digests=exchange.digests,
            extension=exchange.extension,
            flips=exchange.inputs.flips,
        )
        table.rows_left -= len(rows)
        with translated(self._connection.runner_name):
            reply = stub.ScoreSparse(
                request, metadata=self._connection.metadata, timeout=deadline.limit(CALL_SECONDS)
            )
        self._trees, self._traffic.sample = b"", exchange.digests[:SAMPLE_BYTES]
        self._traffic.count_call(request.ByteSize(), reply.ByteSize())
        return partial(
            self._collect, SealedSlice(exchange.inputs.evaluate(reply.hash_key, reply.gates), reply.ticket)
        )

    def stream(self, schedule: Schedule, rows: Rows, rows_ahead: int, deadline: Deadline) -> "RowStream":
        """Start streaming many rows in the background."""
        transport = LinkStream(pb.ClassifyRequest, self._connection.runner_name)
        slices = self._streamed_slices(transport, schedule, rows, rows_ahead, deadline.limit(STREAM_SECONDS))
        return RowStream(transport, slices)

    def _streamed_slices(
        self, transport: LinkStream, schedule: Schedule, rows: Rows, rows_ahead: int, timeout: float
    ) -> Iterator[Unpaid]:
        opening = pb.ClassifyRequest(batch=self._batch(rows, rows_ahead))
        opening.batch.schedule.CopyFrom(schedule_to_message(schedule))
        metadata = self._connection.metadata
        with transport.call(self._stub.Classify, opening, metadata=metadata, timeout=timeout) as link:
            for chunk in self._user.stream(link, schedule, rows):
                yield from (partial(self._collect, sealed) for sealed in chunk)
        self._trees, self._traffic.sample = b"", transport.sample
        frames = transport.frames_sent + transport.frames_received
        self._traffic.count_call(transport.bytes_sent, transport.bytes_received, frames)

    def _collect(self, sealed: SealedSlice, timeout: float) -> Indexes:
        request = pb.CollectRequest(session_id=self.id, ticket=sealed.ticket)
        share = self._stub.Collect(request, metadata=self._connection.metadata, timeout=timeout).index_share
        self._traffic.count_call(len(sealed.ticket), len(share))
        return sealed.open(share)

    def close(self) -> None:
        # It expires anyway. A closed channel raises ValueError.
        with suppress(grpc.RpcError, ValueError), calls_under_way:
            request = pb.CloseSessionRequest(session_id=self.id)
            self._stub.CloseSession(request, metadata=self._connection.metadata, timeout=CLOSE_SECONDS)

    def _batch(self, rows: Rows, rows_ahead: int) -> pb.Batch:
        return pb.Batch(session_id=self.id, rows=len(rows), rows_ahead=rows_ahead, trees=self._trees)


class RowStream:
    """A stream on a thread of its own, so that it never waits for payments or for whoever uses the labels."""

    def __init__(self, transport: LinkStream, slices: Iterator[Unpaid]) -> None:
        self._transport = transport
        self._ready: SimpleQueue[Unpaid | None] = SimpleQueue()
        self._outcome = submit(self._run, slices)

    def _run(self, slices: Iterator[Unpaid]) -> None:
        try:
            with calls_under_way:
                for unpaid in slices:
                    self._ready.put(unpaid)
        finally:
            self._ready.put(None)

    def __iter__(self) -> Iterator[Unpaid]:
        """The slices in order, and then the error that ended the stream, if one did."""
        yield from iter(self._ready.get, None)
        self._outcome.result()

    def cancel(self) -> None:
        self._transport.link.abort(VeilError(Reason.UNREACHABLE, "The stream was cancelled."))
