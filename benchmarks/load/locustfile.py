"""Users that each hold a connection and a session, and classify without pause through the SDK.

`python -m benchmarks.load` writes the plan that this reads, and reads the result that this writes.
All users open their sessions first, and only then does the measured time begin.
"""

import itertools
import json
import os
import threading
import time
from array import array
from collections import Counter
from pathlib import Path
from typing import Any

import gevent  # type: ignore[import-untyped]
import locust
from grpc.experimental.gevent import init_gevent

import veilml
from benchmarks.load import meter
from benchmarks.load.workload import workload
from veilml.token import Token
from veilml_core.errors import VeilError

PLAN_FILE = Path(os.environ["VEILML_LOAD_PLAN"])
PLAN = json.loads(PLAN_FILE.read_bytes())
TOKEN = Token.from_bytes(PLAN["token"].encode())
WORK = workload()
READINGS = 30

init_gevent()
gevent.get_hub().threadpool.maxsize = PLAN["users"] + 16  # gRPC waits for each call in a thread of this pool


class Run:
    """What the users share."""

    def __init__(self) -> None:
        self.numbers, self.ready = itertools.count(), 0
        self.opening = threading.Semaphore(8)
        self.all_ready, self.go, self.over = threading.Event(), threading.Event(), False
        self.seconds, self.calls_by_user = array("f"), [0] * PLAN["users"]
        self.errors: Counter[str] = Counter()
        self.wrong_labels = 0

    def conduct(self, environment: Any) -> None:
        try:
            PLAN_FILE.with_name("result.json").write_text(json.dumps(self._measure()))
        finally:
            environment.runner.quit()

    def _measure(self) -> dict[str, Any]:
        self.all_ready.wait()
        readings, own_cpu = [meter.read(PLAN["monitors"])], time.process_time()
        self.go.set()
        end = readings[0].time + PLAN["seconds"]
        while (left := end - time.monotonic()) > 0:
            gevent.sleep(min(left, max(1, PLAN["seconds"] / READINGS)))
            readings.append(meter.read(PLAN["monitors"]))
        self.over = True
        first, last = readings[0], readings[-1]
        seconds, rows = last.time - first.time, len(self.seconds) * PLAN["rows"]
        result = {
            "users": PLAN["users"],
            "seconds": round(seconds, 1),
            "rows": rows,
            "rows_per_second": round(rows / seconds, 1),
            "latency_ms": meter.percentiles(self.seconds),
            "fewest_calls_of_a_user": min(self.calls_by_user),
            "wrong_labels": self.wrong_labels,
            "errors": dict(self.errors),
            "generator_cores": round((time.process_time() - own_cpu) / seconds, 2),
        }
        if PLAN["monitors"]:
            result["runner"] = {
                "cores": round((last.cpu_seconds - first.cpu_seconds) / seconds, 2),
                "cpu_ms_per_row": meter.cpu_milliseconds_each(first, last, "rows"),
                "cpu_ms_per_session": meter.cpu_milliseconds_each(BEFORE, first, "sessions"),
                "busy_refusals": int(last.busy - BEFORE.busy),
                "memory": meter.memory(readings),
            }
        return result


RUN, BEFORE = Run(), meter.read(PLAN["monitors"])


@locust.events.test_start.add_listener  # type: ignore[untyped-decorator]
def _start(environment: Any, **_: Any) -> None:
    gevent.spawn(RUN.conduct, environment)


class Classifying(locust.User):
    def on_start(self) -> None:
        self.number = next(RUN.numbers)
        self.position = 97 * self.number
        credential = PLAN["credentials"][self.number % len(PLAN["credentials"])]
        with RUN.opening:
            client = veilml.connect(
                PLAN["address"], PLAN["ca_file"], credential=credential, runner=PLAN["runner"]
            )
            self.classifier = client.classifier(TOKEN)
            self._classify()
        RUN.ready += 1
        if RUN.ready == PLAN["users"]:
            RUN.all_ready.set()
        RUN.go.wait()

    @locust.task
    def classify(self) -> None:
        start = time.perf_counter()
        problem = self._classify()
        seconds = time.perf_counter() - start
        if not (problem or RUN.over):
            RUN.seconds.append(seconds)
            RUN.calls_by_user[self.number] += 1
        self.environment.events.request.fire(
            request_type="veilml",
            name="predict",
            response_time=1000 * seconds,
            response_length=0,
            exception=problem,
        )
        if problem:
            gevent.sleep(0.1)

    def _classify(self) -> str | None:
        self.position = (self.position + PLAN["rows"]) % (len(WORK.rows) - PLAN["rows"] + 1)
        span = slice(self.position, self.position + PLAN["rows"])
        try:
            wrong = int((self.classifier.predict(WORK.rows[span]) != WORK.labels[span]).sum())
        except Exception as error:
            name = error.reason.name if isinstance(error, VeilError) else type(error).__name__
            RUN.errors[name] += 1
            return name
        RUN.wrong_labels += wrong
        return "wrong label" if wrong else None
