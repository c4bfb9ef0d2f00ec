"""scikit-learn's preprocessing steps, applied to derived values in place of data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilml.importers.derived import (
    UNLISTED,
    Derived,
    Open,
    calculate,
    discretise,
    fill,
    listed,
    transform,
    unsupported,
)
from veilml.schema.quantities import Text
from veilml.schema.tokenizer import Tokenizer
from veilml_core.errors import InputError

Values = list[Derived]  # a Text stands for all of its word columns

_ALPHABETS = {
    r"\w": "word",
    r"\S": "nonspace",
    r"[^\s]": "nonspace",
    "[a-zA-Z]": "letters",
    "[A-Za-z]": "letters",
    "[a-zA-Z0-9]": "alphanumeric",
    "[A-Za-z0-9]": "alphanumeric",
}
_RUN = re.compile(r"(?:\(\?u\))?(\\b|)(\\w|\\S|\[[^]]+\])(?:(\2?)\+|\{(\d\d?),\})\1")


def name_of(step: Any) -> str:
    """A subclass may predict otherwise, so only scikit-learn's own classes go by their bare names."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else f"{kind.__module__}.{kind.__name__}"


def run(step: Any, values: Values) -> Values:
    name = name_of(step)
    if step is None or step == "passthrough" or (name == "FunctionTransformer" and step.func is None):
        return values
    if name == "Pipeline":
        for _, inner in step.steps:
            values = run(inner, values)
        return values
    if name not in _STEPS:
        raise InputError(f"The Pipeline step {name} is not supported.", f"These are: {', '.join(_STEPS)}.")
    if any(isinstance(value, Text) for value in values):
        raise unsupported(f"{name} after CountVectorizer")
    return _STEPS[name](step, values)


def _refuse_options(step: Any, **defaults: Any) -> None:
    for option, default in defaults.items():
        if getattr(step, option) != default:
            raise unsupported(f"{name_of(step)} with {option}={getattr(step, option)!r}")


def _each(operator: str, values: Values, constants: Any) -> Values:
    pairs = zip(values, np.asarray(constants).tolist(), strict=True)
    return [calculate(lambda x, c: [operator, x, c], value, constant) for value, constant in pairs]


def _standard_scaler(step: Any, values: Values) -> Values:
    values = _each("-", values, step.mean_) if step.with_mean else values
    return _each("/", values, step.scale_) if step.with_std else values


def _min_max_scaler(step: Any, values: Values) -> Values:
    _refuse_options(step, clip=False)
    return _each("+", _each("*", values, step.scale_), step.min_)


def binarise(value: Derived, threshold: float) -> Derived:
    return discretise(value, np.nextafter([float(threshold)], np.inf), [0, 1])


def _is_absent(value: Any) -> bool:
    return value is None or (not isinstance(value, str | int) and str(value) in ("nan", "<NA>"))


def _imputer(step: Any, values: Values) -> Values:
    _refuse_options(step, add_indicator=False)
    if not _is_absent(step.missing_values):
        if not all(isinstance(value, Open) and isinstance(value.formula, str) for value in values):
            raise unsupported("SimpleImputer with its own missing_values after another step")
        marker = np.asarray(step.missing_values).item()
        values = [replace(value, missing_values=(*value.missing_values, marker)) for value in values]
    pairs = zip(values, step.statistics_.tolist(), strict=True)
    return [fill(value, statistic) for value, statistic in pairs if not _is_absent(statistic)]


def _codes(step: Any, value: Derived, categories: Any, unknown: Any, missing: Any = None) -> Derived:
    _refuse_options(step, min_frequency=None, max_categories=None)
    codes: dict[Any, Any] = {
        None if _is_absent(category) else category: n for n, category in enumerate(categories.tolist())
    }
    if None not in codes:
        codes[None] = None
    elif name_of(step) == "OrdinalEncoder" and categories[codes[None]] is not None:
        codes[None] = missing  # NaN takes encoded_missing_value, where None is a category like any other
    wanted = [category for category in codes if category is not None]
    choice = listed(value, wanted, takes_any=step.handle_unknown != "error")
    return transform(lambda outcome: codes.get(outcome, unknown), choice)


def _ordinal_encoder(step: Any, values: Values) -> Values:
    unknown, missing = (
        None if _is_absent(v) else v for v in (step.unknown_value, step.encoded_missing_value)
    )
    pairs = zip(values, step.categories_, strict=True)
    return [_codes(step, value, categories, unknown, missing) for value, categories in pairs]


def _one_hot(code: Derived, places: Sequence[int]) -> Values:
    return [transform(lambda c, place: None if c is None else int(c == place), code, n) for n in places]


def _one_hot_encoder(step: Any, values: Values) -> Values:
    dropped = [None] * len(values) if step.drop_idx_ is None else step.drop_idx_
    return [
        flag
        for value, categories, drop in zip(values, step.categories_, dropped, strict=True)
        for flag in _one_hot(
            _codes(step, value, categories, UNLISTED), [n for n in range(len(categories)) if n != drop]
        )
    ]


def _discretizer(step: Any, values: Values) -> Values:
    outputs: Values = []
    for value, edges in zip(values, step.bin_edges_, strict=True):
        bins = range(len(edges) - 1)
        code = discretise(value, np.asarray(edges[1:-1], dtype=np.float64), bins)
        outputs += [code] if step.encode == "ordinal" else _one_hot(code, bins)
    return outputs


def _vectorizer(step: Any, values: Values) -> Values:
    _refuse_options(step, input="content", analyzer="word", tokenizer=None, preprocessor=None)
    if len(values) != 1 or not isinstance(values[0], Open) or values[0] != Open(str(values[0].formula)):
        raise unsupported("CountVectorizer on anything but one unchanged column")
    run_of = _RUN.fullmatch(step.token_pattern or "")
    # Word boundaries change nothing around a run of word characters, but do around any other run.
    if not run_of or run_of[2] not in _ALPHABETS or (run_of[1] and run_of[2] != r"\w"):
        raise unsupported(f"CountVectorizer with token_pattern={step.token_pattern!r}")
    if callable(step.strip_accents):
        raise unsupported("CountVectorizer with a function for strip_accents")
    shortest, longest = step.ngram_range
    stop_words = set(step.get_stop_words() or ())
    vocabulary = step.get_feature_names_out().tolist()
    # Only a vocabulary given by hand can hold terms that the vectorizer never counts.
    if any(term.count(" ") + 1 < shortest for term in vocabulary):
        raise unsupported("CountVectorizer with a vocabulary of terms shorter than its ngram_range")
    tokenizer = Tokenizer(
        bool(step.lowercase),
        step.strip_accents or "keep",
        _ALPHABETS[run_of[2]],
        int(run_of[4] or 1 + bool(run_of[3])),
        tuple(sorted(stop_words if longest > 1 else stop_words.intersection(vocabulary))),
        int(longest),
    )
    return [Text(values[0].formula, tuple(vocabulary), tokenizer, binary=bool(step.binary))]


def _places(step: Any, selection: Any) -> list[int]:
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(selection, slice):
        start = names.index(selection.start) if isinstance(selection.start, str) else selection.start
        stop = names.index(selection.stop) + 1 if isinstance(selection.stop, str) else selection.stop
        return list(range(step.n_features_in_)[start : stop : selection.step])
    keys = np.atleast_1d(selection).tolist()
    if keys and isinstance(keys[0], bool):
        return np.flatnonzero(keys).tolist()
    return [names.index(key) if isinstance(key, str) else key for key in keys]


def _column_transformer(step: Any, values: Values) -> Values:
    _refuse_options(step, transformer_weights=None)
    outputs: Values = []
    for _, inner, selection in step.transformers_:
        if inner != "drop" and (places := _places(step, selection)):
            outputs += run(inner, [values[place] for place in places])
    return outputs


_STEPS: dict[str, Callable[[Any, Values], Values]] = {
    "Binarizer": lambda step, values: [binarise(value, step.threshold) for value in values],
    "ColumnTransformer": _column_transformer,
    "CountVectorizer": _vectorizer,
    "KBinsDiscretizer": _discretizer,
    "MinMaxScaler": _min_max_scaler,
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": _ordinal_encoder,
    "SimpleImputer": _imputer,
    "StandardScaler": _standard_scaler,
}
