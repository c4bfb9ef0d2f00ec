"""From a proposer's arguments to a job's terms, and back."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

from veilml.clustering.methods import Method
from veilml.tables import CategoryMatcher
from veilml.tables.cells import as_text
from veilml_common.jobs import Column, Terms
from veilml_common.jobs.columns import grid_of
from veilml_core.errors import InputError

MAX_DAYS = 3650
Z_SCORE_BITS = 20  # fixed, since bits that followed from the deviations would tell the servers of them

Bounds = Mapping[str, Sequence[float]]
Owners = Sequence[str] | Mapping[str, Sequence[str]]
Categories = Mapping[str, Sequence[Any]]


def make_terms(
    method: Method,
    bounds: Bounds | None,
    owners: Owners,
    *,
    servers: Sequence[str],
    proposer: str,
    days: float,
    categories: Categories | None = None,
    fill: Mapping[str, Any] | None = None,
    weights: Mapping[str, float] | None = None,
    z_scores: str = "",
) -> Terms:
    if not isinstance(method, Method):
        raise InputError("The method must be a veilml.KMeans, a veilml.Hierarchy or a veilml.Describe.")
    if not isinstance(days, Real) or not 0 < days <= MAX_DAYS:
        raise InputError(f"A job lasts more than 0 and at most {MAX_DAYS} days, not {days!r}.")
    given = method.given()
    columns = _columns({} if bounds is None else bounds, owners, categories, fill, weights)
    bits = given.get("bits", Z_SCORE_BITS if z_scores else None)
    return Terms(
        id=secrets.token_hex(8),
        servers=tuple(servers),
        proposer=proposer,
        owners=tuple(map(_account, _listed(owners))),
        columns=columns,
        standardize=given["standardize"],
        z_scores=z_scores,
        bits=grid_of(columns, bits, given["standardize"]).bits,
        parameters=method.parameters(described=bool(z_scores)),
        expires=datetime.now(UTC).replace(microsecond=0) + timedelta(days=float(days)),
    )


def table_arguments(terms: Terms) -> dict[str, Any]:
    """The arguments of `propose` that give these columns and owners."""
    columns = terms.columns
    held = {owner: [column.name for column in columns if column.owner == owner] for owner in terms.owners}
    return {
        "bounds": {column.name: (column.low, column.high) for column in columns if not column.categories},
        "owners": held if terms.by_columns else list(terms.owners),
        "categories": {column.name: column.categories for column in columns if column.categories},
        "fill": {column.name: column.fill for column in columns if column.fill is not None},
        "weights": {column.name: column.weight for column in columns if column.weight != 1},
        "z_scores": terms.z_scores or None,
    }


def _columns(bounds: Bounds, owners: Owners, categories: Any, fill: Any, weights: Any) -> tuple[Column, ...]:
    columns: dict[str, dict[str, Any]] = {}
    try:
        for name, (low, high) in bounds.items():
            columns[str(name)] = {"low": float(low), "high": float(high)}
    except (AttributeError, TypeError, ValueError):
        hint = 'Give {"x": (0, 9)}.'
        raise InputError("The bounds are not a pair of numbers for each column.", hint) from None
    for name, listed in _by_column(categories, "categories").items():
        if name in columns or not (texts := tuple(map(as_text, _listed(listed)))):
            raise InputError(f"The column {name!r} needs either bounds or some categories.")
        columns[name] = {"categories": texts}

    def column(name: str, what: str) -> dict[str, Any]:
        if name not in columns:
            raise InputError(f"The column {name!r} has {what}, but no bounds or categories.")
        return columns[name]

    for name, value in _by_column(fill, "fill").items():
        known = column(name, "a fill").get("categories")
        columns[name]["fill"] = _category(value, known) if known else _number(value, f"fill of {name!r}")
    for name, value in _by_column(weights, "weights").items():
        column(name, "a weight")["weight"] = _number(value, f"weight of {name!r}")
    if isinstance(owners, Mapping):
        for owner, names in owners.items():
            for name in map(str, _listed(names)):
                if "owner" in column(name, "an owner"):
                    raise InputError(f"The column {name!r} of {owner} has a second owner.")
                columns[name]["owner"] = _account(owner)
        if unheld := [name for name, facts in columns.items() if "owner" not in facts]:
            raise InputError(f"No owner holds the column {unheld[0]!r}.")
    return tuple(Column(name, **facts) for name, facts in columns.items())


def _by_column(values: Any, what: str) -> dict[str, Any]:
    try:
        return {} if values is None else {str(name): value for name, value in values.items()}
    except AttributeError:
        raise InputError(f"{what} must be a mapping from columns' names.") from None


def _category(value: Any, categories: tuple[str, ...]) -> str:
    index = CategoryMatcher(categories)(as_text(value))
    return as_text(value) if index is None else categories[index]


def _number(value: Any, what: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"The {what} must be a number, not {value!r}.") from None


def _listed(names: Any) -> list[Any]:
    try:
        return [names] if isinstance(names, str) else list(names)
    except TypeError:
        raise InputError(f"Expected a list of names, not {names!r}.") from None


def _account(name: object) -> str:
    return str(name).strip().lower()
