"""Lets a call wait for a change: at once for one made by this replica, by polling for the others'."""

import threading
import time
from collections.abc import Iterator

POLL_SECONDS = 0.5
QUEUE = "queue"  # the topic of jobs that a runner could lease; each job's id is a topic too


class Notifier:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: dict[threading.Event, str] = {}
        self._closed = False

    def notify(self, *topics: str) -> None:
        """Call it after the commit."""
        with self._lock:
            for waiter, topic in self._waiters.items():
                if topic in topics:
                    waiter.set()

    def wakeups(self, topic: str, seconds: float) -> Iterator[None]:
        """Yields now, and whenever there may have been a change, until the time is up."""
        waiter, deadline = threading.Event(), time.monotonic() + seconds
        with self._lock:
            self._waiters[waiter] = topic
        try:
            yield
            while (left := deadline - time.monotonic()) > 0:
                waiter.wait(min(left, POLL_SECONDS))
                waiter.clear()
                yield
                if self._closed:
                    return
        finally:
            with self._lock:
                del self._waiters[waiter]

    def close(self) -> None:
        """End all waits within a poll, so that they do not hold up a shutdown."""
        self._closed = True
