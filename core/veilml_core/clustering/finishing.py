"""The end of a run and of a job: keep the best run, and blank its small clusters."""

from functools import partial

import numpy as np

from veilml_core.clustering.assigning import Tallies
from veilml_core.clustering.circuits import Pair, added, below, compute, xored
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import ITERATION_RING, FinishedRun, Run
from veilml_core.clustering.summary import Summary
from veilml_core.conversions import widen
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.party import Party
from veilml_core.ring import XOR, Bits, Elements, ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative


def cost(party: Party, setting: Setting, centroids: Bits, tallies: Tallies) -> Elements:
    """[1]: shares of the inertia less the rows' squared norms, from the tallies that the centroids give.

    That is the sum of c(count * c - 2 * sum) over all coordinates. Neither side learns anything.
    """
    wide = setting.inertia_ring
    places = np.arange(setting.bits)[:, None, None]

    def times_centroids(values: Elements) -> Elements:
        shifted = wide.shift_left(np.broadcast_to(values, centroids.shape), places)
        return wide.sum(times_bit(party, centroids, (wide, shifted[None]))[0][0], 0)

    narrow = np.hstack([tallies.sums, tallies.counts[:, None]])
    widened = widen(party, narrow, ring(setting.sum_width), wide)
    sums, counts = widened[:, :-1], widened[:, -1:]
    terms = times_centroids(wide.subtract(times_centroids(counts), wide.add(sums, sums)))
    return wide.sum(terms.reshape(1, -1), 1)


def close_run(run: Run, run_cost: Elements, first: bool) -> FinishedRun:
    """The number of iterations becomes a share, so that it cannot tell which run was the best."""
    iterations = ITERATION_RING.to_bits(np.array([run.iteration if first else 0], np.uint32))[:, 0]
    return FinishedRun(run.centroids, run.small, iterations, run_cost)


def keep_better(party: Party, setting: Setting, best: FinishedRun, new: FinishedRun) -> FinishedRun:
    """The run of lower cost, or `best` on a tie. Neither side learns which it is."""
    wide = setting.inertia_ring
    gain = wide.subtract(new.cost, best.cost)
    pairs = [(best.centroids, new.centroids), (best.small, new.small), (best.iterations, new.iterations)]
    differences = [(XOR, (kept ^ other).reshape(-1, 1)) for kept, other in pairs]
    *changes, gained = times_bit(party, is_negative(party, wide, gain), *differences, (wide, gain[None]))
    centroids, small, iterations = (
        kept ^ (change.reshape(kept.shape) & 1) for (kept, _), change in zip(pairs, changes, strict=True)
    )
    return FinishedRun(centroids, small, iterations, wide.add(best.cost, gained[0]))


def summarize(
    party: Party, setting: Setting, best: FinishedRun, tallies: Tallies, norms: Elements
) -> Summary:
    """Shares of what the owners get, from the final labels' tallies and the rows' total squared norm.

    Neither side learns anything, and the summary holds no share of what the terms do not show.
    """
    wide, counts = setting.inertia_ring, ring(setting.count_width).to_bits(tallies.counts)
    inputs = [counts, best.centroids, best.small]
    if setting.show_inertia:
        inputs.append(wide.to_bits(wide.add(norms, cost(party, setting, best.centroids, tallies))))
    centroids, blank, sizes, *inertia = compute(party, partial(_blank_small, setting), *inputs)
    return Summary.from_bits(
        centroids,
        blank,
        best.iterations,
        sizes if setting.show_sizes else None,
        inertia[0] if inertia else None,
    )


def _blank_small(
    setting: Setting, gates: Gates, counts: Pair, centroids: Pair, was_small: Pair, *inertia: Pair
) -> list[Wires]:
    """The centroids, which clusters are blank, the sizes and any inertia. Blank clusters get zeros.

    A cluster is blank if it is small now, or was when its centroid was computed.
    """
    sizes = added(gates, counts)
    is_small = below(gates, sizes, setting.min_cluster_size)
    shown = gates.and_(gates.not_(is_small), gates.not_(xored(was_small)))
    outputs = [gates.and_(shown[:, None], xored(centroids)), gates.not_(shown), gates.and_(shown, sizes)]
    return outputs + [added(gates, shares) for shares in inertia]
