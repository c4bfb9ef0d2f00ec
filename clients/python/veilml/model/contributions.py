"""Each feature's lines of the integer table, with bounds on its scores and on its errors.

Every class is rounded on its own before class 0 is subtracted, so equal logs give equal integers.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.model.logs import finite_part, zero_factors
from veilml.schema.document import Floats
from veilml.schema.inputs import Block
from veilml.schema.reals import Number

Integers = NDArray[np.object_]
_to_int: Any = np.frompyfunc(int, 1, 1)
_GUARD = 128  # fraction bits of a coefficient, before it is rounded into the table
_CENTRE_GUARD = 40  # and of a position on the grid
_ROUNDING = 1 / 6  # the mean square of the difference of two roundings


def _integers(values: Floats) -> Integers:
    rounded = np.rint(values)
    return rounded.astype(np.int64).astype(object) if np.abs(rounded).max() < 2**62 else _to_int(rounded)


def _rounded_shift(values: Any, bits: int) -> Any:
    return (values + (1 << bits - 1)) >> bits


def _scaled(logs: Floats, scale: float, zero_penalty: int) -> Integers:
    integers = _integers(finite_part(logs) * scale)
    integers[logs == -np.inf] = -zero_penalty
    return integers


class Contribution(ABC):
    """`span` bounds the difference of two classes' finite scores, and `zeros` that of their zero factors.

    `worst` bounds the rounding error of such a difference, and `typical` is its usual square, both in
    units of the table. `blur` is the usual square of the error that the public grid adds, in nats.
    """

    span = zeros = worst = typical = blur = 0.0

    @abstractmethod
    def lines(self, scale: float, zero_penalty: int) -> tuple[Integers, Integers]:
        """What it adds to the bias, and its own lines, at `scale` units for each nat."""

    def _cover(self, table: Floats) -> None:
        self.span = max(self.span, float(np.ptp(finite_part(table), axis=1).max()))
        self.zeros = float(np.ptp(zero_factors(table), axis=1).max())


class Picked(Contribution):
    """A row picks one line of a table."""

    def __init__(self, table: Floats) -> None:
        self._table = table
        self._cover(table)
        self.worst, self.typical = 1.0, _ROUNDING

    def lines(self, scale: float, zero_penalty: int) -> tuple[Integers, Integers]:
        table = _scaled(self._table, scale, zero_penalty)
        return table[0], table[1:] - table[0]


def _largest_difference(lines: Floats, block: Block) -> float:
    """The most that two classes can differ by, when the block's numbers multiply the lines."""
    if lines.shape[1] == 2:
        differences = lines[:, 1] - lines[:, 0]
        total = max(differences.clip(min=0).sum(), -differences.clip(max=0).sum())
    else:
        total = np.ptp(lines, axis=1).sum()
    if not block.length_bound or not total:
        return block.largest * float(total)
    # Cauchy and Schwarz: at most the row's length times the distance between two classes' columns.
    relative = (lines - lines[:, :1]) / total
    products = relative.T @ relative
    squared_distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return float(total) * min(block.largest, block.length_bound * math.sqrt(squared_distances.max()))


class Products(Contribution):
    """Each number of a block multiplies its line. A flag that is off adds its line of `absent`, if given.

    A usual row has numbers whose squares sum to `usual_square`, of which `usual_rounded` were rounded.
    """

    def __init__(
        self, block: Block, logs: Floats, absent: Floats | None, usual_square: float, usual_rounded: int
    ) -> None:
        self._step, self._logs = block.step, logs
        self._absent = np.zeros((1, logs.shape[1])) if absent is None else absent
        if absent is None:
            self.span = _largest_difference(finite_part(logs), block) * block.step
            self.zeros = _largest_difference(zero_factors(logs), block)
        else:
            self.span, self.zeros = (
                float(np.maximum(np.ptp(part(logs), axis=1), np.ptp(part(absent), axis=1)).sum())
                for part in (finite_part, zero_factors)
            )
        self.worst = float(block.largest * len(block))
        if block.length_bound and absent is None:
            self.worst = min(self.worst, block.length_bound * math.sqrt(len(block)))
        self.typical = usual_square * _ROUNDING
        spreads = np.ptp(finite_part(logs), axis=1)
        if usual_rounded and spreads.any():
            self.blur = block.step**2 / 12 * float(np.mean(spreads[spreads > 0] ** 2)) * usual_rounded

    def lines(self, scale: float, zero_penalty: int) -> tuple[Integers, Integers]:
        absent = _scaled(self._absent, scale, zero_penalty)
        return absent.sum(axis=0), _scaled(self._logs, scale * self._step, zero_penalty) - absent


@dataclass(frozen=True, repr=False)
class Parabola:
    """Each class's score at x is height + slope * (x - centre) - curvature * (x - centre)^2."""

    height: Floats
    slope: Floats
    curvature: Floats
    centre: Floats
    deviation: float  # how far from the centre x usually lies


class Polynomial(Contribution):
    """A parabola over a number's grid, whose positions u the row sends with their squares."""

    def __init__(self, number: Number, parabola: Parabola, missing: Floats | None) -> None:
        self._number, step = number, number.step
        self._missing = np.zeros_like(parabola.height) if missing is None else missing
        self._height, self._centre = parabola.height, (parabola.centre - number.origin) / step
        self._slope, self._curvature = parabola.slope * step, parabola.curvature * step * step
        reach, dropped = (number.high - number.low) / step / 2 + 2, number.precision.dropped
        self._cover(self._missing[None])
        if not (np.ptp(self._curvature) or np.ptp(self._centre) or np.ptp(self._slope)):
            self._slope = self._curvature = self._centre = np.zeros_like(
                self._centre
            )  # all classes share them
            self._cover(np.array([self._height, self._missing]))
            self.worst, self.typical = 1.0, _ROUNDING
            return
        powers = np.array(
            [
                self._height - self._slope * self._centre - self._curvature * self._centre**2,
                (self._slope + 2 * self._curvature * self._centre) * reach,
                self._curvature * (reach**2 + 2**dropped),
            ]
        )
        float_noise = float(np.abs(powers).max()) * 2.0**-46
        self.span = max(self.span, float(np.ptp(powers, axis=1).sum()) + float_noise)
        self._estimate_errors(reach + float(np.abs(self._centre).max()), parabola.deviation / step)

    def _estimate_errors(self, furthest: float, usual: float) -> None:
        """`furthest` and `usual` are distances from a class's centre, in steps of the grid."""
        precision = self._number.precision
        self.worst, self.typical = 2.0, _ROUNDING
        parts = [(precision.bits, furthest, usual)]
        if precision.square_bits:
            unit = 2.0**precision.dropped
            parts.append((precision.square_bits, furthest * furthest / unit + 1, 2 * usual * usual / unit))
        for bits, largest, ordinary in parts:
            *lower, (top_start, _) = precision.limbs(bits)
            self.worst += largest / 2**top_start + sum(2.0**length for _, length in lower)
            top = ordinary / 2**top_start
            self.typical += (top * top + sum(4.0**length / 3 for _, length in lower)) * _ROUNDING
        if not self._number.whole:
            tightest, slopes = float(self._curvature.max()), float(np.ptp(self._slope))
            square_error = tightest + float(np.ptp(self._curvature)) * 2**precision.dropped / math.sqrt(12)
            self.blur = tightest / 3 + square_error * square_error + slopes * slopes / 12

    def lines(self, scale: float, zero_penalty: int) -> tuple[Integers, Integers]:
        """Each coefficient follows from the rounded ones before it, so errors vanish at a centre."""
        precision = self._number.precision
        centre = _integers(self._centre * 2.0**_CENTRE_GUARD)
        square_starts = [start + precision.dropped for start, _ in precision.limbs(precision.square_bits)]
        position_starts = [start for start, _ in precision.limbs(precision.bits)]
        square = _representable(-_integers(self._curvature * scale * 2.0**_GUARD), square_starts)
        slope = _integers(self._slope * scale * 2.0**_GUARD)
        linear = _representable(slope - (2 * square * centre >> _CENTRE_GUARD), position_starts)
        at_centre = (linear * centre >> _CENTRE_GUARD) + (square * centre * centre >> 2 * _CENTRE_GUARD)
        constant = (_integers(self._height * scale) << _GUARD) - at_centre - (linear << precision.bits - 1)
        exact = [constant, *(linear << at for at in position_starts), *(square << at for at in square_starts)]
        lines = _rounded_shift(np.array(exact, dtype=object), _GUARD)
        if self._number.required:
            return lines[0], lines[1:]
        missing = _scaled(self._missing, scale, zero_penalty)
        lines[0] -= missing
        return missing, lines


def _representable(coefficient: Integers, limb_starts: list[int]) -> Integers:
    """The nearest coefficient for which the top limb's line is a whole number."""
    fraction_bits = _GUARD - max(limb_starts, default=0)
    return _rounded_shift(coefficient, fraction_bits) << fraction_bits
