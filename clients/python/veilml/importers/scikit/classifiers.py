"""scikit-learn's naive Bayes and linear classifiers, as scores over derived values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from veilml.importers.assembly import Assembly, gaussian_of
from veilml.importers.blocks import Projected, Values, Words, separated, with_columns
from veilml.importers.derived import Open, as_number, hinted, is_bare_column, listed, unsupported
from veilml.importers.scikit import encoders
from veilml.importers.scikit.names import name_of
from veilml.model.bands import Calibration
from veilml.model.features import LinearFlags, LinearText, log
from veilml.model.scoring import LOG_ODDS
from veilml.schema.counts import Flags
from veilml.schema.document import Floats

_MANY_FLAGS = 256  # up to here a flag is a choice, which costs one more bit and may be missing
_BY_GRADIENT_STEPS = ("SGDClassifier", "Perceptron", "PassiveAggressiveClassifier")


def _floats(array: Any) -> Floats:
    return np.asarray(array.toarray() if hasattr(array, "toarray") else array, dtype=np.float64)


def _gaussian(estimator: Any, values: Values) -> Assembly:
    assembly = Assembly(log(estimator.class_prior_))
    means, variances = _floats(estimator.theta_).T, _floats(estimator.var_).T
    sizes, smoothing = _floats(estimator.class_count_), float(estimator.epsilon_)
    for value, mean, variance in zip(separated(values, name_of(estimator)), means, variances, strict=True):
        assembly.gaussian(value, gaussian_of(mean, variance), sizes, smoothing)
    return assembly


def _line_of(logs: Floats, code: Any) -> Any:
    number = as_number(code) or 0.0
    return logs[int(number)] if 0 <= number < len(logs) else np.nan


def _categorical(estimator: Any, values: Values) -> Assembly:
    assembly = Assembly(estimator.class_log_prior_)
    for value, logs in zip(separated(values, name_of(estimator)), estimator.feature_log_prob_, strict=True):
        assembly.lookup(listed(value, range(logs.shape[1])), partial(_line_of, logs.T))
    return assembly


def _multinomial(estimator: Any, values: Values) -> Assembly:
    ignores_priors = name_of(estimator) == "ComplementNB"
    assembly = Assembly(np.zeros(len(estimator.classes_)) if ignores_priors else estimator.class_log_prior_)
    logs, totals = _floats(estimator.feature_log_prob_).T, _floats(estimator.feature_count_).T
    sizes = np.maximum(estimator.class_count_, 1e-9)
    counted: dict[str, int] = {}
    for value, columns in with_columns(values):
        if is_bare_column(value) and value.formula not in counted:
            counted[value.formula] = columns.start
            continue
        if (
            isinstance(value, Open) and not value.hint
        ):  # no value is negative, so none is over its class's total
            mean, most = (float(array.max()) or 1.0 for array in (totals[columns] / sizes, totals[columns]))
            value = hinted(value, mean, 2 * mean, most)
        assembly.linear([value], logs[columns])
    if counted:
        own = totals[list(counted.values())]
        mean, most, fractional = float((own / sizes).max()), float(own.max()), bool((own % 1).any())
        assembly.counts(list(counted), logs[list(counted.values())], mean, most, fractional)
    return assembly


def _bernoulli(estimator: Any, values: Values) -> Assembly:
    assembly, threshold = Assembly(estimator.class_log_prior_), estimator.binarize
    present = _floats(estimator.feature_log_prob_).T
    absent = log(1 - np.exp(present))
    if len(values) > _MANY_FLAGS and all(map(is_bare_column, values)):
        flags = Flags(tuple(value.formula for value in values), encoders.binarising_threshold(threshold or 0))
        assembly.add(LinearFlags(flags, present, absent))
        return assembly
    for value, columns in with_columns(values):
        if isinstance(value, Words) and (threshold is None or value.is_presence_above(threshold)):
            words = value if threshold is None else value.presences()
            _add_presences(assembly, words, present[columns], absent[columns])
            continue
        for one, on, off in zip(
            separated([value], "BernoulliNB"), present[columns], absent[columns], strict=True
        ):
            flag = listed(one, (0, 1)) if threshold is None else encoders.binarise(one, threshold)
            assembly.lookup(flag, partial(_line_of, np.array([off, on])))
    return assembly


def _add_presences(assembly: Assembly, words: Words, present: Floats, absent: Floats) -> None:
    if np.isfinite(present - absent).all():
        assembly.bias += absent.sum(axis=0)
        assembly.linear([words], present - absent)
    elif words.text.is_flags and (words.factors == 1).all():  # a probability of 0 or 1 needs both tables
        assembly.add(LinearText(words.text, words.by_term(present), words.by_term(absent)))
    else:
        raise unsupported("BernoulliNB with alpha=0 on hashed or weighted terms", "Give it some smoothing.")


def _linear(estimator: Any, values: Values) -> Assembly:
    weights = np.atleast_2d(_floats(estimator.coef_))
    intercepts = np.broadcast_to(_floats(estimator.intercept_), len(weights))
    if len(weights) == 1:  # the second class's score, against 0 for the first
        weights, intercepts = np.vstack([0 * weights, weights]), np.append(0.0, intercepts)
    if name_of(estimator) in _BY_GRADIENT_STEPS:
        values = _sized_by_weights(values, float(np.abs(weights).max()))
    assembly = Assembly(intercepts, needs_values=True)
    assembly.linear(values, weights.T)
    return assembly


def _sized_by_weights(values: Values, largest_weight: float) -> Values:
    """These weights are sums of training rows, so they grow with the values, where all others shrink."""
    outputs: Values = []
    for value in values:
        if isinstance(value, Projected):
            value = replace(value, inputs=_sized_by_weights(value.inputs, largest_weight))
        elif isinstance(value, Open) and not value.hint:
            value = hinted(value, 0.0, max(largest_weight / 1e3, 1.0), max(largest_weight * 1e3, 1e5))
        outputs.append(value)
    return outputs


def calibration_of(estimator: Any) -> Calibration | None:
    """How its `predict_proba` follows from the difference of two classes' scores."""
    if not hasattr(estimator, "predict_proba"):
        return None
    if getattr(estimator, "loss", "") == "modified_huber":
        return Calibration(points=((-1.0, 1.0), (0.0, 1.0)))
    return Calibration(slope=2.0) if getattr(estimator, "multi_class", "") == "multinomial" else LOG_ODDS


READERS: dict[str, Callable[[Any, Values], Assembly]] = {
    "GaussianNB": _gaussian,
    "CategoricalNB": _categorical,
    "MultinomialNB": _multinomial,
    "BernoulliNB": _bernoulli,
    "ComplementNB": _multinomial,
    **dict.fromkeys(
        ("LogisticRegression", "LogisticRegressionCV", "LinearSVC", *_BY_GRADIENT_STEPS), _linear
    ),
    **dict.fromkeys(("RidgeClassifier", "RidgeClassifierCV", "LinearDiscriminantAnalysis"), _linear),
}
