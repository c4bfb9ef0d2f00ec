"""Many two-party conversations, called lanes, in flight over one ordered transport.

The transport is the caller's: it supplies `transmit`, and calls `deliver`. Both sides start the same
lanes in the same order. While one lane waits for the other side another computes, so both sides stay busy.
"""

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import TypeVar

import numpy as np

from veilml_common.concurrency import WORKERS, FairSemaphore, submit
from veilml_core.channel import MOST_LANES, Channel, Reader
from veilml_core.errors import Reason, VeilError
from veilml_core.ring import Buffer

Result = TypeVar("Result")

FRAME_BYTES = 4 << 20
_FLUSH_BYTES = 1 << 20
PATIENCE = 60.0  # seconds that a lane waits for the other side
_FRAME_OVERHEAD = 1 << 10  # so that a flood of tiny frames fills the backlog too


class LaneChannel:
    """One lane's stream of bytes in each direction. Sends are gathered until a wait or a megabyte."""

    def __init__(self, link: "Multiplexer", lane: int) -> None:
        self.lane, self._link, self.idle = lane, link, link.idle
        self._outbox: list[bytes] = []
        self._waiting = 0
        self._inbox = Reader(b"")

    def send(self, data: bytes) -> None:
        self._outbox.append(data)
        self._waiting += len(data)
        if self._waiting >= _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            data, self._waiting = b"".join(self._outbox), 0
            self._outbox.clear()
            self._link.put(self.lane, data)

    def receive(self, size: int) -> Buffer:
        pieces = []
        while size > len(self._inbox.rest):
            self.flush()
            if self._inbox.rest:
                pieces.append(self._inbox.rest)
                size -= len(self._inbox.rest)
            self._inbox = Reader(self._link.get(self.lane))
        last = self._inbox.read(size)
        return b"".join([*pieces, last]) if pieces else last

    def finish(self) -> None:
        self.flush()
        self._inbox.finish()


class Multiplexer:
    """The core's `Link`. `cpu` is shared across the process; a lane holds it only while it computes."""

    def __init__(
        self,
        transmit: Callable[[int, bytes], None],
        cpu: FairSemaphore | None = None,
        patience: float = PATIENCE,
        backlog: int = 1 << 30,
    ) -> None:
        self._transmit, self._patience, self._room = transmit, patience, backlog
        # The link's own semaphore comes first, so that its lanes cannot crowd the shared queue.
        self._semaphores = [FairSemaphore(WORKERS), *([cpu] if cpu else [])]
        self._lanes, self._lock = itertools.count(), threading.Lock()
        self._frames: defaultdict[int, SimpleQueue[bytes | None]] = defaultdict(SimpleQueue)
        self._error: BaseException | None = None
        self._aborted = False

    def deliver(self, lane: int, data: bytes) -> None:
        with self._lock:
            self._room -= len(data) + _FRAME_OVERHEAD
            if self._room >= 0:
                return self._frames[lane].put(data)
        self.abort(VeilError(Reason.TOO_LARGE, "The other side sent more than the protocol allows."))

    def close(self, error: BaseException) -> None:
        """Nothing more will arrive: a lane that needs more raises the error."""
        with self._lock:
            self._error = self._error or error
            for frames in self._frames.values():
                frames.put(None)

    def abort(self, error: BaseException) -> None:
        """Stop every lane at its next step."""
        self.close(error)
        self._aborted = True

    def run(self, task: Callable[[Channel], Result]) -> Result:
        return self._run(task, next(self._lanes))

    def map(self, tasks: Iterable[Callable[[Channel], Result]], lanes: int = MOST_LANES) -> Iterator[Result]:
        """Run each task in a lane of its own, several at once, and yield the results in order."""
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                if lanes == 1:  # on this thread: one that is woken beside two busy ones may wait a while
                    yield self.run(task)
                    continue
                if len(running) == min(lanes, 2 * WORKERS):
                    yield running.popleft().result()
                running.append(submit(self._run, task, next(self._lanes)))
            while running:
                yield running.popleft().result()
        except BaseException as error:
            self.abort(error)
            wait(running)
            raise

    @contextmanager
    def idle(self) -> Iterator[None]:
        """Let others compute while this lane waits."""
        self._leave()
        try:
            yield
        finally:
            self._enter()

    def put(self, lane: int, data: bytes) -> None:
        with self.idle():
            for start in range(0, len(data), FRAME_BYTES):
                self._raise_if_aborted()
                self._transmit(lane, data[start : start + FRAME_BYTES])

    def get(self, lane: int) -> bytes:
        with self._lock:
            frames = self._frames[lane]
            if self._error:
                frames.put(None)
        try:
            with self.idle():
                data = frames.get(timeout=self._patience)
        except Empty:
            raise VeilError(Reason.TIMED_OUT, "The other side stopped answering.") from None
        self._raise_if_aborted()
        if data is None:
            assert self._error
            raise self._error
        with self._lock:
            self._room += len(data) + _FRAME_OVERHEAD
        return data

    def _run(self, task: Callable[[Channel], Result], lane: int) -> Result:
        self._enter()
        try:
            self._raise_if_aborted()
            channel = LaneChannel(self, lane)
            with np.errstate():  # which restores the buffer's size
                np.setbufsize(1024)  # or NumPy copies rows shorter than 8192 through its buffer
                result = task(channel)
            channel.finish()
            return result
        except BaseException as error:
            self.abort(error)
            raise
        finally:
            self._leave()
            with self._lock:
                self._frames.pop(lane, None)

    def _raise_if_aborted(self) -> None:
        if self._aborted and self._error:
            raise self._error

    def _enter(self) -> None:
        for semaphore in self._semaphores:
            semaphore.acquire()

    def _leave(self) -> None:
        for semaphore in reversed(self._semaphores):
            semaphore.release()
