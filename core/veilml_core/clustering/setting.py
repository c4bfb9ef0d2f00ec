"""The public numbers of a job, and the widths that follow from them."""

from dataclasses import dataclass

from veilml_core.best_of_k import Route
from veilml_core.clustering.grid import MAX_BITS, MIN_BITS
from veilml_core.errors import InputError, Reason
from veilml_core.products import DEFAULT_BASE

MAX_CLUSTERS = 256
MAX_COLUMNS = 1024
MAX_COORDINATES = 1 << 13  # clusters times columns
MAX_CELLS = 1 << 25  # rows times columns
MAX_ITERATIONS = 10_000
MAX_RUNS = 100


@dataclass(frozen=True)
class Setting:
    rows: int
    columns: int
    clusters: int
    bits: int = 16
    max_iterations: int = 300
    tolerance: int = 0  # a run ends when no coordinate moves by more steps of the grid
    runs: int = 1
    min_size: int = 5
    base: int = DEFAULT_BASE
    route: Route | None = None

    def __post_init__(self) -> None:
        for name, value, low, high in [
            ("number of clusters", self.clusters, 1, MAX_CLUSTERS),
            ("number of columns", self.columns, 1, MAX_COLUMNS),
            ("number of clusters times columns", self.clusters * self.columns, 1, MAX_COORDINATES),
            ("number of bits", self.bits, MIN_BITS, MAX_BITS),
            ("number of iterations", self.max_iterations, 1, MAX_ITERATIONS),
            ("number of runs", self.runs, 1, MAX_RUNS),
            ("minimum cluster size", self.min_size, 1, MAX_CELLS),
            ("tolerance in steps", self.tolerance, 0, (1 << min(self.bits, MAX_BITS)) - 1),
        ]:
            if not low <= value <= high:
                raise InputError(f"The {name} must be from {low} to {high}, not {value}.")
        if self.base not in (2, 4, 8, 16):
            raise InputError(f"The base must be 2, 4, 8 or 16, not {self.base}.")
        if self.clusters > self.rows:
            raise InputError(
                f"There are {self.clusters} clusters but only {self.rows} rows.", "Ask for fewer."
            )
        if self.rows > self.max_rows:
            message = (
                f"With {self.columns} columns of {self.bits} bits, a job takes at most {self.max_rows} rows."
            )
            hint = "Standardize the columns, or use fewer bits or rows."
            raise InputError(message, hint, Reason.TOO_LARGE)

    @property
    def distance_width(self) -> int:
        """Holds the difference of two squared distances, with its sign."""
        return (self.columns * ((1 << self.bits) - 1) ** 2).bit_length() + 1

    @property
    def count_width(self) -> int:
        return self.rows.bit_length()

    @property
    def sum_width(self) -> int:
        """Holds twice a cluster's sum plus its count."""
        return self.bits + self.count_width + 1

    @property
    def inertia_width(self) -> int:
        return self.distance_width + self.count_width

    @property
    def max_rows(self) -> int:
        return min(MAX_CELLS // self.columns, (1 << 64 - self.distance_width) - 1)
