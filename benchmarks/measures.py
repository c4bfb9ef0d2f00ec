"""What a benchmark records, and how it takes a time."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from uv import find_uv_bin

PEERS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Measure:
    work: str
    shape: str
    seconds: float
    bytes: float | None = None
    note: str = ""
    peer_seconds: float | None = None
    peer_bytes: float | None = None

    @property
    def speedup(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds


def rows_text(count: int) -> str:
    return f"{count:,} row{'s' * (count > 1)}"


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def check(labels: Any, expected: Any) -> None:
    if not np.array_equal(labels, expected):
        sys.exit("A label differs from the integer model's.")


def predict_seconds(classifier: Any, model: Any, requests: list[Any]) -> tuple[float, float]:
    """The median time of a request, and its mean bytes. Every label is checked."""
    traffic = classifier.traffic
    before = traffic.bytes_sent + traffic.bytes_received
    seconds, labels = zip(
        *[timed(lambda rows=rows: classifier.predict(rows)) for rows in requests], strict=True
    )
    integer_model = model.encode()
    for rows, got in zip(requests, labels, strict=True):
        check(got, integer_model.predict(rows))
    return statistics.median(seconds), (traffic.bytes_sent + traffic.bytes_received - before) / len(requests)


@cache
def run_peer(script: str, *flags: str, **options: object) -> dict[str, Any]:
    """The JSON line of a peer's script, run in the environment that its header pins."""
    arguments = [f"--{name}={value}" for name, value in options.items()]
    command = [find_uv_bin(), "run", "-q", "--script", str(PEERS / script), *flags, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr[-2000:]}")
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
