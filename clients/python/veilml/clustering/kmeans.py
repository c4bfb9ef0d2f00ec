"""What a proposer asks for, and the terms that follow from it."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

from veilml.clustering.rows import read_rows
from veilml_common.jobs import Column, Terms
from veilml_core.clustering.grid import Grid
from veilml_core.errors import InputError
from veilml_core.products import DEFAULT_BASE, Words

SEEDED = "k-means++"
MAX_DAYS = 3650

Bounds = Mapping[str, Sequence[float]]
Owners = Sequence[str] | Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class KMeans:
    """The method's parameters; docs/clustering.md explains them.

    `init` is "k-means++", or the first centroids as any table. Servers and other owners never see those.
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = field(default=SEEDED, repr=False)
    n_init: int = 1
    max_iter: int = 300
    tol: float = 0.0
    min_cluster_size: int = 5
    standardize: bool = False
    bits: int | None = None
    base: int = DEFAULT_BASE
    route: str | None = None

    def terms(
        self, bounds: Bounds, owners: Owners, *, servers: Sequence[str], proposer: str, days: float
    ) -> Terms:
        if not isinstance(days, Real) or not 0 < days <= MAX_DAYS:
            raise InputError(f"A job lasts more than 0 and at most {MAX_DAYS} days, not {days!r}.")
        if not isinstance(self.tol, Real):
            raise InputError(f"tol must be a number, not {self.tol!r}.")
        columns = _columns(bounds, owners)
        spans = tuple((column.low, column.high) for column in columns)
        bits = Grid.fitting(spans, self.standardize).bits if self.bits is None else self._whole("bits")
        return Terms(
            id=secrets.token_hex(8),
            servers=tuple(servers),
            proposer=proposer,
            owners=tuple(map(_account, _listed(owners))),
            columns=columns,
            n_clusters=self._whole("n_clusters"),
            max_iter=self._whole("max_iter"),
            tol=float(self.tol),
            n_init=self._whole("n_init"),
            min_cluster_size=self._whole("min_cluster_size"),
            standardize=bool(self.standardize),
            bits=bits,
            base=self._whole("base"),
            route=str(self.route or ""),
            given_start=not (isinstance(self.init, str) and self.init == SEEDED),
            expires=datetime.now(UTC).replace(microsecond=0) + timedelta(days=float(days)),
        )

    def start(self, terms: Terms) -> Words:
        """The given centroids on the grid, [cluster, column]."""
        if isinstance(self.init, str) and self.init == "random":
            raise InputError(f'init is "{SEEDED}" or a table of centroids, not "random".')
        centroids = read_rows(self.init, terms.columns)
        if len(centroids) != terms.n_clusters:
            raise InputError(f"The start has {len(centroids)} centroids, for {terms.n_clusters} clusters.")
        return terms.grid.encode(centroids).T

    def _whole(self, name: str) -> int:
        value = getattr(self, name)
        if not isinstance(value, Real) or value % 1 != 0:
            raise InputError(f"{name} must be a whole number, not {value!r}.")
        return int(float(value))


def _listed(names: Any) -> list[Any]:
    try:
        return [names] if isinstance(names, str) else list(names)
    except TypeError:
        raise InputError(f"Expected a list of names, not {names!r}.") from None


def _account(name: object) -> str:
    return str(name).strip().lower()


def _columns(bounds: Bounds, owners: Owners) -> tuple[Column, ...]:
    try:
        spans = {str(name): (float(low), float(high)) for name, (low, high) in bounds.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "The bounds are not a pair of numbers for each column.", 'Give {"x": (0, 9)}.'
        ) from None
    holders: dict[str, str] = {}
    if isinstance(owners, Mapping):
        for owner, names in owners.items():
            for name in map(str, _listed(names)):
                if name not in spans or name in holders:
                    raise InputError(f"The column {name!r} of {owner} has no bounds, or a second owner.")
                holders[name] = _account(owner)
        if unheld := [name for name in spans if name not in holders]:
            raise InputError(f"No owner holds the column {unheld[0]!r}.")
    return tuple(Column(name, *span, holders.get(name, "")) for name, span in spans.items())
