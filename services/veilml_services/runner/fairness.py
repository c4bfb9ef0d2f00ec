"""Keeps one account's flood of calls from delaying the others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from veilml_common.concurrency import WORKERS, FairSemaphore
from veilml_core.errors import Reason, VeilError


class AccountQueues:
    """Bounds each account's calls under way, and gives it a semaphore to pass before the shared one.

    The shared semaphore admits in order of arrival, so an account's flood then queues only behind itself.
    """

    def __init__(self, most_calls: int) -> None:
        self._most_calls = most_calls
        self._accounts: dict[str, tuple[int, FairSemaphore]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def join(self, account: str) -> Iterator[FairSemaphore]:
        with self._lock:
            calls, semaphore = self._accounts.get(account) or (0, FairSemaphore(WORKERS))
            if calls >= self._most_calls:
                raise VeilError(Reason.BUSY, "This account has too many calls under way.")
            self._accounts[account] = calls + 1, semaphore
        try:
            yield semaphore
        finally:
            with self._lock:
                if (calls := self._accounts.pop(account)[0]) > 1:
                    self._accounts[account] = calls - 1, semaphore
