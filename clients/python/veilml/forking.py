"""What keeps the SDK usable in a forked child, as `multiprocessing` and gunicorn make them.

gRPC mends its own channels in the child, but only if no thread is inside it at the moment of the fork.
So a fork first waits for the SDK's calls to end. The child then renews each lock that a thread, which it
does not inherit, may have held.
"""

import os
import threading
from typing import Protocol
from weakref import WeakSet

LONGEST_FORK_WAIT_SECONDS = 5.0
# A call that another call depends on must not wait for the fork, which waits for both.
_LONGEST_CALL_WAIT_SECONDS = 1.0


class Renewable(Protocol):
    def renew_after_fork(self) -> None: ...


class CallsUnderWay:
    """A context manager around each use of gRPC."""

    def __init__(self) -> None:
        self.renew_after_fork()

    def renew_after_fork(self) -> None:
        self._count, self._is_forking = 0, False
        self._changed = threading.Condition()

    def begin(self) -> None:
        with self._changed:
            if self._is_forking:
                self._changed.wait_for(lambda: not self._is_forking, _LONGEST_CALL_WAIT_SECONDS)
            self._count += 1

    def end(self) -> None:
        with self._changed:
            self._count = max(0, self._count - 1)  # a child may end a call that its parent began
            if self._is_forking:
                self._changed.notify_all()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, *_: object) -> None:
        self.end()

    def pause(self) -> None:
        """Wait for the calls to end, and let none begin until `resume`."""
        self._changed.acquire()
        self._is_forking = True
        self._changed.wait_for(lambda: not self._count, LONGEST_FORK_WAIT_SECONDS)

    def resume(self) -> None:
        self._is_forking = False
        self._changed.notify_all()
        self._changed.release()


calls_under_way = CallsUnderWay()
renewed_in_children: WeakSet[Renewable] = WeakSet([calls_under_way])


def _renew_all() -> None:
    for renewable in list(renewed_in_children):
        renewable.renew_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=calls_under_way.pause, after_in_parent=calls_under_way.resume, after_in_child=_renew_all
    )
