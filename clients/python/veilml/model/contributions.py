"""Each feature's lines of the integer table, with bounds on its scores and on its errors.

Every class is rounded on its own before class 0 is subtracted, so equal logs give equal integers.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.model.features import Feature, Gaussian, Linear, Lookup, Poisson, finite_part, zero_factors
from veilml.schema import grids
from veilml.schema.choices import Window
from veilml.schema.document import Floats
from veilml.schema.quantities import WORD_LIMIT, Counts, Number
from veilml.schema.schema import Input

Integers = NDArray[np.object_]
_to_int: Any = np.frompyfunc(int, 1, 1)
_GUARD = 128  # fraction bits of a Gaussian's curvature
_MEAN_GUARD = 40  # and of its mean
_TYPICAL_WORDS = 64


def _integers(values: Floats) -> Integers:
    rounded = np.rint(values)
    return rounded.astype(np.int64).astype(object) if np.abs(rounded).max() < 2**62 else _to_int(rounded)


def scaled(logs: Floats, scale: float, floor: int) -> Integers:
    integers = _integers(finite_part(logs) * scale)
    integers[logs == -np.inf] = -floor
    return integers


def _spread(lines: Floats, counts: float = 1.0) -> float:
    """The most that two classes can differ by, when each line is taken 0 to `counts` times."""
    if lines.shape[1] == 2:
        differences = lines[:, 1] - lines[:, 0]
        return counts * float(max(differences.clip(min=0).sum(), -differences.clip(max=0).sum()))
    return counts * float(np.ptp(lines, axis=1).sum())


class Contribution:
    """`span` bounds the difference of two classes' finite scores, and `zeros` that of their zero factors.

    `worst` bounds the rounding error of such a difference, and `typical` is its usual square, both in
    units of the table. `blur` is the usual square of the error that the public grid adds, in nats.
    """

    span = zeros = worst = typical = blur = 0.0

    def lines(self, scale: float, floor: int) -> tuple[Integers, Integers]:
        """What the term adds to the bias, and its own lines."""
        raise NotImplementedError

    def _cover(self, table: Floats) -> None:
        self.span = max(self.span, float(np.ptp(finite_part(table), axis=1).max()))
        self.zeros = float(np.ptp(zero_factors(table), axis=1).max())


class Entries(Contribution):
    def __init__(self, table: Floats) -> None:
        self._table = table
        self._cover(table)
        self.worst, self.typical = 1.0, 1 / 6

    def lines(self, scale: float, floor: int) -> tuple[Integers, Integers]:
        table = scaled(self._table, scale, floor)
        return table[0], table[1:] - table[0]


class Products(Contribution):
    def __init__(self, feature: Linear) -> None:
        block = feature.input
        self._step = step = block.step if isinstance(block, Counts) else 1.0
        self._logs = feature.logs
        self._absent = np.zeros((1, feature.logs.shape[1])) if feature.absent is None else feature.absent
        most = math.ceil(block.limit / step)
        if feature.absent is None:
            self.span = _spread(finite_part(self._logs), most * step)
            self.zeros = _spread(zero_factors(self._logs), most)
            usual = _TYPICAL_WORDS if most <= WORD_LIMIT else len(block) * (most / 1024) ** 2
        else:
            self.span, self.zeros = (
                float(np.maximum(np.ptp(part(self._logs), axis=1), np.ptp(part(self._absent), axis=1)).sum())
                for part in (finite_part, zero_factors)
            )
            usual = len(block)
        self.worst, self.typical = float(most * len(block)), usual / 6
        if isinstance(block, Counts) and block.fractional:
            spreads = np.ptp(finite_part(self._logs), axis=1)
            self.blur = step**2 / 12 * float(np.mean(spreads**2)) * min(len(block), _TYPICAL_WORDS)

    def lines(self, scale: float, floor: int) -> tuple[Integers, Integers]:
        absent = scaled(self._absent, scale, floor)
        return absent.sum(axis=0), scaled(self._logs, scale * self._step, floor) - absent


class Polynomial(Contribution):
    """The score at grid position u is peak + slope * u - curvature * (u - mean)^2."""

    def __init__(self, feature: Gaussian | Poisson, number: Number, wide: bool) -> None:
        origin, step = number.grid(wide)
        self._precision = precision = grids.precision(wide)
        nothing = np.zeros_like(feature.mean)
        self._missing = nothing if feature.missing is None else feature.missing
        if isinstance(feature, Gaussian):
            self._peak, self._slope = feature.peak, nothing
            self._curvature, self._mean = (step / feature.deviation) ** 2 / 2, (feature.mean - origin) / step
        else:
            self._peak, self._slope = feature.unfloored(np.array([origin])), step * np.log(feature.mean)
            self._curvature = self._mean = nothing
        reach = (number.high - number.low) / step / 2 + 2
        powers = np.array(
            [
                self._peak - self._curvature * self._mean**2,
                (self._slope + 2 * self._curvature * self._mean) * reach,
                self._curvature * (reach**2 + 2**precision.dropped),
            ]
        )
        alike = not (np.ptp(self._curvature) or np.ptp(self._mean))
        noise = 0.0 if alike else float(np.abs(powers).max()) * 2.0**-46  # of the floats in `powers`
        self.span = float(np.ptp(powers, axis=1).sum()) + noise
        self._cover(self._missing[None])
        self.worst = float(sum(1 << bits for bits in precision.numbers))
        self.typical = sum(4.0**bits for bits in precision.numbers) / 18
        if isinstance(feature, Gaussian) and not alike:
            tightest = float(self._curvature.max())
            square_error = tightest + float(np.ptp(self._curvature)) * 2**precision.dropped / 4
            self.blur = tightest + square_error * square_error

    def lines(self, scale: float, floor: int) -> tuple[Integers, Integers]:
        precision, shift = self._precision, _GUARD + 2 * _MEAN_GUARD
        curvature = _integers(self._curvature * scale * 2.0**_GUARD)
        mean = _integers(self._mean * 2.0**_MEAN_GUARD)
        linear = (_integers(self._slope * scale * 2.0**_GUARD) << 2 * _MEAN_GUARD) + (
            curvature * mean << _MEAN_GUARD + 1
        )
        square = -curvature << 2 * _MEAN_GUARD + precision.dropped
        peak = _integers(self._peak * scale) << shift
        exact: list[Any] = [peak - curvature * mean * mean - (linear << precision.bits - 1)]
        exact += [linear << grids.LIMB_BITS * limb for limb in range(len(precision.linear))]
        exact += [square << grids.LIMB_BITS * limb for limb in range(len(precision.square))]
        lines = np.array(exact, dtype=object) + (1 << shift - 1) >> shift
        missing = scaled(self._missing, scale, floor)
        lines[0] -= missing
        return missing, lines


def contribution_of(feature: Feature, public: Input, wide: bool) -> Contribution:
    if isinstance(feature, Lookup):
        return Entries(feature.table)
    if isinstance(feature, Linear):
        return Products(feature)
    if isinstance(public, Number):
        return Polynomial(feature, public, wide)
    assert isinstance(public, Window)
    table = feature.logs_at(np.append(np.nan, public.low + public.step * np.arange(1, public.entries)))
    table[1] = math.log(feature.floor)
    return Entries(table)
