"""One classification session at a runner: the core's user, carried over gRPC."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import grpc
import numpy as np
from numpy.typing import NDArray

from veilml.connection import CALL_SECONDS, Connection
from veilml.token import Token
from veilml_common.concurrency import parallel_map, submit
from veilml_common.transport.links import SAMPLE_BYTES, LinkStream
from veilml_common.transport.shapes import shape_from_message
from veilml_core.classification import sizes
from veilml_core.classification.scoring import Plan
from veilml_core.classification.user import UnaryRound, User
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot.base import BaseSender
from veilml_core.ot.extension import OtReceiver
from veilml_core.sealed_model import open_table
from veilml_core.shape import Rows
from veilml_protos import classification_pb2 as pb
from veilml_protos.classification_pb2_grpc import ClassificationServiceStub

STREAM_SECONDS = 900.0
CLOSE_SECONDS = 1.0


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


class Session:
    """Serves one thread at a time."""

    def __init__(self, connection: Connection, token: Token, version: int, traffic: Traffic) -> None:
        self._connection, self._traffic = connection, traffic
        self._stub = ClassificationServiceStub(connection.runner_channel)
        base_sender, key = BaseSender(), token.key.public
        request = pb.OpenSessionRequest(
            protocol_versions=[sizes.PROTOCOL_VERSION],
            owner=token.owner,
            name=token.name,
            owner_key_id=key.key_id,
            version=version,
            point=base_sender.point,
        )
        # Read it all first: decrypting a large model would hold the call open for minutes.
        replies = list(self._stub.OpenSession(request, metadata=connection.metadata, timeout=STREAM_SECONDS))
        if not replies or replies[0].session.protocol_version != sizes.PROTOCOL_VERSION:
            raise malformed("The runner's answer does not begin with a session.")
        opened = replies[0].session
        if opened.owner_key != key.to_bytes():
            raise VeilError(Reason.WRONG_TOKEN, f"The token does not open {token.owner}/{token.name}.")
        self.id, self.version = opened.session_id, opened.version
        self.plan = Plan(shape_from_message(opened.shape))
        self.schema_json = token.open_schema(opened.schema, opened.version, self.plan.shape)
        base_keys = submit(base_sender.keys, self.id, opened.points, parallel_map)
        table = open_table(
            token.key, self.plan.shape, (reply.ciphertexts for reply in replies[1:]), parallel_map
        )
        receiver = OtReceiver(self.id, base_keys.result())
        self._user, self._trees = User(self.id, self.plan, table, receiver), receiver.trees
        traffic.sessions += 1
        traffic.count_call(request.ByteSize(), sum(reply.ByteSize() for reply in replies), 1 + len(replies))

    def by_calls(self, rows: Rows, rows_ahead: int) -> NDArray[np.intp]:
        metadata, call, batch = (
            self._connection.metadata,
            UnaryRound(self._user, rows),
            self._batch(rows, rows_ahead),
        )
        request = pb.ScoreRequest(batch=batch, extension=call.extension, flips=call.flips)
        scored = self._stub.Score(request, metadata=metadata, timeout=CALL_SECONDS)
        tables, ticket, self._trees = scored.tables, scored.ticket, b""
        flips = call.scored(scored.hash_key, tables)
        second = pb.DecideRequest(session_id=self.id, ticket=ticket, flips=flips)
        decided = self._connection.retrying(
            lambda: self._stub.Decide(second, metadata=metadata, timeout=CALL_SECONDS)
        )
        gates = decided.gates
        self._traffic.count_call(
            len(batch.trees) + len(call.extension) + len(call.flips), len(tables) + len(ticket)
        )
        self._traffic.count_call(len(ticket) + len(flips), len(gates) + len(decided.decoding))
        self._traffic.sample = call.extension[:SAMPLE_BYTES]
        return call.decided(decided.hash_key, gates, decided.decoding)

    def by_stream(self, rows: Rows, rows_ahead: int) -> Iterator[NDArray[np.intp]]:
        stream = LinkStream(pb.ClassifyRequest, self._connection.runner_name)
        opening = pb.ClassifyRequest(batch=self._batch(rows, rows_ahead))
        with stream.call(
            self._stub.Classify, opening, metadata=self._connection.metadata, timeout=STREAM_SECONDS
        ) as link:
            yield from self._user.stream(link, rows)
        self._trees, self._traffic.sample = b"", stream.sample
        self._traffic.count_call(
            stream.bytes_sent, stream.bytes_received, stream.frames_sent + stream.frames_received
        )

    def close(self) -> None:
        with suppress(grpc.RpcError, ValueError):  # it expires anyway; a closed channel raises ValueError
            request = pb.CloseSessionRequest(session_id=self.id)
            self._stub.CloseSession(request, metadata=self._connection.metadata, timeout=CLOSE_SECONDS)

    def _batch(self, rows: Rows, rows_ahead: int) -> pb.Batch:
        return pb.Batch(session_id=self.id, rows=len(rows), rows_ahead=rows_ahead, trees=self._trees)
