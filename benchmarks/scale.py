"""One large k-means job on two Ray clusters: each process's memory and CPU time, and each worker's bytes.

Everything runs on this machine, so the times on more workers are estimates from CPU time.
"""

import argparse
import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import psutil

import veilml
from benchmarks.measures import check
from benchmarks.peak_memory import peak_megabytes
from tests.core.integer_kmeans import integer_kmeans
from tests.scale.clusters import RayCluster, use_ray
from tests.servers import eventually

COLUMNS, CLUSTERS = 4, 5
ESTIMATED_WORKERS = (16, 64)


class Watch:
    """Samples processes, since workers and drivers end with their job."""

    def __init__(self, processes: Callable[[], Iterable[tuple[str, psutil.Process]]]) -> None:
        self.megabytes: defaultdict[str, float] = defaultdict(float)
        self._seconds: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self._processes, self._over = processes, threading.Event()
        self._sample()
        self._before = {name: sum(own.values()) for name, own in self._seconds.items()}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._over.set()
        self._thread.join()

    def cpu_seconds(self, name: str) -> float:
        return sum(self._seconds[name].values()) - self._before.get(name, 0)

    def _run(self) -> None:
        while not self._over.wait(0.5):
            self._sample()

    def _sample(self) -> None:
        for name, process in self._processes():
            with suppress(psutil.Error, OSError, IndexError):  # it has just ended
                self.megabytes[name] = max(self.megabytes[name], peak_megabytes(process.pid))
                self._seconds[name][process.pid] = sum(process.cpu_times()[:2])


def _processes(pair: Any, clusters: list[RayCluster]) -> Iterable[tuple[str, psutil.Process]]:
    for server, stack, cluster in zip(("north", "south"), pair.stacks, clusters, strict=True):
        yield f"{server} model-store", psutil.Process(stack.processes["model-store"].pid)
        runner = psutil.Process(stack.processes["protocol-runner"].pid)
        for process in (runner, *runner.children()):
            yield f"{server} runner and its Ray driver", process
        workers = cluster.workers()
        for process in cluster.processes():
            yield f"{server} {'workers' if process in workers else 'Ray itself'}", process


def _worker_reports(runner: Any) -> list[dict[str, Any]]:
    return [json.loads(line) for line in runner.log().splitlines() if '"worker ended"' in line]


def measure(rows: int, workers: int) -> None:
    points = np.random.default_rng(0).random((rows, COLUMNS))
    bounds = {f"x{column}": (0, 1) for column in range(COLUMNS)}
    with RayCluster(workers) as north, RayCluster(workers) as south, veilml.local_pair() as pair:
        clusters = [north, south]
        for cluster in clusters:
            cluster.wait_until_ready()
        runners = [use_ray(*side, workers) for side in zip(pair.stacks, clusters, strict=True)]
        owner = pair.register("alice")
        job = owner.propose(veilml.KMeans(CLUSTERS, init=points[:CLUSTERS], max_iter=1), bounds, ["alice"])
        owner.join(job, points)
        watch, start = Watch(lambda: _processes(pair, clusters)), time.perf_counter()
        result = owner.result(job)
        seconds = time.perf_counter() - start
        time.sleep(0.5)  # for one more sample
        watch.stop()
        reports = [eventually(lambda runner=runner: _worker_reports(runner)) for runner in runners]

    on_grid = result.job.terms.grid.encode(points).T
    check(result.labels_, integer_kmeans(on_grid, on_grid[:CLUSTERS], 1)[1])
    print(f"{rows:,} x {COLUMNS}, K = {CLUSTERS}, one iteration and the labels, {workers} workers a server")
    print(f"From the join to the exact result: {seconds:.1f} s and {result.job.bytes / 1e9:.2f} GB")
    for name, megabytes in sorted(watch.megabytes.items()):
        print(f"{name}: {watch.cpu_seconds(name):.1f} s of CPU, largest process {megabytes:.0f} MB")
    for server, own in zip(("north", "south"), reports, strict=True):
        for report in own:
            costs = f"{report['cpu_seconds']:.1f} s of CPU, {report['bytes'] / 1e6:.0f} MB sent and received"
            print(f"{server} worker {report['worker']}: {costs}")
        parallel = sum(report["cpu_seconds"] for report in own)
        serial = watch.cpu_seconds(f"{server} runner and its Ray driver")
        print(f"{server} runner's share of its and its workers' CPU: {serial / (serial + parallel):.1%}")
        store = watch.cpu_seconds(f"{server} model-store")
        for count in ESTIMATED_WORKERS:
            estimate = serial + max(parallel / count, store)
            print(
                f"{server}, estimate for {count} workers, one model-store and a fast link: {estimate:.1f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--workers", type=int, default=2, help="at each server")
    measure(**vars(parser.parse_args()))
