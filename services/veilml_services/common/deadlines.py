"""Cancels calls that stall or run too long, whatever deadline their callers set."""

from dataclasses import dataclass, field
from time import monotonic

import grpc

from veilml_core.errors import Reason
from veilml_services.common import metrics
from veilml_services.settings import ServiceSettings

TICK_SECONDS = 0.1
SILENT_SECONDS = 2.0
PAUSED_SECONDS = 5.0  # for a call that has sent something, and may only be on a slow link


@dataclass(slots=True)
class Pace:
    start: float = field(default_factory=monotonic)
    last: float = 0.0  # when its last message passed, if any has
    awaits_request: bool = False
    awaits_reader: bool = False


class Deadlines:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._suspects: set[str] = set()
        self._suspected_at = 0.0
        self.active: dict[grpc.ServicerContext, Pace] = {}

    def enforce(self) -> None:
        now, silent = monotonic(), {}
        for context, pace in self.active.copy().items():
            stalled = now - (pace.last or pace.start) > self._settings.stall_seconds
            if stalled or now - pace.start > self._settings.max_call_seconds:
                _cancel(context)
            elif not pace.last or pace.awaits_request or pace.awaits_reader:
                silent[context] = pace
        if now - self._suspected_at > self._settings.stall_seconds or len(self._suspects) > 10_000:
            self._suspects.clear()
        if len(silent) > max(2, self._settings.threads // 2):
            self._shed(silent, now)

    def _shed(self, silent: dict[grpc.ServicerContext, Pace], now: float) -> None:
        """Calls that wait for callers hold most threads. Their connections' queued calls get less time."""
        for context, pace in silent.items():
            patience = PAUSED_SECONDS if pace.last else SILENT_SECONDS
            if now - (pace.last or pace.start) > (
                TICK_SECONDS / 2 if context.peer() in self._suspects else patience
            ):
                self._suspects.add(context.peer())
                self._suspected_at = now
                _cancel(context)


def _cancel(context: grpc.ServicerContext) -> None:
    if context.is_active():
        metrics.REFUSALS.labels(Reason.TIMED_OUT.name).inc()
        context.cancel()
