"""Telling scikit-learn's own classes by name, and refusing the others with a way forward."""

from typing import Any

from veilml.importers.derived import unsupported

_LINEAR = "Fit LogisticRegression, after KBinsDiscretizer where a column's effect is not linear."
# By a part of the name. The first that fits is told.
_WAYS_FORWARD = {
    "Regress": "veilml gives classes, not amounts. Group the amounts into classes, and fit a classifier.",
    "SVC": "For a linear kernel, fit LinearSVC. " + _LINEAR,
    "Quadratic": "Fit GaussianNB, after PCA to take out the correlations, or LinearDiscriminantAnalysis.",
    "OneVs": "Fit the inner linear classifier directly: it handles several classes itself.",
    "Quantile": "Use KBinsDiscretizer or PowerTransformer in its place.",
    "Spline": "Use KBinsDiscretizer in its place.",
    "Imputer": "Use SimpleImputer in its place.",
    "Encoder": "Use OneHotEncoder or OrdinalEncoder in its place.",
    "Polynomial": "Add the products as columns of the table, before the pipeline.",
}


def name_of(step: Any) -> str:
    """A subclass may predict otherwise, so only scikit-learn's own classes go by their bare names."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else f"{kind.__module__}.{kind.__name__}"


def way_forward(name: str, otherwise: str = _LINEAR) -> str:
    return next((advice for part, advice in _WAYS_FORWARD.items() if part in name), otherwise)


def refuse_options(step: Any, **defaults: Any) -> None:
    for option, default in defaults.items():
        if getattr(step, option) != default:
            raise unsupported(f"{name_of(step)} with {option}={getattr(step, option)!r}")
