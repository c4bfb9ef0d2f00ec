"""The noise of a differentially private job, and its accounting. OpenDP draws the one and does the other.

Neighbouring tables differ in one row's values. Measured from the centre of the bounds, a row is at most a
radius R away. If it stays in its cluster, the sums move by at most 2R. If it changes cluster, two sums move
by at most R each, and two counts by 1. So with a deviation of 2R z on the sums and 2z on the counts, an
iteration is a Gaussian mechanism of sensitivity 1 and deviation z either way, and costs 1 / (2 z^2) in
zero-concentrated differential privacy, in which costs add up.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.clustering.setting import Privacy

_LAST_ITERATIONS_WEIGHT = 2  # its noise is what the owners see, so it gets more of the budget


@dataclass(frozen=True)
class Noise:
    """What one server adds in one iteration. Each server's alone is enough for the whole guarantee."""

    centre: tuple[int, ...]
    sum_deviation: float
    count_deviation: float

    @classmethod
    def of_iteration(cls, privacy: Privacy, iteration: int, iterations: int) -> "Noise":
        """`iteration` counts from 1."""
        weight = _LAST_ITERATIONS_WEIGHT if iteration == iterations else 1
        part_of_budget = weight / (iterations - 1 + _LAST_ITERATIONS_WEIGHT)
        multiplier = _multiplier(privacy.epsilon, privacy.delta) / math.sqrt(part_of_budget)
        centre = tuple((extent + 1) // 2 for extent in privacy.extents)
        radius = math.hypot(*centre)
        return cls(centre, 2 * radius * multiplier, 2 * multiplier)

    def draw(self, clusters: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For the sums [cluster, column], and for the counts.

        The sums' own noise is for sums measured from the centre. Adding the centre for each row that the
        counts' noise invents turns it into noise for the plain sums.
        """
        on_counts = _sample(self.count_deviation, clusters)
        on_centred_sums = _sample(self.sum_deviation, clusters * len(self.centre)).reshape(clusters, -1)
        return on_centred_sums + on_counts[:, None] * self.centre, on_counts


@lru_cache(64)
def _multiplier(epsilon: float, delta: float) -> float:
    """The least deviation at which one Gaussian mechanism of sensitivity 1 keeps within the whole budget."""
    from opendp.combinators import make_fix_delta, make_zCDP_to_approxDP
    from opendp.mod import binary_search

    def suffices(deviation: float) -> bool:
        spent, _ = make_fix_delta(make_zCDP_to_approxDP(_gaussian(deviation)), delta).map(1.0)
        return bool(spent <= epsilon)

    # The margin covers the rounding of the few float operations that scale it.
    return float(binary_search(suffices, bounds=(0.05, 1e6))) * (1 + 1e-9)


def _sample(deviation: float, count: int) -> NDArray[np.int64]:
    return np.array(_gaussian(deviation)([0] * count), np.int64)


def _gaussian(deviation: float) -> Any:
    """On integers, OpenDP's Gaussian is the discrete one, sampled exactly."""
    from opendp import domains, measurements, metrics, mod  # only a private job loads it

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), deviation)
