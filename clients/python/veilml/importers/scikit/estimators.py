"""A fitted scikit-learn classifier: alone, at the end of a Pipeline, or inside a wrapper."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilml.importers.blocks import Values
from veilml.importers.derived import Open, unsupported
from veilml.importers.scikit import classifiers, steps
from veilml.importers.scikit.names import name_of, way_forward
from veilml.importers.scikit.reference import EstimatorReference
from veilml.model import Model
from veilml.model.bands import TIE, Bands, Calibration
from veilml.schema.document import plain_values
from veilml_core.errors import InputError


def from_estimator(estimator: Any, columns: Sequence[str] | None) -> Model:
    parts = _chain(estimator)
    _check_classifier(parts[-1])
    first = next(step for step in parts if not steps.is_passthrough(step))
    fitted_names = _input_names(first)
    names = fitted_names if columns is None else list(map(str, plain_values(columns, "The columns")))
    if len(names) != len(fitted_names):
        raise InputError(f"The estimator takes {len(fitted_names)} columns, and {len(names)} are named.")
    model = _convert(estimator, [Open(column) for column in names])
    has_names = hasattr(first, "feature_names_in_")
    return model.changed(
        columns=[column for column in names if column in model.columns or not has_names],
        reference=EstimatorReference(estimator, first, names),
    )


def _inner(wrapper: Any) -> Any:
    """The one fitted estimator that a wrapper holds."""
    name = name_of(wrapper)
    if name in ("FrozenEstimator", "FixedThresholdClassifier"):  # these may hold one that was fitted before
        return wrapper.__dict__.get("estimator_", wrapper.estimator)
    attribute = "best_estimator_" if name in steps.SEARCHES else "estimator_"
    attribute = "calibrated_classifiers_" if name == "CalibratedClassifierCV" else attribute
    if not hasattr(wrapper, attribute):
        raise InputError(f"This {name} is not fitted.", "Call its fit method first, with refit left on.")
    if name != "CalibratedClassifierCV":
        return getattr(wrapper, attribute)
    if len(wrapper.calibrated_classifiers_) > 1:
        raise unsupported("CalibratedClassifierCV with several models", "Fit it with ensemble=False.")
    return wrapper.calibrated_classifiers_[0].estimator


def _chain(estimator: Any) -> list[Any]:
    """The steps that a row passes, without the pipelines and wrappers around them."""
    name = name_of(estimator)
    if name == "Pipeline":
        *before, last = (step for _, step in estimator.steps)
        opened = [
            _chain(step) if name_of(step) in ("Pipeline", "FrozenEstimator") else [step] for step in before
        ]
        return [*(step for inner in opened for step in inner), *_chain(last)]
    if name in ("RFE", "RFECV"):
        return [estimator, *_chain(_inner(estimator))]
    return _chain(_inner(estimator)) if name in _WRAPPERS else [estimator]


def _check_classifier(estimator: Any) -> None:
    name = name_of(estimator)
    if name not in classifiers.READERS:
        message = (
            f"{name} is not a naive Bayes or linear classifier, which are what veilml can run encrypted."
        )
        raise InputError(message, f"{way_forward(name)} docs/models.md lists what is supported.")
    if not hasattr(estimator, "classes_"):
        raise InputError(f"This {name} is not fitted.", "Call its fit method first.")
    if getattr(getattr(estimator, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        raise unsupported(f"{name} with several labels for each row", "Fit one model for each label.")


def _input_names(first: Any) -> list[str]:
    if hasattr(first, "feature_names_in_"):
        return list(first.feature_names_in_)
    if hasattr(first, "n_features_in_"):
        return [f"x{n}" for n in range(first.n_features_in_)]
    return ["text"]


def _convert(estimator: Any, values: Values) -> Model:
    name = name_of(estimator)
    if name == "Pipeline":
        for _, step in estimator.steps[:-1]:
            values = steps.run(step, values)
        return _convert(estimator.steps[-1][1], values)
    if name in ("RFE", "RFECV"):
        return _convert(_inner(estimator), steps.select(estimator, values))
    if name in _WRAPPERS:
        return _WRAPPERS[name](estimator, _convert(_inner(estimator), values))
    assembly = classifiers.READERS[name](estimator, values)
    features = assembly.features()
    return Model(
        estimator.classes_, assembly.bias, features, calibration=classifiers.calibration_of(estimator)
    )


def _cut(wrapper: Any, model: Model, threshold: Any, positive: Any) -> Model:
    """The positive class wins from the threshold on, which is a probability or else a score."""
    classes, method = model.scored_classes, wrapper.response_method
    of = 1 if positive is None else classes.index(positive)
    names = classes[1 - of], classes[of]
    if model.calibration and method != "decision_function":
        edge = 0.5 if threshold == "auto" else float(threshold)
        decision = Bands.of_probability(model.calibration, of, np.array([edge]), names)
    else:
        decision = Bands(names, ((0.0 if threshold == "auto" else float(threshold)) - TIE,), 1 if of else -1)
    return model.changed(decision=decision.in_order_of(classes))


def _fixed_threshold(wrapper: Any, model: Model) -> Model:
    if len(model.scored_classes) != 2:
        raise unsupported("FixedThresholdClassifier on more than two classes")
    return _cut(wrapper, model, wrapper.threshold, wrapper.pos_label)


def _tuned_threshold(wrapper: Any, model: Model) -> Model:
    return _cut(wrapper, model, wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label())


def _calibrated(wrapper: Any, model: Model) -> Model:
    if len(model.scored_classes) != 2:
        hint = "Import the classifier that it wraps, or train one class against the others."
        raise unsupported("CalibratedClassifierCV on more than two classes", hint)
    if model.calibration != classifiers.calibration_of(_chain(wrapper)[-1]):
        raise unsupported("CalibratedClassifierCV of a model that is calibrated already")
    calibrator = wrapper.calibrated_classifiers_[0].calibrators[0]
    squashed = not hasattr(_inner(wrapper), "decision_function")  # it then calibrates the probability
    if wrapper.method == "isotonic":
        points = tuple(calibrator.X_thresholds_.tolist()), tuple(calibrator.y_thresholds_.tolist())
        calibration = Calibration(squashed, points=points)
    elif wrapper.method == "sigmoid":
        calibration = Calibration(squashed, -float(calibrator.a_), -float(calibrator.b_))
    else:  # a temperature on the logs of both probabilities, or on the scores -z and z
        calibration = Calibration(slope=float(calibrator.beta_) * (1 if squashed else 2))
    over_half = np.nextafter([0.5], 1)
    decision = Bands.of_probability(calibration, 1, over_half, model.scored_classes)
    return model.changed(
        calibration=calibration, decision=replace(decision, cuts=(decision.cuts[0] + 2 * TIE,))
    )


_WRAPPERS: dict[str, Callable[[Any, Model], Model]] = {
    **dict.fromkeys((*steps.SEARCHES, "FrozenEstimator"), lambda wrapper, model: model),
    "CalibratedClassifierCV": _calibrated,
    "FixedThresholdClassifier": _fixed_threshold,
    "TunedThresholdClassifierCV": _tuned_threshold,
}
