"""The kinds of job that a proposer can ask for. docs/clustering.md explains their parameters."""

from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar

from veilml_common.jobs import Terms
from veilml_common.jobs.parameters import (
    DescribeParameters,
    HierarchyParameters,
    KMeansParameters,
    Parameters,
)
from veilml_core.clustering.grid import MAX_BITS
from veilml_core.errors import InputError
from veilml_core.products import DEFAULT_BASE

SEEDED = "k-means++"
DEFAULT_MAX_ITER = 300
DEFAULT_MAX_ITER_OF_LEAVES = 20  # a tree gains little from leaves that have settled
DEFAULT_MIN_SIZE = 5
DEFAULT_MIN_SIZE_IF_SHOWN = 20  # with exact sizes, an owner of all but one row of a cluster can work it out
DEFAULT_DELTA = 1e-6

_WHOLE = {"n_clusters", "leaves", "n_init", "max_iter", "min_cluster_size", "min_count", "bits", "base"}
_REAL = {"tol", "epsilon", "delta"}
_FLAGS = {"standardize", "show_sizes", "show_inertia"}


@dataclass(frozen=True, eq=False)
class Method:
    """A parameter that is None takes a default that depends on the others, or on the job's size."""

    parameters_type: ClassVar[type[Parameters]]

    def parameters(self, *, described: bool = False) -> Parameters:
        """`described` says that the owners know the pooled means, from which sizes can follow."""
        safer = {"min_cluster_size": DEFAULT_MIN_SIZE_IF_SHOWN} if described else {}
        values = self._defaults() | safer | self.given()
        return self.parameters_type(
            **{own.name: values.get(own.name) for own in fields(self.parameters_type)}
        )

    def given(self) -> dict[str, Any]:
        """The parameters that are not left to a default, checked for their types."""
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        optional = {own.name for own in fields(self) if own.default is None}
        return {
            name: _checked(name, value)
            for name, value in values.items()
            if value is not None or name not in optional
        }

    def _defaults(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Lloyd(Method):
    n_init: int | None = None
    max_iter: int | None = None
    min_cluster_size: int | None = None
    epsilon: float | None = None
    delta: float | None = None
    standardize: bool = False
    bits: int | None = None
    base: int = DEFAULT_BASE
    route: str | None = None


@dataclass(frozen=True, eq=False)
class KMeans(_Lloyd):
    """`init` is "k-means++", or the first centroids as any table. Servers and other owners never see those.

    With `epsilon`, the result is differentially private.
    """

    parameters_type = KMeansParameters

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = field(default=SEEDED, repr=False)
    tol: float = 0.0
    show_sizes: bool = False
    show_inertia: bool | None = None

    def _defaults(self) -> dict[str, Any]:
        if isinstance(self.init, str) and self.init == "random":
            raise InputError(f'init is "{SEEDED}" or a table of centroids, not "random".')
        exact = self.epsilon is None
        return {
            "given_start": not (isinstance(self.init, str) and self.init == SEEDED),
            "min_cluster_size": DEFAULT_MIN_SIZE_IF_SHOWN if self.show_sizes else DEFAULT_MIN_SIZE,
            "show_inertia": exact,
        } | ({"max_iter": DEFAULT_MAX_ITER} if exact else {"delta": DEFAULT_DELTA})


@dataclass(frozen=True, eq=False)
class Hierarchy(_Lloyd):
    """A Ward tree over so many private `leaves`, which an owner can cut at any number of clusters."""

    parameters_type = HierarchyParameters

    leaves: int | None = None

    def _defaults(self) -> dict[str, Any]:
        by_privacy = (
            {"max_iter": DEFAULT_MAX_ITER_OF_LEAVES} if self.epsilon is None else {"delta": DEFAULT_DELTA}
        )
        return {"min_cluster_size": DEFAULT_MIN_SIZE_IF_SHOWN, **by_privacy}


@dataclass(frozen=True, eq=False, kw_only=True)
class Describe(Method):
    """The pooled count, mean and deviation of each column. One with under `min_count` values is blank."""

    parameters_type = DescribeParameters

    min_count: int = DEFAULT_MIN_SIZE_IF_SHOWN

    def given(self) -> dict[str, Any]:
        # Bounds are at their loosest before anyone has seen the data, so each column gets the finest grid.
        return super().given() | {"standardize": True, "bits": MAX_BITS}


METHODS: dict[str, type[Method]] = {
    method.parameters_type.kind: method for method in (KMeans, Hierarchy, Describe)
}


def method_like(terms: Terms, kind: str, changes: dict[str, Any], *, described: bool = False) -> Method:
    """The method of these terms, with some changes. Another kind keeps only the scale and privacy."""
    names = {own.name for own in fields(METHODS[kind])} - {"init"}
    if kind != terms.kind:
        names &= {"standardize", "epsilon", "delta"} if terms.clusters_rows else set()
    elif terms.start_size and "init" not in changes:
        raise InputError(f"The first centroids of job {terms.id} were secret.", "Give them again, with init.")
    if "epsilon" in changes and terms.epsilon is None:  # privacy has defaults of its own for these
        names -= {"n_init", "max_iter", "show_inertia"}
    copied = {name: getattr(terms, name) for name in names}
    shows_more = (changes.get("show_sizes") and not copied.get("show_sizes")) or (
        described and not terms.z_scores
    )
    if shows_more and "min_cluster_size" in copied:
        copied["min_cluster_size"] = max(copied["min_cluster_size"], DEFAULT_MIN_SIZE_IF_SHOWN)
    return METHODS[kind](**copied | changes)


def _checked(name: str, value: Any) -> Any:
    if name in _WHOLE:
        if not isinstance(value, Real) or value % 1 != 0:
            raise InputError(f"{name} must be a whole number, not {value!r}.")
        return int(float(value))
    if name in _REAL:
        if not isinstance(value, Real):
            raise InputError(f"{name} must be a number, not {value!r}.")
        return float(value)
    if name == "route":
        return str(value) or None
    return bool(value) if name in _FLAGS else value
