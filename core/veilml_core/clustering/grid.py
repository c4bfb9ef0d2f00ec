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


@dataclass(frozen=True)
class Grid:
    """Columns share one step, since scaling them apart changes the metric; `standardize` asks for that."""

    bounds: tuple[tuple[float, float], ...]
    bits: int
    standardize: bool = False

    def __post_init__(self) -> None:
        for low, high in self.bounds:
            if not (low < high and math.isfinite(high - low)):
                raise InputError(f"The bounds ({low}, {high}) are not two finite numbers, the lower first.")
            if math.ulp(max(abs(low), abs(high))) > (high - low) / (1 << _COLUMN_BITS):
                hint = "Subtract an offset from the column."
                raise InputError(f"The bounds ({low}, {high}) are too close for 64-bit floats.", hint)
        if not self.bounds or not MIN_BITS <= self.bits <= MAX_BITS:
            raise InputError(f"A job needs a column, and {MIN_BITS} to {MAX_BITS} bits for a coordinate.")

    @classmethod
    def fitting(cls, bounds: tuple[tuple[float, float], ...], standardize: bool = False) -> "Grid":
        """The default grid, made finer where the narrowest column would lose accuracy."""
        default = cls(bounds, DEFAULT_BITS, standardize)
        ratio = float((default.steps * default.top / default.spans).max())
        bits = max(DEFAULT_BITS, _COLUMN_BITS + math.ceil(min(math.log2(ratio), 64)))
        if bits > MAX_BITS:
            raise InputError(
                f"One column's range is {ratio:.3g} times another's, so the smaller would be rounded away.",
                "Standardize the columns, rescale them, or choose the bits yourself to accept the loss.",
            )
        return cls(bounds, bits, standardize)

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
    def steps(self) -> NDArray[np.float64]:
        return (self.spans if self.standardize else np.full(len(self.spans), self.spans.max())) / self.top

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
