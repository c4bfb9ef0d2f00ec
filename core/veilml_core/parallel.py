"""Spreads calls that release the GIL, such as big-number and curve arithmetic, over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    def run(span: Sequence[Item]) -> list[Result]:
        return [function(item) for item in span]

    size = -(-len(items) // CORES)
    if size == len(items):
        return run(items)
    with ThreadPoolExecutor(CORES - 1) as pool:
        others = pool.map(run, [items[start : start + size] for start in range(size, len(items), size)])
        return run(items[:size]) + [result for span in others for result in span]
