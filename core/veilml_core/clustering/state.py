"""One server's shares between iterations."""

from dataclasses import dataclass

from veilml_core.clustering.setting import MAX_ITER
from veilml_core.ring import Bits, Elements, ring

ITERATION_RING = ring(MAX_ITER.bit_length())


@dataclass(frozen=True, repr=False)
class Run:
    """A run under way. Both sides know its first two fields, and hold XOR shares of the others."""

    iteration: int
    settled: bool
    centroids: Bits  # [bit, cluster, column]
    small: Bits  # whether each centroid came from too few rows


@dataclass(frozen=True, repr=False)
class FinishedRun:
    """Shares throughout, so that neither side can tell which run it is."""

    centroids: Bits
    small: Bits
    iterations: Bits
    cost: Elements  # [1], additive: the inertia less the rows' squared norms


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """Two servers' checkpoints fit together only if they come from the same step of the same attempt."""

    finished_runs: int
    last_iterations: int  # of the run that finished last
    run: Run | None  # none between runs
    best: FinishedRun | None


START = Checkpoint(0, 0, None, None)
