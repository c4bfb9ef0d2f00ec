"""The runner's handles on the Ray actors of one attempt.

Ray's driver runs in a child process. Ray ends a driver whose cluster has gone, and a runner must live on.
Orders and reports hold shares, so they cross Ray only in a box that the runner and one actor alone can open.
"""

import itertools
import multiprocessing
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

from nacl.public import Box, PrivateKey, PublicKey

from veilml_common.concurrency import submit
from veilml_core.errors import Reason, VeilError
from veilml_services.runner.jobs.spread.orders import Briefing, Order, Report, Worker
from veilml_services.settings import RunnerSettings

CONNECT_SECONDS = 60.0
FIRST_WORKER_SECONDS = 300.0  # an autoscaler may have to add a node
OTHER_WORKERS_SECONDS = 30.0
_EXIT_SECONDS = 5.0
_DRIVER = "veilml_services.runner.jobs.spread.ray_driver"


class RayWorkers:
    def __init__(self, settings: RunnerSettings, peer_ca: bytes) -> None:
        self._settings, self._key = settings, PrivateKey.generate()
        tls_dir, public_key = settings.tls_dir.absolute(), bytes(self._key.public_key)
        self._briefing = Briefing(tls_dir, settings.store_address, peer_ca, public_key)
        self._workers: list[_RayWorker] = []
        self._driver = _Driver()

    def start(self) -> list[Worker]:
        """The workers that Ray could place, without those that take long to follow the first."""
        settings = self._settings
        try:
            cpus = self._driver.call("connect", settings.ray_address).result(CONNECT_SECONDS)
        except (VeilError, TimeoutError):
            hint = "Check VEILML_RAY_ADDRESS, and that veilml[ray] is installed; see docs/ray.md."
            raise VeilError(Reason.UNREACHABLE, "A runner cannot reach its Ray cluster.", hint) from None
        count = settings.ray_workers or max(1, cpus // settings.max_jobs)
        self._driver.call("create", count, self._briefing).result()
        self._workers = [_RayWorker(self._driver, number, self._key) for number in range(count)]
        starts = [worker.address() for worker in self._workers]
        if not wait(starts, FIRST_WORKER_SECONDS, FIRST_COMPLETED).done:
            raise VeilError(Reason.BUSY, "A runner's Ray cluster has no CPU for a worker.", "Add a node.")
        started = wait(starts, OTHER_WORKERS_SECONDS).done
        for start in started:
            start.result()  # a worker that is set up wrongly says how
        return [worker for worker, start in zip(self._workers, starts, strict=True) if start in started]

    def keep(self, needed: Sequence[Worker]) -> None:
        """Give the other workers' CPUs back."""
        for number, worker in enumerate(self._workers):
            if worker not in needed:
                self._driver.call("dismiss", number)

    def close(self) -> None:
        self._driver.close()


class _RayWorker:
    def __init__(self, driver: "_Driver", number: int, key: PrivateKey) -> None:
        self._driver, self._number, self._key = driver, number, key
        self._box: Box | None = None

    def address(self) -> Future[str]:
        return submit(self._greet)

    def run(self, order: Order) -> Future[Report]:
        return submit(self._run, order)

    def _greet(self) -> str:
        """An actor draws a new key whenever Ray restarts it."""
        address, public_key = _unless_error(self._driver.call("greet", self._number).result())
        self._box = Box(self._key, PublicKey(public_key))
        return address

    def _run(self, order: Order) -> Report:
        box = self._box
        assert box
        sealed = self._driver.call("run", self._number, bytes(box.encrypt(pickle.dumps(order)))).result()
        return _unless_error(pickle.loads(box.decrypt(sealed)))


def _unless_error(answer: Any) -> Any:
    if isinstance(answer, VeilError):
        raise answer
    return answer


class _Driver:
    """Calls the methods of `ray_driver.Driver`. The child and its actors never outlive the runner."""

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", _DRIVER, str(theirs.fileno())]
            # Ray's own messages are in its cluster's logs. Here they would break the log's format.
            self._child = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._waiting: dict[int, Future[Any]] | None = {}  # None once the child has gone
        submit(self._read_answers)

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        answer: Future[Any] = Future()
        with self._lock:
            if self._waiting is None:
                answer.set_exception(_lost())
                return answer
            self._waiting[number := next(self._numbers)] = answer
            with suppress(OSError):  # the reader fails the call
                self._pipe.send((number, method, arguments))
        return answer

    def close(self) -> None:
        self.call("leave")
        submit(self._reap)

    def _reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_SECONDS)
        self._child.kill()
        self._child.wait()

    def _read_answers(self) -> None:
        waiting = self._waiting
        assert waiting is not None
        with suppress(EOFError, OSError):
            while True:
                number, succeeded, value = self._pipe.recv()
                answer = waiting.pop(number)
                if succeeded:
                    answer.set_result(value)
                else:
                    answer.set_exception(_lost(value))
        with self._lock:
            self._waiting = None
            self._pipe.close()
        for answer in waiting.values():
            answer.set_exception(_lost())


def _lost(cause: str = "its driver ended") -> VeilError:
    return VeilError(Reason.UNREACHABLE, f"A Ray worker was lost ({cause}).", "See docs/ray.md.")
