"""One's remaining rows, exact also just after using some.

A runner tells the store of the rows that it served only when it is idle, so for some seconds the store
reports too many.
"""

import time
from datetime import datetime

from veilml.records import ModelInfo

LEASE_SECONDS = 15.0


class Budgets:
    def __init__(self) -> None:
        self._known: dict[tuple[str, datetime], tuple[int, float]] = {}  # by model and time of its grant

    def remaining(self, info: ModelInfo) -> int:
        if not info.grant:
            return 0
        rows, until = self._known.get((info.full_name, info.grant.updated), (0, 0.0))
        return min(info.grant.remaining_rows, rows) if time.monotonic() < until else info.grant.remaining_rows

    def note(self, info: ModelInfo, remaining: int) -> None:
        if info.grant:
            self._known[info.full_name, info.grant.updated] = remaining, time.monotonic() + LEASE_SECONDS
