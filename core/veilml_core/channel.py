"""All that a protocol sees of the network. The caller supplies the transport and the threads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from veilml_core.errors import malformed
from veilml_core.ring import Buffer

Result = TypeVar("Result")

MOST_LANES = 4  # in flight at once


class Channel(Protocol):
    """An ordered stream of bytes in each direction between the two sides."""

    def send(self, data: bytes) -> None:
        """Queue bytes. They leave at the next `flush`, or when `receive` has to wait, at the latest."""

    def flush(self) -> None: ...

    def receive(self, size: int) -> Buffer:
        """Wait for exactly that many bytes."""

    def idle(self) -> AbstractContextManager[None]:
        """Wraps a wait for anything but this channel, so that other lanes can compute meanwhile."""


class Link(Protocol):
    """Many conversations, called lanes, each on its own channel. Both sides start them in one order."""

    def run(self, task: Callable[[Channel], Result]) -> Result:
        """Run a task in the next lane."""

    def map(self, tasks: Iterable[Callable[[Channel], Result]], lanes: int = MOST_LANES) -> Iterator[Result]:
        """Run each task in a lane of its own, and yield the results in order.

        Task number i + `lanes` starts only after task i has ended, so the two may share state.
        """


class Reader:
    """Reads a message piece by piece, and refuses one that is too short or too long."""

    def __init__(self, data: Buffer) -> None:
        self.rest = memoryview(data)

    def read(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise malformed("A message is too short.")
        piece, self.rest = self.rest[:size], self.rest[size:]
        return piece

    def finish(self) -> None:
        if len(self.rest):
            raise malformed("A message is too long.")


def equal_spans(rows: int, count: int) -> list[slice]:
    return [slice(rows * index // count, rows * (index + 1) // count) for index in range(count)]


def even_spans(rows: int, most: int) -> list[slice]:
    """Rows cut into as few spans as will do, since each pays for its own messages."""
    return equal_spans(rows, -(-rows // most))
