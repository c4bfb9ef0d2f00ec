"""The public input of each feature. A range is the owner's own, or rounded far outward."""

import math
from collections.abc import Sequence

import numpy as np

from veilml.model.features import Feature, Gaussian, Poisson
from veilml.schema import grids
from veilml.schema.choices import Window
from veilml.schema.quantities import Number
from veilml.schema.schema import Input

REACH = 128  # standard deviations that a range covers at least
NARROW_REACH, WIDE_REACH = 2.0**10, 2.0**28  # deviations of the tightest class that a grid resolves finely
NARROW_WINDOW, WIDE_WINDOW = 1 << 12, 1 << 14


def public_inputs(features: Sequence[Feature], wide: bool) -> list[Input]:
    reaches = [_reach(feature) for feature in features if isinstance(feature, Gaussian)]
    furthest = max(reaches, default=0.0)
    inputs: list[Input] = []
    for feature in features:
        if not isinstance(feature, Gaussian | Poisson):
            inputs.append(feature.input)
        elif feature.floor:
            inputs.append(_window(feature, WIDE_WINDOW if wide else NARROW_WINDOW))
        else:
            inputs.append(Number(feature.source, *(feature.range or _range(feature, furthest, wide))))
    return inputs


def _reach(feature: Gaussian | Poisson) -> float:
    deviation = np.maximum(feature.deviation, feature.mean.std())  # within classes, and between them
    return float((np.abs(feature.mean) + REACH * deviation).max())


def _range(feature: Gaussian | Poisson, furthest: float, wide: bool) -> tuple[float, float]:
    reach = _reach(feature)
    if isinstance(feature, Poisson):
        return 0.0, grids.power_of_ten_above(max(reach, 1e4))
    # A column that hardly varied in training says little of its range, so it borrows from the others'.
    tightest = float(feature.deviation.min())
    if wide:
        borrowed = min(100 * furthest, WIDE_REACH * tightest)
    elif max(np.ptp(feature.mean), np.ptp(feature.deviation)) < 1e-6 * tightest:  # the same in all classes
        borrowed = furthest
    else:
        borrowed = min(furthest, NARROW_REACH * tightest)
    bound = grids.power_of_ten_above(max(reach, borrowed))
    return -bound, bound


def _window(feature: Gaussian | Poisson, entries: int) -> Window:
    """A grid over the values at which some class is above the floor, placed only to within its width."""
    if isinstance(feature, Gaussian):
        reach = feature.deviation * np.sqrt(2 * np.maximum(feature.peak - math.log(feature.floor), 4.5))
    else:  # Bernstein's bound on the tails
        depth = max(-math.log(feature.floor), 4.5)
        reach = feature.deviation * math.sqrt(2 * depth) + depth
    low, high = float((feature.mean - reach).min()), float((feature.mean + reach).max())
    margin = 16 * (high - low) / entries  # the first two entries and the last half step are not points
    low, high = low - margin, high + margin
    grids.check_range(low, high, feature.columns[0])
    unit = grids.power_of_two_above(high - low)
    start, step = unit * (low // unit), 2 * unit / entries
    if feature.range:
        grids.check_range(*feature.range, feature.columns[0])
        declared = grids.power_of_two_above((feature.range[1] - feature.range[0]) / (entries - 4))
        if declared <= step:
            start, step = declared * (feature.range[0] // declared - 2), declared
    if isinstance(feature, Poisson) and step < 1:
        start, step, entries = math.floor(start) - 2.0, 1.0, math.ceil(step * entries) + 4
    return Window(feature.source, start, step, entries, feature.range)
