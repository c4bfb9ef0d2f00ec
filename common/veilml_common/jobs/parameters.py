"""The parameters of each kind of job, and the choices that wait for the number of rows.

A field has one name: here, in the kind's protobuf message, in the SDK and in the command.
"""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from veilml_core.best_of_k import Route
from veilml_core.clustering.grid import Grid
from veilml_core.clustering.setting import MAX_COLUMNS, MAX_COORDINATES, MAX_ROWS, Privacy, Setting
from veilml_core.errors import InputError, Reason

MOST_AUTOMATIC_LEAVES = 64
_COMPARISONS_FOR_RUNS = 250_000  # rows times clusters, over all automatic runs
_PRIVATE_ITERATIONS = range(2, 11)
# Each iteration gets a smaller part of the budget when there are more. Found by trial on public data:
_ROWS_FOR_A_PRIVATE_ITERATION = 180  # in an average cluster, at an epsilon of 1


@dataclass(frozen=True, kw_only=True)
class Parameters:
    kind: ClassVar[str]
    oneof_field: ClassVar[str]  # of JobTerms.parameters

    @classmethod
    def from_message(cls, message: Any) -> Self:
        def value(name: str) -> Any:
            absent = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
            return None if absent else getattr(message, name)

        return cls(**{field.name: value(field.name) for field in fields(cls)})

    def check(self, grid: Grid, rows: int, *, all_joined: bool) -> None:
        """Refuse what could not run on so many rows or, until all have joined, on any more."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LloydParameters(Parameters):
    """What k-means and a hierarchy have in common."""

    most_automatic_runs: ClassVar[int]

    n_init: int | None
    max_iter: int | None
    min_cluster_size: int
    epsilon: float | None = None
    delta: float | None = None
    base: int
    route: str | None

    def __post_init__(self) -> None:
        if self.route not in (None, *Route):
            raise InputError("The route is garbled or lookups.")
        if (self.epsilon is None) != (self.delta is None):
            raise InputError("delta is a part of differential privacy, so it needs an epsilon.")
        if self.epsilon is None and self.max_iter is None:
            raise InputError("A job needs a limit on its iterations.")
        if self.epsilon is not None and self.n_init not in (None, 1):
            raise InputError("Differential privacy allows one run, not several.", "Leave n_init out.")

    def setting(self, grid: Grid, rows: int) -> Setting:
        raise NotImplementedError

    def _privacy(self, grid: Grid) -> Privacy | None:
        if self.epsilon is None or self.delta is None:
            return None
        return Privacy(self.epsilon, self.delta, grid.extents)

    def _setting(self, grid: Grid, rows: int, n_clusters: int, *, one_run: bool, **own: Any) -> Setting:
        privacy, n_init, max_iter = self._privacy(grid), self.n_init, self.max_iter
        if n_init is None:
            affordable = _COMPARISONS_FOR_RUNS // max(1, rows * n_clusters)
            useless = one_run or privacy is not None or n_clusters == 1
            n_init = 1 if useless else min(self.most_automatic_runs, max(1, affordable))
        if max_iter is None:
            assert privacy
            affordable = round(rows * privacy.epsilon / max(1, n_clusters) / _ROWS_FOR_A_PRIVATE_ITERATION)
            max_iter = min(_PRIVATE_ITERATIONS[-1], max(_PRIVATE_ITERATIONS[0], affordable))
        return Setting(
            rows=rows,
            columns=len(grid.bounds),
            n_clusters=n_clusters,
            bits=grid.bits,
            max_iter=max_iter,
            n_init=n_init,
            min_cluster_size=self.min_cluster_size,
            base=self.base,
            route=Route(self.route) if self.route else None,
            privacy=privacy,
            **own,
        )


@dataclass(frozen=True, kw_only=True)
class KMeansParameters(LloydParameters):
    kind = "k-means"
    oneof_field = "k_means"
    most_automatic_runs = 10

    n_clusters: int
    tol: float
    given_start: bool
    show_sizes: bool = False
    show_inertia: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tol < 1:
            raise InputError(f"tol is a fraction of the widest range, from 0 to under 1, not {self.tol}.")
        if self.given_start and self.n_init not in (None, 1):
            raise InputError("Runs from one given start would all be the same.", "Leave n_init out.")
        if self.epsilon is not None and (self.given_start or self.tol or self.show_inertia):
            message = "Differential privacy allows no given start, no tol and no inertia."
            raise InputError(message, "Each could depend on the rows without noise, so leave it out.")

    def check(self, grid: Grid, rows: int, *, all_joined: bool) -> None:
        self.setting(grid, rows if all_joined else max(rows, self.n_clusters, 1))

    def setting(self, grid: Grid, rows: int) -> Setting:
        return self._setting(
            grid,
            rows,
            self.n_clusters,
            one_run=self.given_start,
            tol_steps=int(self.tol * grid.top),
            show_sizes=self.show_sizes,
            show_inertia=self.show_inertia,
        )


@dataclass(frozen=True, kw_only=True)
class HierarchyParameters(LloydParameters):
    kind = "hierarchy"
    oneof_field = "hierarchy"
    most_automatic_runs = 2  # the tree mends most of what a poor run gets wrong

    leaves: int | None

    def check(self, grid: Grid, rows: int, *, all_joined: bool) -> None:
        if self.leaves is not None and self.leaves < 2:
            raise InputError(f"A hierarchy needs 2 leaves or more, not {self.leaves}.")
        self.setting(grid, rows if all_joined else max(rows, self.leaves or 2))
        if all_joined and rows < 2 * self.min_cluster_size:
            message = f"{rows} rows cannot fill two leaves of {self.min_cluster_size}."
            raise InputError(message, "Propose a lower min_cluster_size.")

    def setting(self, grid: Grid, rows: int) -> Setting:
        return self._setting(
            grid,
            rows,
            self._automatic_leaves(grid, rows) if self.leaves is None else self.leaves,
            one_run=False,
            show_sizes=True,
            show_inertia=self.epsilon is None,
            merge_small=True,
        )

    def _automatic_leaves(self, grid: Grid, rows: int) -> int:
        limits = [
            MOST_AUTOMATIC_LEAVES,
            MAX_COORDINATES // len(grid.bounds),
            math.isqrt(rows),
            rows // max(1, self.min_cluster_size),
        ]
        if privacy := self._privacy(grid):
            limits.append(
                int(rows * privacy.epsilon / _ROWS_FOR_A_PRIVATE_ITERATION / _PRIVATE_ITERATIONS[0])
            )
        return max(2, min(limits))


@dataclass(frozen=True, kw_only=True)
class DescribeParameters(Parameters):
    kind = "describe"
    oneof_field = "describe"

    min_count: int

    def check(self, grid: Grid, rows: int, *, all_joined: bool) -> None:
        if not 1 <= self.min_count <= MAX_ROWS:
            raise InputError(f"min_count must be from 1 to {MAX_ROWS}, not {self.min_count}.")
        if len(grid.bounds) > MAX_COLUMNS or rows > MAX_ROWS:
            message = f"A job takes at most {MAX_COLUMNS} columns and {MAX_ROWS:,} rows."
            raise InputError(message, reason=Reason.TOO_LARGE)


KINDS = {kind.oneof_field: kind for kind in (KMeansParameters, HierarchyParameters, DescribeParameters)}
