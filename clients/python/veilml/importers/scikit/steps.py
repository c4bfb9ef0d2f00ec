"""scikit-learn's preprocessing steps, applied to derived values in place of data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from veilml.importers.blocks import Values, picked
from veilml.importers.scikit import encoders, scalers, vectorizers
from veilml.importers.scikit.names import name_of, way_forward
from veilml_core.errors import InputError


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def run(step: Any, values: Values) -> Values:
    if is_passthrough(step):
        return values
    name = name_of(step)
    if name not in _STEPS:
        otherwise = "docs/models.md lists the steps that are. Or apply this one to the table first."
        raise InputError(f"The Pipeline step {name} is not supported.", way_forward(name, otherwise))
    return _STEPS[name](step, values)


def _pipeline(step: Any, values: Values) -> Values:
    for _, inner in step.steps:
        values = run(inner, values)
    return values


def select(step: Any, values: Values) -> Values:
    return picked(values, np.flatnonzero(step.get_support()))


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


def _branch(step: Any, name: str, inner: Any, values: Values) -> Values:
    if not values or (isinstance(inner, str) and inner == "drop"):
        return []
    outputs, weight = run(inner, values), (step.transformer_weights or {}).get(name)
    return outputs if weight is None else scalers.each("*", outputs, weight)


def _column_transformer(step: Any, values: Values) -> Values:
    return [
        output
        for name, inner, selection in step.transformers_
        for output in _branch(step, name, inner, picked(values, _places(step, selection)))
    ]


def _feature_union(step: Any, values: Values) -> Values:
    return [output for name, inner in step.transformer_list for output in _branch(step, name, inner, values)]


SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_SELECTORS = (
    *("GenericUnivariateSelect", "SelectFdr", "SelectFpr", "SelectFwe", "SelectKBest", "SelectPercentile"),
    *("RFE", "RFECV", "SelectFromModel", "SequentialFeatureSelector", "VarianceThreshold"),
)
_STEPS: dict[str, Callable[[Any, Values], Values]] = {
    "Binarizer": encoders.binarizer,
    "ColumnTransformer": _column_transformer,
    "CountVectorizer": vectorizers.count_vectorizer,
    "FeatureUnion": _feature_union,
    "FrozenEstimator": lambda step, values: run(step.estimator, values),
    "FunctionTransformer": scalers.function_transformer,
    "HashingVectorizer": vectorizers.hashing_vectorizer,
    "KBinsDiscretizer": encoders.discretizer,
    "MaxAbsScaler": scalers.max_abs_scaler,
    "MinMaxScaler": scalers.min_max_scaler,
    "MissingIndicator": encoders.missing_indicator,
    "Normalizer": scalers.normalizer,
    "OneHotEncoder": encoders.one_hot_encoder,
    "OrdinalEncoder": encoders.ordinal_encoder,
    "PCA": scalers.pca,
    "Pipeline": _pipeline,
    "PowerTransformer": scalers.power_transformer,
    "RobustScaler": scalers.robust_scaler,
    "SimpleImputer": encoders.imputer,
    "StandardScaler": scalers.standard_scaler,
    "TfidfTransformer": vectorizers.tfidf_transformer,
    "TfidfVectorizer": vectorizers.tfidf_vectorizer,
    "TruncatedSVD": scalers.truncated_svd,
    **dict.fromkeys(_SELECTORS, select),
}
