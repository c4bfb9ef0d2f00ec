"""Use of the cores. Big-number, curve, AES and NumPy calls release the GIL, so threads suffice."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores(cpu_limit: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores that this process may run on, or its container's CPU limit if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no cgroup, or its quota reads "max"
        quota, period = map(int, cpu_limit.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


CORES = usable_cores()
# Threads that may run NumPy at once. Between calls they queue for the GIL, so more gain nothing.
WORKERS = max(1, min(4, CORES // 2))


@lru_cache(maxsize=1)
def _threads_of(process_id: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked child inherits a pool's records but not its threads.

    Threads are made only as needed, and kept: a new one would start on a cold heap of its own.
    """
    return ThreadPoolExecutor(4096, "veilml")


def submit(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Run a function on another thread, at once."""
    return _threads_of(os.getpid()).submit(function, *arguments)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    waiting = enumerate(items)  # shared, so that a thread that starts late or runs slowly takes fewer

    def work() -> dict[int, Result]:
        return {index: function(item) for index, item in waiting}

    helpers = [submit(work) for _ in range(min(CORES, len(items)) - 1)]
    results = work()
    for helper in helpers:
        results |= helper.result()
    return [results[index] for index in range(len(items))]


@cache
def keep_large_blocks() -> None:
    """Have glibc reuse freed arrays, where it would otherwise return them and fault them in afresh.

    It raises its thresholds for that to the size of the largest block that it has seen freed.
    """
    bytes(31 << 20)


class FairSemaphore:
    """A semaphore that admits in order of arrival, so that long work cannot starve short work."""

    def __init__(self, places: int) -> None:
        self._places, self._lock = places, threading.Lock()
        self._queue: deque[threading.Lock] = deque()

    def acquire(self) -> None:
        with self._lock:
            if self._places:
                self._places -= 1
                return
            turn = threading.Lock()
            turn.acquire()
            self._queue.append(turn)
        turn.acquire()

    def release(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popleft().release()
            else:
                self._places += 1

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
