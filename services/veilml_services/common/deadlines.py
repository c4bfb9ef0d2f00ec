"""Cancels calls that stall or run too long, whatever deadline their callers set."""

from time import monotonic

import grpc

from veilml_core.errors import Reason
from veilml_services.common import metrics
from veilml_services.settings import ServiceSettings

TICK_SECONDS = 0.1
SILENT_SECONDS = 2.0


class Deadlines:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._suspects: set[str] = set()
        self._suspected_at = 0.0
        # When each call started, and when its last message passed (0 if none has).
        self.active: dict[grpc.ServicerContext, list[float]] = {}

    def enforce(self) -> None:
        now, silent = monotonic(), {}
        for context, (start, last) in self.active.copy().items():
            stalled = now - (last or start) > self._settings.stall_seconds
            if stalled or now - start > self._settings.max_call_seconds:
                _cancel(context)
            elif not last:
                silent[context] = now - start
        if now - self._suspected_at > self._settings.stall_seconds or len(self._suspects) > 10_000:
            self._suspects.clear()
        if len(silent) > max(2, self._settings.threads // 2):
            self._shed(silent, now)

    def _shed(self, silent: dict[grpc.ServicerContext, float], now: float) -> None:
        """Calls that have sent nothing hold most threads. Their connections' queued calls get less time."""
        for context, seconds in silent.items():
            if seconds > (TICK_SECONDS / 2 if context.peer() in self._suspects else SILENT_SECONDS):
                self._suspects.add(context.peer())
                self._suspected_at = now
                _cancel(context)


def _cancel(context: grpc.ServicerContext) -> None:
    if context.is_active():
        metrics.REFUSALS.labels(Reason.TIMED_OUT.name).inc()
        context.cancel()
