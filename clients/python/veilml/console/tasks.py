"""Work that goes on in the background, whether or not a page is watching."""

import copy
import secrets
import sys
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from veilml.console.forms import Form
from veilml_core.errors import InputError, Reason, VeilError

KEPT = 20  # of each kind
MAX_RUNNING = 8
CLOSING_SECONDS = 10.0


def unexpected(error: BaseException) -> VeilError:
    """Report a fault to the terminal, without its message, which might quote a row."""
    if isinstance(error, MemoryError):
        return InputError("This machine ran out of memory.", "Use a smaller file or model.")
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"This machine could not do that: {error.strerror}.")
    print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
    return VeilError(Reason.INTERNAL, "The console met a fault of its own.", "Its terminal shows where.")


class Task:
    def __init__(self, title: str, form: Form, path: str) -> None:
        self.id = secrets.token_hex(8)
        self.title, self.form, self.path, self.next_url = title, form, path, ""
        self.started = datetime.now(UTC)
        self.state = "running"  # then "done" or "failed"
        self.stage, self.unit, self.done, self.total = "Starting", "", 0, 0
        self.result: Any = None
        self.download: Path | None = None
        self._stopping, self._ended = threading.Event(), threading.Event()

    @property
    def url(self) -> str:
        return self.next_url if self.state == "done" and self.next_url else f"{self.path}?task={self.id}"

    @property
    def edit_url(self) -> str:
        """Its form again, filled in as it was."""
        return f"{self.path}?task={self.id}&edit=1"

    @property
    def summary(self) -> str:
        counted = self.unit and self.total
        return f"{self.stage}: {self.done:,} of {self.total:,} {self.unit}" if counted else f"{self.stage}…"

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
        if self._stopping.is_set():
            raise VeilError(Reason.FORBIDDEN, "You stopped this.")

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def run(self, work: Callable[["Task"], object]) -> None:
        with self.form.attempt():
            try:
                self.result = work(self)
            except VeilError:
                raise
            except Exception as error:
                raise unexpected(error) from None
        self.state = "failed" if self.form.errors else "done"
        self._ended.set()


class Tasks:
    def __init__(self) -> None:
        self._kinds: defaultdict[str, deque[Task]] = defaultdict(deque)
        self._lock = threading.Lock()

    def all(self) -> list[Task]:
        with self._lock:
            tasks = [task for kind in self._kinds.values() for task in kind]
        return sorted(tasks, key=lambda task: task.started, reverse=True)

    def running(self) -> list[Task]:
        return [task for task in self.all() if task.state == "running"]

    def get(self, task_id: str) -> Task | None:
        return next((task for task in self.all() if task.id == task_id), None)

    def start(self, task: Task, kind: str, work: Callable[[Task], object]) -> None:
        if len(self.running()) >= MAX_RUNNING:
            raise VeilError(Reason.BUSY, f"{MAX_RUNNING} tasks are running.", "Wait for one, or stop one.")
        with self._lock:
            kept = self._kinds[kind]
            kept.append(task)
            # Labels in a file cost budget, so they stay.
            for old in [old for old in kept if old.state != "running" and not old.download][:-KEPT]:
                kept.remove(old)
        threading.Thread(target=task.run, args=(work,), daemon=True).start()

    def close(self) -> None:
        """Give running work the time to clean up after itself, as an evaluation does on the stack."""
        deadline, running = time.monotonic() + CLOSING_SECONDS, self.running()
        for task in running:
            task.stop()
        for task in running:
            task.wait(max(0.0, deadline - time.monotonic()))
