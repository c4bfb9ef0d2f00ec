"""The exact float at which a monotone test first passes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from veilml.schema.document import Floats


def first_passing(test: Callable[[Floats], Any], count: int, furthest: float) -> Floats:
    """For `count` tests at once, within `furthest` of zero. A test that never passes gives `furthest`."""

    def floats(ranks: Any) -> Floats:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    high = np.full(count, furthest).view(np.int64)  # floats are ordered as their bits are
    low = -high
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        passed = test(floats(middle))
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return floats(high)
