"""An owner's side: real rows to fixed point and into two shares, and the result back again."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from veilml_core.errors import InputError
from veilml_core.products import Words
from veilml_core.symmetric import Stream

DEFAULT_BITS = 16
MIN_BITS, MAX_BITS = 8, 24
_COLUMN_BITS = 13  # rounding then moves a centroid by under 1e-4 of its column's range
_FEWEST_COLUMN_BITS = 8  # with fewer, a column is as good as rounded away


@dataclass(frozen=True)
class Grid:
    """Fixed point in which distances are those that the job asks for, so one step is as long in any column.

    A difference in a column is multiplied by its weight, and with `standardize` divided by its range.
    """

    bounds: tuple[tuple[float, float], ...]
    bits: int
    standardize: bool = False
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for low, high in self.bounds:
            if not (low <= high and math.isfinite(high - low)):
                raise InputError(f"The bounds ({low}, {high}) are not two finite numbers, the lower first.")
            if low < high and math.ulp(max(abs(low), abs(high))) > (high - low) / (1 << _COLUMN_BITS):
                hint = "Subtract an offset from the column."
                raise InputError(f"The bounds ({low}, {high}) are too close for 64-bit floats.", hint)
        if not self.bounds or not MIN_BITS <= self.bits <= MAX_BITS:
            raise InputError(f"A job needs a column, and {MIN_BITS} to {MAX_BITS} bits for a coordinate.")
        with np.errstate(all="ignore"):
            if not (np.isfinite(self.steps) & (self.steps > 0)).all():
                raise InputError("The bounds and weights are too extreme for 64-bit floats.", "Rescale them.")

    @classmethod
    def fitting(
        cls,
        bounds: tuple[tuple[float, float], ...],
        standardize: bool = False,
        weights: tuple[float, ...] | None = None,
    ) -> "Grid":
        """The default grid, made finer where the narrowest column would lose accuracy."""
        ratio = cls(bounds, DEFAULT_BITS, standardize, weights).range_ratio
        if ratio > 1 << MAX_BITS - _FEWEST_COLUMN_BITS:
            raise InputError(
                f"One column's range is {ratio:.3g} times another's, so the smaller would be rounded away.",
                "Standardize the columns, weight them, or choose the bits yourself to accept the loss.",
            )
        wanted = _COLUMN_BITS + math.ceil(math.log2(ratio))
        return cls(bounds, min(MAX_BITS, max(DEFAULT_BITS, wanted)), standardize, weights)

    @property
    def top(self) -> int:
        return (1 << self.bits) - 1

    @cached_property
    def lows(self) -> NDArray[np.float64]:
        return np.array([low for low, _ in self.bounds], np.float64)

    @cached_property
    def spans(self) -> NDArray[np.float64]:
        return np.array([high - low for low, high in self.bounds], np.float64)

    @cached_property
    def scales(self) -> NDArray[np.float64]:
        """The difference in each column that counts as a distance of 1."""
        ranges = np.where(self.standardize & (self.spans > 0), self.spans, 1.0)
        return ranges if self.weights is None else ranges / self.weights

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """Each column's range, as a distance."""
        return self.spans / self.scales

    @property
    def range_ratio(self) -> float:
        """The longest range over the shortest, leaving out constant columns."""
        varying = self.lengths[self.lengths > 0]
        return float(varying.max()) / float(varying.min()) if len(varying) else 1.0

    @property
    def longest(self) -> float:
        """The distance that the grid spans."""
        return float(self.lengths.max()) or 1.0

    @cached_property
    def steps(self) -> NDArray[np.float64]:
        """One step, in each column's own units."""
        return self.scales * self.longest / self.top

    @property
    def extents(self) -> tuple[int, ...]:
        """Where each column's upper bound falls."""
        return tuple(int(steps) for steps in np.rint(self.spans / self.steps))

    def encode(self, rows: NDArray[np.float64], columns: list[int] | slice = slice(None)) -> Words:
        """[column, row] from [row, column]. An owner of some columns gives their positions."""
        bounds = np.array(self.bounds, np.float64)[columns]
        if not ((bounds[:, 0] <= rows) & (rows <= bounds[:, 1])).all():
            raise InputError("A value is missing, or outside the job's bounds.")
        return np.rint((rows - self.lows[columns]) / self.steps[columns]).T.astype(np.uint64, order="C")

    def decode(self, points: Words) -> NDArray[np.float64]:
        """[point, column] to real units."""
        return points * self.steps + self.lows


def with_norms(columns: Words) -> Words:
    """One more line, of squared lengths, which saves the servers a product for each value when seeding.

    Where owners hold different columns, the servers add these lines up.
    """
    return np.vstack([columns, (columns * columns).sum(axis=0)])


def split(values: Words) -> tuple[Words, Words]:
    """Two additive shares modulo 2^64, each uniform on its own."""
    mask = Stream.random().read(values.shape, values.dtype)
    return mask, values - mask
