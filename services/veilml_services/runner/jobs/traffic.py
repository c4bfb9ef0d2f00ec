"""A stream to the peer that counts what crosses it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from veilml_common.concurrency import FairSemaphore
from veilml_common.transport.links import LinkStream
from veilml_common.transport.multiplexer import Multiplexer
from veilml_core.channel import MOST_LANES, Channel

Result = TypeVar("Result")


class Traffic(NamedTuple):
    """Both ways."""

    bytes: int = 0
    frames: int = 0
    round_trips: int = 0

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.bytes + other.bytes, self.frames + other.frames, self.round_trips + other.round_trips
        )


class RoundTripCounter(Multiplexer):
    """A round trip is a wait for data after sending some. Of threads side by side, the longest counts."""

    def __init__(self, transmit: Callable[[int, bytes], None], cpu: FairSemaphore | None = None) -> None:
        super().__init__(transmit, cpu)
        self.round_trips = 0
        self._counting = threading.Lock()
        self._begin_stage()

    def run(self, task: Callable[[Channel], Result]) -> Result:
        self._begin_stage()
        return super().run(task)

    def map(self, tasks: Iterable[Callable[[Channel], Result]], lanes: int = MOST_LANES) -> Iterator[Result]:
        self._begin_stage()
        return super().map(tasks, lanes)

    def put(self, lane: int, data: bytes) -> None:
        super().put(lane, data)
        self._count(sent=True)

    def get(self, lane: int) -> bytes:
        data = super().get(lane)
        self._count(sent=False)
        return data

    def _begin_stage(self) -> None:
        self._before = self.round_trips
        self._threads: dict[int, tuple[int, bool]] = {}  # round trips so far, and whether it last sent

    def _count(self, *, sent: bool) -> None:
        with self._counting:
            trips, had_sent = self._threads.get(threading.get_ident(), (self._before, False))
            trips += had_sent and not sent
            self._threads[threading.get_ident()] = trips, sent
            self.round_trips = max(self.round_trips, trips)


class PeerStream(LinkStream):
    link: RoundTripCounter

    def __init__(self, message_type: Callable[..., Any], peer: str, cpu: FairSemaphore) -> None:
        super().__init__(message_type, peer)
        self.link = RoundTripCounter(self._transmit, cpu)

    def traffic(self) -> Traffic:
        return Traffic(
            self.bytes_sent + self.bytes_received,
            self.frames_sent + self.frames_received,
            self.link.round_trips,
        )
