"""Limits that keep one account from taking a runner away from the others."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from veilml_common.concurrency import WORKERS, FairSemaphore
from veilml_core.errors import Reason, VeilError

_MOST_ACCOUNTS = 50_000


class Allowance:
    """A token bucket for each account."""

    def __init__(self, per_second: float, burst: float, refusal: str) -> None:
        self._rate, self._burst, self._refusal = per_second, burst, refusal
        self._full_at: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.Lock()

    def check(self, account: str) -> None:
        if self._full_at.get(account, 0) - time.monotonic() > self._burst / self._rate:
            raise VeilError(Reason.BUSY, self._refusal)

    def spend(self, account: str, amount: float) -> None:
        now = time.monotonic()
        with self._lock:
            self._full_at[account] = max(now, self._full_at.pop(account, now)) + amount / self._rate
            if len(self._full_at) > _MOST_ACCOUNTS:
                self._full_at.popitem(last=False)


class Places:
    """A bound on long calls under way, of which one account may hold half."""

    def __init__(self, places: int, refusal: str) -> None:
        self._places, self._refusal = places, refusal
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, account: str) -> Iterator[None]:
        with self._lock:
            if self._held.total() >= self._places or 2 * self._held[account] >= self._places:
                raise VeilError(Reason.BUSY, self._refusal)
            self._held[account] += 1
        try:
            yield
        finally:
            with self._lock:
                self._held -= Counter([account])


class Turns:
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
