"""A core Link over a bidirectional gRPC stream whose messages have a `frame` field."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import grpc

from veilml_common.concurrency import submit
from veilml_common.transport.channels import HEALTH_CHECK
from veilml_common.transport.multiplexer import PATIENCE, Multiplexer
from veilml_common.transport.status import from_rpc_error
from veilml_core.channel import Link
from veilml_core.cost import NEAR_SECONDS
from veilml_core.errors import Reason, VeilError, malformed

SAMPLE_BYTES = 96
_UNSENT_FRAMES = 16


class LinkStream:
    """One end of the stream. `options` are the multiplexer's; `peer` names the other end in errors."""

    def __init__(self, message_type: Callable[..., Any], peer: str, **options: Any) -> None:
        self.link = Multiplexer(self._transmit, **options)
        self.bytes_sent = self.bytes_received = self.frames_sent = self.frames_received = 0
        self.sample, self._last_lane = b"", -1  # how the latest lane began
        self._message_type, self._peer = message_type, peer
        self._unsent: SimpleQueue[Any] = SimpleQueue()
        self._room = threading.Semaphore(_UNSENT_FRAMES)
        self._counting = threading.Lock()
        self._failure: VeilError | None = None

    def serve(self, requests: Iterator[Any], work: Callable[[Link], None]) -> Iterator[Any]:
        """The server's responses, while `work` runs on the link. Its error ends the call."""
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        outcome = submit(work, self.link)
        outcome.add_done_callback(lambda _: self._unsent.put(None))
        try:
            yield from self._messages()
        finally:
            self._stop(VeilError(Reason.UNREACHABLE, f"The stream to {self._peer} has ended."))
        outcome.result()

    @contextmanager
    def call(self, method: Callable[..., Any], opening: Any, **options: Any) -> Iterator[Link]:
        """The client's link, after an opening message. Leaving the block waits for the call's status."""
        self._unsent.put(opening)
        responses = method(self._messages(), **options)
        listener = threading.Thread(target=self._listen, args=(responses,), daemon=True)
        listener.start()
        try:
            yield self.link
        except BaseException:
            responses.cancel()
            raise
        finally:
            self._unsent.put(None)
            listener.join(PATIENCE)
            responses.cancel()
        if self._failure:
            raise self._failure

    def _transmit(self, lane: int, data: bytes) -> None:
        if not self._room.acquire(timeout=PATIENCE):
            raise VeilError(Reason.TIMED_OUT, f"Nothing is being read by {self._peer}.")
        with self._counting:
            self.frames_sent += 1
            self.bytes_sent += len(data)
            if lane > self._last_lane:
                self.sample, self._last_lane = data[:SAMPLE_BYTES], lane
        message = self._message_type()
        message.frame.lane, message.frame.data = lane, data
        self._unsent.put(message)

    def _messages(self) -> Iterator[Any]:
        while (message := self._unsent.get()) is not None:
            yield message
            self._room.release()

    def _listen(self, messages: Iterator[Any]) -> None:
        try:
            for message in messages:
                data = message.frame.data
                self.frames_received += 1
                self.bytes_received += len(data)
                self.link.deliver(message.frame.lane, data)
        except VeilError as error:
            self._stop(error)
        except grpc.RpcError as error:
            # A server's iterator raises a bare RpcError, which has no status.
            lost = VeilError(Reason.UNREACHABLE, f"The connection to {self._peer} was lost.")
            self._stop(from_rpc_error(error, self._peer) if isinstance(error, grpc.Call) else lost)
        else:
            self.link.close(malformed(f"The stream from {self._peer} ended early."))

    def _stop(self, error: VeilError) -> None:
        self._failure = self._failure or error
        self.link.abort(error)
        self._room.release(1 << 10)  # wake every lane that waits to send


def round_trip_seconds(channel: grpc.Channel, timeout: float = PATIENCE, *, wait: bool = False) -> float:
    """The least of a few health checks: how far away the other end is, for the choice of route."""
    check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(HEALTH_CHECK)
    best = timeout
    for _ in range(3):
        start = time.perf_counter()
        check(b"", timeout=timeout, wait_for_ready=wait)
        best = min(best, time.perf_counter() - start)
        if best < NEAR_SECONDS:
            break
    return best
