"""scikit-learn's steps that turn numbers into other numbers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from veilml.importers.blocks import Bundle, Projected, Values, Words, normalised, separated, with_columns
from veilml.importers.derived import Open, calculate, hinted, unsupported
from veilml.importers.scikit.names import name_of
from veilml.schema.formula import Formula

_FUNCTIONS = {np.log1p: "ln1p", np.log: "ln", np.sqrt: "sqrt"}
_DAMPINGS = {np.log1p: "log1p", np.sqrt: "sqrt"}
_LOG_DEVIATION = 6.0  # 128 of these cover the logarithm of every float
_OUTLIER_SPREADS = 2.0**20  # quartiles say nothing of how far the furthest value lies


def _operation(operator: str, *operands: Formula) -> Formula:
    return [operator, *operands]


def each(operator: str, values: Values, constants: Any) -> Values:
    """Apply one of + - * / with each column's constant, in the same arithmetic as scikit-learn."""
    is_single = np.asarray(constants).dtype == np.float32
    constants = np.asarray(constants, dtype=np.float64)
    outputs: Values = []
    for value, columns in with_columns(values):
        own = constants[columns] if constants.ndim else constants[None]
        if isinstance(value, Bundle):
            factors = own if operator == "*" else 1 / own if operator == "/" else 1.0
            outputs.append(
                value.scaled(factors, own if operator == "+" else -own if operator == "-" else 0.0)
            )
        else:
            result = calculate(partial(_operation, operator), value, own.item())
            outputs.append(
                replace(result, is_single=True) if is_single and isinstance(result, Open) else result
            )
    return outputs


def _hinted(values: Values, centres: Any, deviations: Any, reaches: Any, *, overrule: bool = True) -> Values:
    """Note each column's centre and deviation in training, and how far from there a value lay at most."""
    facts = np.array(np.broadcast_arrays(centres, deviations, reaches), dtype=np.float64).T
    return [
        hinted(value, *facts[columns.start].tolist())
        if isinstance(value, Open) and (overrule or not value.hint)
        else value
        for value, columns in with_columns(values)
    ]


def _clipped(step: Any, values: Values, low: float, high: float) -> Values:
    if not getattr(step, "clip", False):
        return values
    clip = partial(calculate, lambda x: ["min", ["max", x, float(low)], float(high)])
    values = list(map(clip, separated(values, f"{name_of(step)} with clip")))
    return _hinted(values, np.full(len(values), (low + high) / 2), (high - low) / 4, high - low)


def standard_scaler(step: Any, values: Values) -> Values:
    if step.scale_ is not None:  # no row of n is over sqrt(n) deviations out
        deviations = np.where(step.var_ > 0, step.scale_, np.maximum(np.abs(step.mean_), 1))
        values = _hinted(values, step.mean_, deviations, step.scale_ * np.sqrt(step.n_samples_seen_))
    values = each("-", values, step.mean_) if step.with_mean else values
    return each("/", values, step.scale_) if step.with_std else values


def min_max_scaler(step: Any, values: Values) -> Values:
    spans = np.where(step.data_range_ > 0, step.data_range_, np.maximum(np.abs(step.data_min_), 1))
    values = _hinted(values, step.data_min_ + step.data_range_ / 2, spans / 4, spans)
    return _clipped(step, each("+", each("*", values, step.scale_), step.min_), *step.feature_range)


def max_abs_scaler(step: Any, values: Values) -> Values:
    values = _hinted(values, 0.0, step.scale_ / 2, step.scale_, overrule=False)
    return _clipped(step, each("/", values, step.scale_), -1.0, 1.0)


def robust_scaler(step: Any, values: Values) -> Values:
    if step.with_scaling:
        centres = step.center_ if step.with_centering else 0.0
        values = _hinted(values, centres, step.scale_, step.scale_ * _OUTLIER_SPREADS, overrule=False)
    values = each("-", values, step.center_) if step.with_centering else values
    return each("/", values, step.scale_) if step.with_scaling else values


def normalizer(step: Any, values: Values) -> Values:
    return normalised(values, step.norm, name_of(step))


def _box_cox(power: float, logarithm: Formula) -> Formula:
    """(x^power - 1) / power from the logarithm of x, which stays accurate for a power near 0."""
    return logarithm if abs(power) < 2.0**-52 else ["/", ["expm1", ["*", logarithm, power]], power]


def _yeo_johnson(power: float, x: Formula) -> Formula:
    negative = ["-", 0, _box_cox(2 - power, ["ln1p", ["-", 0, x]])]
    return ["if", ["<", x, 0], negative, _box_cox(power, ["ln1p", x])]


def power_transformer(step: Any, values: Values) -> Values:
    def build(power: float, x: Formula) -> Formula:
        return _box_cox(power, ["ln", x]) if step.method == "box-cox" else _yeo_johnson(power, x)

    pairs = zip(separated(values, name_of(step)), step.lambdas_.tolist(), strict=True)
    values = [calculate(partial(build, power), value) for value, power in pairs]
    return standard_scaler(step._scaler, values) if step.standardize else values


def function_transformer(step: Any, values: Values) -> Values:
    if step.func is None:
        return values
    if not isinstance(step.func, np.ufunc) or step.func not in _FUNCTIONS or step.kw_args:
        what = f"FunctionTransformer of {getattr(step.func, '__name__', 'this function')}"
        raise unsupported(what, "Use NumPy's log1p, log or sqrt, or apply the function to the table first.")
    name = f"FunctionTransformer of {step.func.__name__}"
    outputs: Values = []
    for value in values:
        if isinstance(value, Words) and value.is_plain_counts and step.func in _DAMPINGS:
            outputs.append(value.reweighted(damping=_DAMPINGS[step.func]))
            continue
        results = [
            calculate(partial(_operation, _FUNCTIONS[step.func]), one) for one in separated([value], name)
        ]
        is_log = step.func is not np.sqrt
        outputs += _hinted(results, np.zeros(len(results)), _LOG_DEVIATION, 0.0) if is_log else results
    return outputs


def pca(step: Any, values: Values) -> Values:
    components, mean = (np.asarray(array, dtype=np.float64) for array in (step.components_, step.mean_))
    # What the components leave unexplained may all lie in any one column, so this bounds its deviation.
    left_over = step.noise_variance_ * (min(step.n_samples_, len(mean)) - len(components))
    deviations = np.sqrt(np.maximum(step.explained_variance_ @ components**2 + left_over, 0))
    deviations = np.where(deviations > 1e-9 * np.abs(mean), deviations, np.maximum(np.abs(mean), 1))
    values = _hinted(values, mean, deviations, deviations * np.sqrt(step.n_samples_), overrule=False)
    projected = Projected(values, components.T, -mean @ components.T)
    if not step.whiten:
        return [projected]
    scales = np.sqrt(step.explained_variance_)
    return [projected.scaled(1 / np.maximum(scales, np.finfo(scales.dtype).eps).astype(np.float64), 0.0)]


def truncated_svd(step: Any, values: Values) -> Values:
    components = np.asarray(step.components_, dtype=np.float64)
    return [Projected(values, components.T, np.zeros(len(components)))]
