"""Limits that keep one caller from taking a service away from the others."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from time import monotonic

from veilml_core.errors import Reason, VeilError

MAX_REMEMBERED_KEYS = 50_000


class RateLimiter:
    """A token bucket for each key, which holds `burst` tokens and gains `per_second`.

    An action needs one token to begin. It may spend more afterwards, which leaves the bucket in debt.
    """

    def __init__(self, *, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()
        self._lock = threading.Lock()

    def wait_seconds(self, key: Hashable) -> float:
        """How long until the bucket holds a token; 0 if it does now."""
        until_full = self._full_at.get(key, 0) - monotonic()
        return max(0, until_full - (self._burst - 1) / self._per_second)

    def check(self, key: Hashable, refusal: str) -> None:
        if self.wait_seconds(key):
            raise VeilError(Reason.BUSY, refusal)

    def spend(self, key: Hashable, tokens: float = 1) -> None:
        with self._lock:
            self._full_at[key] = max(self._full_at.pop(key, 0), monotonic()) + tokens / self._per_second
            if len(self._full_at) > MAX_REMEMBERED_KEYS:
                self._full_at.popitem(last=False)

    def refill(self, key: Hashable) -> None:
        with self._lock:
            self._full_at.pop(key, None)


class ConcurrencyLimiter:
    """A bound on the long calls under way.

    Half of the slots are kept for accounts that hold none, so a few accounts cannot shut out the rest.
    """

    def __init__(self, slots: int, refusal: str) -> None:
        self._slots, self._refusal = slots, refusal
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, account: str) -> Iterator[None]:
        with self._lock:
            open_to_account = self._slots / 2 if self._held[account] else self._slots
            if self._held.total() >= open_to_account:
                raise VeilError(Reason.BUSY, self._refusal)
            self._held[account] += 1
        try:
            yield
        finally:
            with self._lock:
                self._held -= Counter([account])
