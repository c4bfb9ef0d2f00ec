"""A linear classifier from plain weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from veilml.model import Model
from veilml.model.features import Feature, Lookup, Slope
from veilml.model.scoring import LOG_ODDS
from veilml.schema import grids
from veilml.schema.choices import Category
from veilml.schema.document import Floats, Value
from veilml.schema.source import Source
from veilml.tables.cells import listed
from veilml_core.errors import InputError


def linear_model(
    classes: Sequence[Value],
    intercepts: Sequence[float],
    *,
    numbers: Mapping[str, Sequence[float]] | None = None,
    categories: Mapping[str, Mapping[Any, Sequence[float]]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    fill: Mapping[str, Any] | None = None,
    label: str = "class",
    probabilistic: bool = False,
) -> Model:
    """The class with the highest score wins, and the first on a tie.

    A score is the class's intercept, plus each of `numbers` times its weight for the class, plus the
    weight of each of `categories`. `ranges` are public. A missing value counts as the column's `fill`,
    which stays secret, and is an error without one. If the scores are logs of odds, say `probabilistic`.
    """
    numbers, categories, ranges, fill = numbers or {}, categories or {}, ranges or {}, fill or {}
    if stray := [*(ranges.keys() - numbers.keys()), *(fill.keys() - numbers.keys() - categories.keys())]:
        raise InputError(f"A range or a fill is given for {listed(stray)}, which has no such weights.")
    features: list[Feature] = []
    for name, line in numbers.items():
        weights = _floats(line, name)
        span = grids.declared_range(ranges[name], name) if name in ranges else None
        missing = _floats(fill[name], name) * weights if name in fill else None
        features.append(Slope(Source(name), weights, range=span, missing=missing))
    for name, lines in categories.items():
        if name in fill and fill[name] not in lines:
            raise InputError(f"The fill of {name!r} is not one of its categories, {listed(list(lines))}.")
        missing = _floats(lines[fill[name]], name) if name in fill else None
        choice = Category(name, tuple(lines), required=missing is None)
        features.append(Lookup(choice, _floats(list(lines.values()), name), missing))
    calibration = LOG_ODDS if probabilistic else None
    return Model(
        classes, _floats(intercepts, "the intercepts"), features, label=label, calibration=calibration
    )


def _floats(values: Any, name: str) -> Floats:
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The weights of {name!r} must be numbers, one for each class.") from None
