"""The public numbers of a job, and the widths that follow from them."""

import math
from dataclasses import dataclass
from enum import StrEnum

from veilml_core.best_of_k import Route
from veilml_core.clustering.grid import MAX_BITS, MIN_BITS
from veilml_core.errors import InputError, Reason
from veilml_core.products import DEFAULT_BASE
from veilml_core.ring import Ring, ring

MAX_CLUSTERS = 256
MAX_COLUMNS = 1024
MAX_COORDINATES = 1 << 13  # clusters times columns
MAX_ROWS = 1 << 27
MAX_CELLS = 1 << 32  # rows times columns
MAX_ITER = 10_000
MAX_N_INIT = 100
MAX_PRIVATE_ITER = 100  # with the least epsilon, noisy sums then still fit in a word
MIN_EPSILON, MAX_EPSILON = 0.001, 100
MIN_DELTA, MAX_DELTA = 1e-30, 0.01


@dataclass(frozen=True)
class Privacy:
    """A differential privacy guarantee, for tables that differ in one row's values."""

    epsilon: float
    delta: float
    extents: tuple[int, ...]  # each column's upper bound on the grid

    def __post_init__(self) -> None:
        if not MIN_EPSILON <= self.epsilon <= MAX_EPSILON:
            raise InputError(f"epsilon must be from {MIN_EPSILON} to {MAX_EPSILON}, not {self.epsilon}.")
        if not MIN_DELTA <= self.delta <= MAX_DELTA:
            raise InputError(f"delta must be from {MIN_DELTA} to {MAX_DELTA}, not {self.delta}.")


class ProductRoute(StrEnum):
    OT = "ot"
    LATTICE = "lattice"


@dataclass(frozen=True)
class Setting:
    """Parameters have the names that they have in `veilml.KMeans`. Making one checks it."""

    rows: int
    columns: int
    n_clusters: int
    bits: int = 16
    max_iter: int = 300
    tol_steps: int = 0  # a run ends when no coordinate moves by more steps of the grid
    n_init: int = 1
    min_cluster_size: int = 5
    base: int = DEFAULT_BASE
    route: Route | None = None
    products: ProductRoute | None = None  # like the route, chosen from the sizes unless it is given
    show_sizes: bool = False
    show_inertia: bool = False
    gives_labels: bool = True
    merge_small: bool = False  # small clusters give their rows to their neighbours at the end
    privacy: Privacy | None = None

    def __post_init__(self) -> None:
        for name, value, low, high in [
            ("number of clusters", self.n_clusters, 1, MAX_CLUSTERS),
            ("number of columns", self.columns, 1, MAX_COLUMNS),
            ("number of clusters times columns", self.n_clusters * self.columns, 1, MAX_COORDINATES),
            ("number of bits", self.bits, MIN_BITS, MAX_BITS),
            ("number of iterations", self.max_iter, 1, MAX_PRIVATE_ITER if self.privacy else MAX_ITER),
            ("number of runs", self.n_init, 1, MAX_N_INIT),
            ("minimum cluster size", self.min_cluster_size, 1, MAX_ROWS),
            ("tolerance in steps", self.tol_steps, 0, (1 << min(self.bits, MAX_BITS)) - 1),
        ]:
            if not low <= value <= high:
                raise InputError(f"The {name} must be from {low} to {high}, not {value}.")
        if self.base not in (2, 4, 8, 16):
            raise InputError(f"The base must be 2, 4, 8 or 16, not {self.base}.")
        if self.n_clusters > self.rows:
            raise InputError(
                f"There are {self.n_clusters} clusters but only {self.rows} rows.", "Ask for fewer."
            )
        if self.rows > self.max_rows:
            message = f"With {self.columns} columns, a job takes at most {self.max_rows:,} rows."
            raise InputError(message, "Use fewer columns or rows.", Reason.TOO_LARGE)

    @property
    def max_rows(self) -> int:
        return min(MAX_ROWS, MAX_CELLS // self.columns)

    @property
    def seeding_trials(self) -> int:
        """Candidates for each seed after the first, as in scikit-learn."""
        return 2 + int(math.log(self.n_clusters))

    @property
    def distance_width(self) -> int:
        """Holds the difference of two squared distances, with its sign."""
        return (self.columns * ((1 << self.bits) - 1) ** 2).bit_length() + 1

    @property
    def count_width(self) -> int:
        return self.rows.bit_length()

    @property
    def sum_width(self) -> int:
        """Holds twice a cluster's sum plus its count. So the top bit of a plain sum is clear."""
        return self.bits + self.count_width + 1

    @property
    def inertia_ring(self) -> Ring:
        """Holds the difference of two sums of squared distances over all rows. It may pass 64 bits."""
        return ring(self.distance_width + self.count_width)
