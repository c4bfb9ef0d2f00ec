"""The time by which a caller wants its answer."""

import math
import time

from veilml_core.errors import InputError, Reason, VeilError


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise InputError("The timeout must be a number of seconds above 0.")
        self._seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def expire(self) -> None:
        """End the work at its next step. Any thread may call this."""
        self._seconds, self._end = None, -math.inf

    def check(self) -> None:
        if not self.remaining:
            raise self.error()

    def error(self) -> VeilError:
        ended = f"The timeout of {self._seconds:g} s ran out." if self._seconds else "The call was cancelled."
        return VeilError(Reason.TIMED_OUT, ended, "Allow more time, or run `veilml doctor`.")

    def limit(self, seconds: float) -> float:
        """The timeout for one step that would otherwise have so many seconds."""
        self.check()
        return min(seconds, self.remaining)


NEVER = Deadline()
