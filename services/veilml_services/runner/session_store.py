"""Where sealed sessions wait between calls, and where small payments are remembered."""

import threading
from collections import OrderedDict
from time import monotonic
from typing import Protocol

from veilml_services.common.logs import log
from veilml_services.settings import RunnerSettings

_ENTRY_BYTES = 256  # Python's own cost of an entry


class SessionStore(Protocol):
    def put(self, session_id: bytes, value: bytes, seconds: int) -> None:
        """Keep the value for so long. It may be lost sooner."""

    def take(self, session_id: bytes) -> bytes | None:
        """Remove and return the value. Of calls at the same time, only one gets it."""

    def mark(self, key: bytes, seconds: int) -> bool:
        """Remember a key for so long, unless it is there already. Returns whether it was new."""

    def holds(self, key: bytes) -> bool: ...

    def check(self) -> None:
        """Raise a VeilError unless the store answers."""


def open_session_store(settings: RunnerSettings) -> SessionStore:
    if settings.redis_url.get_secret_value():
        from veilml_services.runner.redis_store import RedisSessionStore

        return RedisSessionStore(settings)
    log.warning("VEILML_REDIS_URL is not set: sessions stay in this runner's memory, so run only one")
    return MemorySessionStore(settings.session_memory_bytes)


class MemorySessionStore:
    """When it is full, the session that has waited longest goes, and its client opens another."""

    def __init__(self, max_bytes: int) -> None:
        self._free = max_bytes
        self._entries: OrderedDict[bytes, tuple[float, bytes]] = OrderedDict()
        self._lock = threading.RLock()

    def put(self, session_id: bytes, value: bytes, seconds: int) -> None:
        now = monotonic()
        with self._lock:
            self._remove(session_id)
            self._entries[session_id] = now + seconds, value
            self._free -= len(value) + _ENTRY_BYTES
            while len(self._entries) > 1:
                oldest = next(iter(self._entries))
                if self._free >= 0 and self._entries[oldest][0] > now:
                    break
                self._remove(oldest)

    def take(self, session_id: bytes) -> bytes | None:
        with self._lock:
            entry = self._remove(session_id)
        return entry[1] if entry and entry[0] > monotonic() else None

    def mark(self, key: bytes, seconds: int) -> bool:
        with self._lock:
            if self.holds(key):
                return False
            self.put(key, b"", seconds)
            return True

    def holds(self, key: bytes) -> bool:
        entry = self._entries.get(key)
        return entry is not None and entry[0] > monotonic()

    def check(self) -> None:
        """Memory always answers."""

    def _remove(self, session_id: bytes) -> tuple[float, bytes] | None:
        if entry := self._entries.pop(session_id, None):
            self._free += len(entry[1]) + _ENTRY_BYTES
        return entry
