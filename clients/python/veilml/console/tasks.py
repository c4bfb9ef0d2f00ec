"""Work that goes on in the background, whether or not a page is watching."""

import copy
import secrets
import sys
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from veilml.console.forms import Form
from veilml_core.errors import InputError, Reason, VeilError

KEPT = 20  # of each kind, since a result may hold a whole model
MAX_RUNNING = 8
CLOSING_SECONDS = 10.0


class State(StrEnum):
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"
    FAILED = "failed"


class Stopped(Exception):
    """Ends a task whose Stop button was pressed. Its text says what that leaves behind."""


def unexpected(error: BaseException) -> VeilError:
    """Report a fault to the terminal, without its message, which might quote a row."""
    if isinstance(error, MemoryError):
        return InputError("This machine ran out of memory.", "Use a smaller file or model.")
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"This machine could not do that: {error.strerror}.")
    print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
    return VeilError(Reason.INTERNAL, "The console met a fault of its own.", "Its terminal shows where.")


class Task:
    """`outcome` is its result in a few words. One that `is_paid` for with budget is never dropped."""

    def __init__(self, title: str, form: Form, path: str, query: Mapping[str, str]) -> None:
        self.id = secrets.token_hex(8)
        self.title, self.form, self.path, self.next_url = title, form, path, ""
        self._query = dict(query)
        self.started = datetime.now(UTC)
        self.state = State.RUNNING
        self.stage, self.unit, self.done, self.total = "Starting", "", 0, 0
        self.result: Any = None
        self.outcome, self.is_paid = "", False
        self.download: Path | None = None
        self._stopping, self._ended = threading.Event(), threading.Event()

    @property
    def url(self) -> str:
        return self.next_url if self.state is State.DONE and self.next_url else self._page(task=self.id)

    @property
    def edit_url(self) -> str:
        """Its form again, filled in as it was."""
        return self._page(task=self.id, edit="1")

    def _page(self, **query: str) -> str:
        return f"{self.path}?{urlencode(self._query | query)}"

    @property
    def summary(self) -> str:
        if self.is_stopping:
            return "Stopping…"
        counted = self.unit and self.total
        return f"{self.stage}: {self.done:,} of {self.total:,} {self.unit}" if counted else f"{self.stage}…"

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def snapshot(self) -> "Task":
        """A copy that cannot end while a page is being made from it."""
        return copy.copy(self)

    def begin(self, stage: str) -> None:
        self.progress(stage)(0, 0)

    def progress(self, stage: str, unit: str = "", *, stops: bool = True) -> Callable[[int, int], None]:
        def report(done: int, total: int) -> None:
            self.stage, self.unit, self.done, self.total = stage, unit, done, total
            if stops and (done < total or not total):
                self.stop_if_asked()

        return report

    def stop(self) -> None:
        self._stopping.set()

    def stop_if_asked(self) -> None:
        if self.is_stopping:
            raise Stopped

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def run(self, work: Callable[["Task"], object]) -> None:
        ending = State.FAILED
        with self.form.attempt():
            try:
                self.result, ending = work(self), State.DONE
            except Stopped as stop:
                self.outcome, ending = str(stop) or self.outcome, State.STOPPED
            except VeilError:
                raise
            except Exception as error:
                raise unexpected(error) from None
        self.state = ending
        self._ended.set()


class Tasks:
    def __init__(self) -> None:
        self.dropped = 0
        self._kinds: defaultdict[str, deque[Task]] = defaultdict(deque)
        self._by_id: dict[str, Task] = {}
        self._lock = threading.Lock()

    def all(self) -> list[Task]:
        """Newest first."""
        with self._lock:
            return list(reversed(self._by_id.values()))

    def running(self) -> list[Task]:
        return [task for task in self.all() if task.state is State.RUNNING]

    def get(self, task_id: str) -> Task | None:
        return self._by_id.get(task_id)

    def start(self, task: Task, kind: str, work: Callable[[Task], object]) -> None:
        if len(self.running()) >= MAX_RUNNING:
            raise VeilError(Reason.BUSY, f"{MAX_RUNNING} tasks are running.", "Wait for one, or stop one.")
        with self._lock:
            self._by_id[task.id] = task
            self._kinds[kind].append(task)
            self._drop_oldest(self._kinds[kind])
        threading.Thread(target=task.run, args=(work,), daemon=True).start()

    def _drop_oldest(self, tasks: deque[Task]) -> None:
        for old in [task for task in tasks if task.state is not State.RUNNING and not task.is_paid][:-KEPT]:
            tasks.remove(old)
            del self._by_id[old.id]
            self.dropped += 1

    def close(self) -> None:
        """Give running work the time to clean up after itself, as an evaluation does on the stack."""
        deadline, running = time.monotonic() + CLOSING_SECONDS, self.running()
        for task in running:
            task.stop()
        for task in running:
            task.wait(max(0.0, deadline - time.monotonic()))
