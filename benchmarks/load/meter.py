"""What the runners use, read from their own metrics."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

import numpy as np
from prometheus_client.parser import text_string_to_metric_families


@dataclass(frozen=True)
class Reading:
    """Summed over the runners, and all 0 if none is watched."""

    time: float
    cpu_seconds: float
    megabytes: float
    rows: float
    sessions: float
    busy: float


def read(monitors: Sequence[str]) -> Reading:
    totals: Counter[str] = Counter()
    for monitor in monitors:
        with closing(HTTPConnection(monitor, timeout=30)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        text = "\n".join(line for line in lines if not line.startswith("veilml_call"))
        for family in text_string_to_metric_families(text):
            totals.update(
                {sample.labels.get("reason", sample.name): sample.value for sample in family.samples}
            )
    return Reading(
        time.monotonic(),
        totals["process_cpu_seconds_total"],
        totals["process_resident_memory_bytes"] / 1e6,
        totals["veilml_rows_total"],
        totals["veilml_sessions_total"],
        totals["BUSY"],
    )


def cpu_milliseconds_each(first: Reading, last: Reading, what: str) -> float | None:
    count = getattr(last, what) - getattr(first, what)
    return round(1000 * (last.cpu_seconds - first.cpu_seconds) / count, 4) if count else None


def memory(readings: Sequence[Reading]) -> dict[str, Any]:
    """The trend is fitted to the second half, when the caches have filled."""
    seconds = np.array([reading.time for reading in readings]) - readings[0].time
    megabytes, half = np.array([reading.megabytes for reading in readings]), len(readings) // 2
    trend = 60 * np.polyfit(seconds[half:], megabytes[half:], 1)[0] if half >= 3 else None
    return {
        "first_mb": round(megabytes[0], 1),
        "last_mb": round(megabytes[-1], 1),
        "peak_mb": round(megabytes.max(), 1),
        "trend_mb_per_minute": None if trend is None else round(trend, 2),
        "seconds_and_mb": np.column_stack([seconds, megabytes]).round(1).tolist(),
    }


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    points = {"p50": 50, "p90": 90, "p99": 99, "max": 100} if seconds else {}
    return {name: round(1000 * float(np.percentile(seconds, point)), 2) for name, point in points.items()}
