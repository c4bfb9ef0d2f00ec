"""The child process through which one attempt uses Ray. The runner itself never imports it.

Calls and answers come through the pipe that the command line names. See ray_workers.py.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import ray

from veilml_services.runner.jobs.spread.actor import ShardActor
from veilml_services.runner.jobs.spread.orders import Briefing

_CALLS_FOR_AN_ACTOR = 16  # its groups, and calls that a lost peer has left waiting


class Driver:
    def __init__(self) -> None:
        self._actors: list[Any] = []

    def connect(self, address: str) -> int:
        """The cluster's CPUs."""
        ray.init(address, log_to_driver=False)
        return int(ray.cluster_resources().get("CPU", 0))

    def create(self, count: int, briefing: Briefing) -> None:
        options = {
            "max_restarts": -1,
            "max_concurrency": _CALLS_FOR_AN_ACTOR,
            "scheduling_strategy": "SPREAD",
        }
        actor_class: Any = ray.remote(ShardActor)
        self._actors = [actor_class.options(num_cpus=1, **options).remote(briefing) for _ in range(count)]

    def greet(self, number: int) -> Any:
        return ray.get(self._actors[number].greet.options(max_task_retries=-1).remote())

    def run(self, number: int, sealed_order: bytes) -> Any:
        """Ray must not repeat this: a restarted actor needs a new pairing first."""
        return ray.get(self._actors[number].run.remote(sealed_order))

    def dismiss(self, number: int) -> None:
        ray.kill(self._actors[number])

    def leave(self) -> None:
        try:
            for number in range(len(self._actors)):
                self.dismiss(number)
        finally:
            os._exit(0)  # other threads may be waiting for Ray


def main() -> None:
    pipe, driver, sending = Connection(int(sys.argv[1])), Driver(), threading.Lock()

    def answer(number: int, method: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            reply = number, True, method(*arguments)
        except Exception as error:
            reply = number, False, type(error).__name__
        with sending:
            pipe.send(reply)

    threads = ThreadPoolExecutor(4096)
    try:
        while True:
            number, method, arguments = pipe.recv()
            threads.submit(answer, number, getattr(driver, method), arguments)
    finally:  # the runner has died
        driver.leave()


if __name__ == "__main__":
    main()
