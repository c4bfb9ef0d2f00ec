"""The second half of an iteration: move the centroids to the means that the tallies give."""

from functools import partial

import numpy as np

from veilml_core.clustering.assigning import Tallies
from veilml_core.clustering.circuits import Pair, added, below, compute, xored
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import Run
from veilml_core.garbling.arithmetic import all_set, divide, select, subtract
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.party import Party
from veilml_core.ring import Bits, ring


def update(party: Party, setting: Setting, run: Run, tallies: Tallies) -> Run:
    """The run one iteration on. Both sides learn one bit: whether it has settled.

    Means are rounded to nearest, and an empty cluster keeps its centroid.
    """
    circuit = partial(_move, setting)
    centroids, small, settled = compute(party, circuit, _totals(setting, tallies), run.centroids)
    return Run(run.iteration + 1, bool(party.open(settled)[0]), centroids, small)


def means(party: Party, setting: Setting, centroids: Bits, tallies: Tallies) -> list[Bits]:
    """As `update`, but it opens nothing: XOR shares of the new centroids, and of which clusters are small."""
    return compute(party, partial(_means, setting), _totals(setting, tallies), centroids)


def _totals(setting: Setting, tallies: Tallies) -> Bits:
    counts = tallies.counts[:, None]
    # round(sum / count) = ((2 sum + count) >> 1) // count
    return ring(setting.sum_width).to_bits(np.hstack([2 * tallies.sums + counts, counts]))


def _means(setting: Setting, gates: Gates, totals: Pair, centroids: Pair) -> list[Wires]:
    bits = added(gates, totals)
    dividends, counts = bits[1:, :, :-1], bits[: setting.count_width, :, -1:]
    quotients = divide(gates, dividends, counts.repeat(setting.columns, axis=2))
    is_empty = all_set(gates, gates.not_(counts))
    is_small = below(gates, counts[:, :, 0], setting.min_cluster_size)
    return [select(gates, is_empty, quotients, xored(centroids)), is_small]


def _move(setting: Setting, gates: Gates, totals: Pair, centroids: Pair) -> list[Wires]:
    new, is_small = _means(setting, gates, totals, centroids)
    return [new, is_small, _settled(gates, xored(centroids), new, setting.tol_steps)]


def _settled(gates: Gates, old: Wires, new: Wires, tol_steps: int) -> Wires:
    """[1]: whether no coordinate has moved by more than the tolerance."""
    if tol_steps:
        # Both differences are taken, and the one that is not negative counts.
        gaps, negative = subtract(gates, np.stack([new, old], axis=1), np.stack([old, new], axis=1))
        moved = gates.and_(gates.not_(negative), gates.not_(below(gates, gaps, tol_steps + 1)))
    else:
        moved = new ^ old
    return all_set(gates, gates.not_(moved).reshape(-1, 1, moved.shape[-1]))
