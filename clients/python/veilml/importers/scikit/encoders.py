"""scikit-learn's steps for missing values, categories and bins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilml.importers.blocks import Bundle, Values, Words, picked, separated, with_columns
from veilml.importers.derived import (
    UNLISTED,
    Derived,
    Listed,
    Open,
    discretise,
    fill,
    listed,
    transform,
    unsupported,
)
from veilml.importers.scikit.names import name_of
from veilml.schema import formula
from veilml.schema.choices import Bins, Category
from veilml.schema.document import Floats
from veilml_core.errors import InputError

_EXACT_OPERATORS = {"+", "-", "*", "/", "sqrt", "min", "max", "fill"}  # every library rounds these alike


def _is_absent(value: Any) -> bool:
    return value is None or (not isinstance(value, str | int) and str(value) in ("nan", "<NA>"))


def _two_kinds_of_missing(step: Any) -> InputError:
    return InputError(
        f"{name_of(step)} was fitted on a column in which None and NaN mean different things. "
        "scikit-learn imputes only one of them, but to veilml both are a missing value.",
        "Make every None a NaN, as frame.fillna(numpy.nan) does, and fit again.",
    )


def _marked(step: Any, values: Values) -> Values:
    """Make the step's own `missing_values` count as missing."""
    if _is_absent(step.missing_values):
        return values
    if not all(isinstance(value, Open) and isinstance(value.formula, str) for value in values):
        raise unsupported(f"{name_of(step)} with its own missing_values after another step")
    marker = np.asarray(step.missing_values).item()
    return [replace(value, missing_values=(*value.missing_values, marker)) for value in values]


def _indicator(value: Derived, holds_numbers: bool) -> Derived:
    if not isinstance(value, Open):
        return transform(lambda outcome: int(outcome is None), value)
    if value.if_missing is not None:
        return 0
    if holds_numbers or not isinstance(value.formula, str):
        return Listed(Bins(value.source(value.formula), ()), (1, 0))
    return Listed(Category(value.formula, (), value.missing_values, other=True), (1, 0))


def missing_indicator(step: Any, values: Values) -> Values:
    watched = separated(picked(_marked(step, values), step.features_), name_of(step))
    return [_indicator(value, holds_numbers=False) for value in watched]


def imputer(step: Any, values: Values) -> Values:
    values, statistics = _marked(step, values), step.statistics_.tolist()
    outputs: Values = []
    for value, columns in with_columns(values):
        statistic = statistics[columns.start]
        if isinstance(value, Bundle):  # nothing in it can be missing
            outputs.append(value)
        elif statistic is None:
            raise _two_kinds_of_missing(step)
        elif not _is_absent(statistic):  # otherwise the column was empty, and is dropped
            outputs.append(fill(value, statistic))
    if step.add_indicator:
        holds_numbers = not any(isinstance(statistic, str) for statistic in statistics)
        outputs += [_indicator(value, holds_numbers) for value in picked(values, step.indicator_.features_)]
    return outputs


def _numbered(step: Any, place: int) -> tuple[dict[Any, int], int | None]:
    """The code of each category of a column, with None for a missing one, and the code of the infrequent."""
    categories = step.categories_[place].tolist()
    if sum(map(_is_absent, categories)) > 1:
        raise _two_kinds_of_missing(step)
    grouped = getattr(step, "infrequent_categories_", [None] * (place + 1))[place]
    rare = set() if grouped is None else {None if _is_absent(c) else c for c in grouped.tolist()}
    keys = [None if _is_absent(category) else category for category in categories]
    frequent = [key for key in keys if key not in rare]
    # OrdinalEncoder gives NaN no code of its own, so the infrequent take the one that it would have.
    skips_nan = name_of(step) == "OrdinalEncoder" and keys[-1] is None and categories[-1] is not None
    rare_code = len(frequent) - skips_nan if rare else None
    codes = {key: code for code, key in enumerate(frequent)}
    return {key: codes.get(key, rare_code or 0) for key in keys}, rare_code


def _coded(step: Any, value: Derived, codes: dict[Any, Any], unknown: Any) -> Derived:
    takes_any = step.handle_unknown != "error"
    choice = listed(value, [category for category in codes if category is not None], takes_any=takes_any)
    if None in codes and isinstance(choice, Listed) and None not in choice.outcomes:
        raise _two_kinds_of_missing(step)  # it slipped past an imputer
    # A missing value that fitting never met is an unknown category like any other.
    codes = {None: unknown if takes_any else None} | codes
    return transform(lambda outcome: codes.get(outcome, unknown), choice)


def ordinal_encoder(step: Any, values: Values) -> Values:
    unknown, missing = (
        None if _is_absent(v) else v for v in (step.unknown_value, step.encoded_missing_value)
    )
    outputs: Values = []
    for place, value in enumerate(separated(values, name_of(step))):
        codes: dict[Any, Any] = _numbered(step, place)[0]
        if None in codes and not any(category is None for category in step.categories_[place].tolist()):
            codes[None] = missing  # NaN takes encoded_missing_value, where None is a category like any other
        outputs.append(_coded(step, value, codes, unknown))
    return outputs


def _one_hot(code: Derived, places: Sequence[int]) -> Values:
    return [transform(lambda c, place: None if c is None else int(c == place), code, n) for n in places]


def one_hot_encoder(step: Any, values: Values) -> Values:
    outputs: Values = []
    for place, value in enumerate(separated(values, name_of(step))):
        codes, rare_code = _numbered(step, place)
        is_grouped = rare_code is not None and step.handle_unknown in ("infrequent_if_exist", "warn")
        drop = None if step.drop_idx_ is None else step.drop_idx_[place]
        dropped = None if drop is None else list(codes.values())[drop]
        kept = [code for code in range(max(codes.values()) + 1) if code != dropped]
        outputs += _one_hot(_coded(step, value, codes, rare_code if is_grouped else UNLISTED), kept)
    return outputs


def binarise(value: Derived, threshold: float) -> Derived:
    return discretise(value, np.nextafter([binarising_threshold(threshold)], np.inf), [0, 1])


def binarising_threshold(threshold: float) -> float:
    """In a float32 column 0.3 is a little more than 0.3, and scikit-learn still counts it as not above."""
    threshold = float(threshold)
    return threshold if threshold.is_integer() else max(threshold, float(np.float32(threshold)))


def binarizer(step: Any, values: Values) -> Values:
    outputs: Values = []
    for value in values:
        if isinstance(value, Words) and value.is_presence_above(step.threshold):
            outputs.append(value.presences())
        else:
            outputs += [binarise(one, step.threshold) for one in separated([value], name_of(step))]
    return outputs


def _was_single(edges: Floats) -> bool:
    """The outer edges are the least and the greatest value, so they tell the precision of the fit."""
    ends = edges[[0, -1]]
    with np.errstate(over="ignore"):
        return bool((ends.astype(np.float32) == ends).all() and (ends.astype(np.float16) != ends).any())


def discretizer(step: Any, values: Values) -> Values:
    outputs: Values = []
    for value, fitted in zip(separated(values, name_of(step)), step.bin_edges_, strict=True):
        edges = np.asarray(fitted, dtype=np.float64)
        inner, bins = edges[1:-1], range(len(edges) - 1)
        if isinstance(value, Open):
            value = replace(value, is_single=value.is_single or _was_single(edges))
            if (
                formula.derivations_of(value.formula)
                or formula.operators_of(value.formula) - _EXACT_OPERATORS
            ):
                # An edge is often a value that many rows hold, and ours may differ from it in the last bits.
                inner = inner - (1e-6 if value.is_single else 1e-11) * np.abs(edges).max()
        code = discretise(value, inner, bins)
        outputs += [code] if step.encode == "ordinal" else _one_hot(code, bins)
    return outputs
