"""Fitted scikit-learn naive Bayes estimators, alone or at the end of a Pipeline."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from veilml import tables
from veilml.importers.assembly import Assembly
from veilml.importers.derived import Derived, Open, as_number, listed, unsupported
from veilml.importers.scikit import steps
from veilml.model.features import Feature, Linear, Lookup, log
from veilml.model.model import Model
from veilml.schema.choices import Category, Entries
from veilml.schema.document import Floats, plain_values
from veilml.schema.quantities import Flags, Text
from veilml_core.errors import InputError

_MANY_FLAGS = 256  # up to here a flag is a choice, which costs one more bit and may be missing


def from_estimator(estimator: Any, columns: Sequence[str] | None) -> Model:
    *before, last = _flatten(estimator)
    name = steps.name_of(last)
    if name not in _READERS:
        raise InputError(
            f"{name} is not a naive Bayes estimator that veilml can import.",
            f"Give a JSON or PMML file, or a fitted {', '.join(_READERS)}, alone or ending a Pipeline.",
        )
    if not hasattr(last, "classes_"):
        raise InputError(f"This {name} is not fitted.", "Call its fit method first.")
    first = next(step for step in [*before, last] if step not in (None, "passthrough"))
    fitted_names = _input_names(first)
    names = fitted_names if columns is None else list(map(str, plain_values(columns, "The columns")))
    if len(names) != len(fitted_names):
        raise InputError(f"The estimator takes {len(fitted_names)} columns, and {len(names)} are named.")
    values: list[Derived] = [Open(column) for column in names]
    for step in before:
        values = steps.run(step, values)
    assembly = _READERS[name](last, values)
    features = assembly.features()
    used = {column for feature in features for column in feature.columns}
    has_names = hasattr(first, "feature_names_in_")
    return Model(
        last.classes_,
        assembly.bias,
        features,
        columns=[column for column in names if column in used or not has_names],
        reference=partial(_predict, estimator, first, names, features),
    )


def _flatten(estimator: Any) -> list[Any]:
    if steps.name_of(estimator) != "Pipeline":
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _flatten(step)]


def _input_names(first: Any) -> list[str]:
    if hasattr(first, "feature_names_in_"):
        return list(first.feature_names_in_)
    if hasattr(first, "n_features_in_"):
        return [f"x{n}" for n in range(first.n_features_in_)]
    return ["text"]


def _without_text(estimator: Any, values: list[Derived]) -> list[Derived]:
    if any(isinstance(value, Text) for value in values):
        raise unsupported(f"{steps.name_of(estimator)} after CountVectorizer")
    return values


def _gaussian(estimator: Any, values: list[Derived]) -> Assembly:
    assembly = Assembly(log(estimator.class_prior_))
    means, variances = (np.asarray(a, dtype=np.float64).T for a in (estimator.theta_, estimator.var_))
    for value, mean, variance in zip(_without_text(estimator, values), means, variances, strict=True):
        assembly.gaussian(value, mean, variance)
    return assembly


def _line_of(logs: Floats, code: Any) -> Any:
    number = as_number(code) or 0.0
    return logs[int(number)] if 0 <= number < len(logs) else np.nan


def _categorical(estimator: Any, values: list[Derived]) -> Assembly:
    assembly = Assembly(estimator.class_log_prior_)
    for value, logs in zip(_without_text(estimator, values), estimator.feature_log_prob_, strict=True):
        assembly.lookup(listed(value, range(logs.shape[1])), partial(_line_of, logs.T))
    return assembly


def _blocks(values: list[Derived]) -> Iterator[tuple[Text | list[Derived], Any]]:
    """Each text with its columns of the estimator, then all other values with theirs."""
    others, places, place = [], [], 0
    for value in values:
        if isinstance(value, Text):
            yield value, slice(place, place + len(value))
        else:
            others.append(value)
            places.append(place)
        place += len(value) if isinstance(value, Text) else 1
    if others:
        yield others, places


def _multinomial(estimator: Any, values: list[Derived]) -> Assembly:
    ignores_priors = steps.name_of(estimator) == "ComplementNB"
    assembly = Assembly(np.zeros(len(estimator.classes_)) if ignores_priors else estimator.class_log_prior_)
    logs = np.asarray(estimator.feature_log_prob_, dtype=np.float64).T
    for block, places in _blocks(values):
        if isinstance(block, Text):
            assembly.add(Linear(block, logs[places]))
        else:
            totals = estimator.feature_count_[:, places]
            means = (totals / np.maximum(estimator.class_count_, 1e-9)[:, None]).max(axis=0)
            assembly.linear(block, logs[places], means, fractional=bool((totals % 1).any()))
    return assembly


def _bernoulli(estimator: Any, values: list[Derived]) -> Assembly:
    assembly = Assembly(estimator.class_log_prior_)
    present = np.asarray(estimator.feature_log_prob_, dtype=np.float64).T
    absent = log(1 - np.exp(present))
    threshold = estimator.binarize
    for block, places in _blocks(values):
        if isinstance(block, Text):
            if not (block.binary if threshold is None else 0 <= threshold < 1):
                raise unsupported(f"BernoulliNB with binarize={threshold!r} on word counts")
            assembly.add(Linear(replace(block, binary=True), present[places], absent[places]))
        elif len(block) > _MANY_FLAGS and all(map(_is_bare_column, block)):
            flags = Flags(tuple(value.formula for value in block), float(threshold or 0))
            assembly.add(Linear(flags, present[places], absent[places]))
        else:
            for value, place in zip(block, places, strict=True):
                flag = listed(value, (0, 1)) if threshold is None else steps.binarise(value, threshold)
                assembly.lookup(flag, partial(_line_of, np.array([absent[place], present[place]])))
    return assembly


def _is_bare_column(value: Derived) -> bool:
    return isinstance(value, Open) and value == Open(str(value.formula))


_READERS: dict[str, Callable[[Any, list[Derived]], Assembly]] = {
    "GaussianNB": _gaussian,
    "CategoricalNB": _categorical,
    "MultinomialNB": _multinomial,
    "BernoulliNB": _bernoulli,
    "ComplementNB": _multinomial,
}


def _predict(
    estimator: Any, first: Any, names: list[str], features: list[Feature], batch: "tables.Batch", unknown: str
) -> Entries:
    """The estimator's own answers, and -1 for rows with missing values if it takes none."""
    import pandas

    cells: dict[str, Any] = {}
    for feature in features:
        if isinstance(feature, Lookup) and isinstance(feature.input, Category):
            category = feature.input
            distinct, codes = batch.distinct(category.column)
            entries = category.read(batch, unknown)
            known = np.array([(*category.missing_values, np.nan)[0], *category.values, None], dtype=object)
            others = np.array(distinct, dtype=object)[codes]
            cells[category.column] = np.where(entries > len(category.values), others, known[entries])
        elif isinstance(feature, Linear) and isinstance(feature.input, Text):
            cells[feature.input.column] = batch.texts(feature.input.column)
    numeric = [name for name in dict.fromkeys(c for f in features for c in f.columns) if name not in cells]
    frame = pandas.DataFrame(batch.matrix(numeric) if numeric else None, range(len(batch)), numeric)
    frame = frame.assign(**cells).infer_objects().reindex(columns=names, fill_value=0)

    def answers(rows: Any) -> Entries:
        if hasattr(first, "feature_names_in_"):
            rows = rows.set_axis(first.feature_names_in_, axis=1)
        else:
            rows = rows.to_numpy() if hasattr(first, "n_features_in_") else rows.iloc[:, 0]
        with warnings.catch_warnings(action="ignore"):
            return np.searchsorted(estimator.classes_, estimator.predict(rows))

    try:
        return answers(frame)
    except (ValueError, IndexError):
        complete, winners = frame.notna().all(axis=1).to_numpy(), np.full(len(batch), -1)
    try:
        winners[complete] = answers(frame[complete]) if complete.any() else []
    except (ValueError, IndexError) as error:
        raise InputError(f"The estimator refuses these rows: {str(error).splitlines()[0]}") from None
    return winners
