"""Gaussian and Poisson densities. One with a floor is tabulated over a window; any other is a polynomial."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from veilml.model.contributions import Contribution, Parabola, Picked, Polynomial
from veilml.model.features.base import Declared, Resolution, Span, Whole
from veilml.model.features.real import REACH, Real
from veilml.model.logs import Part, log
from veilml.schema import grids
from veilml.schema.choices import Window
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Entries, Input
from veilml.schema.reals import Number, Precision
from veilml_core.errors import InputError

SPIKE_CURVATURE = (
    2.0**18
)  # nats at a distance of 1: a class this tight is ruled out by any other whole number
MIN_ROWS_FOR_WHOLE = 200  # fewer rows may all be whole by chance

_GAUSSIAN_PRECISIONS = (
    Precision(24, 32),
    Precision(32, 48, 16),
    Precision(32, 62, 16),
    Precision(48, 94, 16),
)
_POISSON_PRECISIONS = (Precision(24), Precision(32, 0, 16), Precision(32, 0, 16), Precision(48, 0, 16))
_WINDOW_ENTRIES = (1 << 12, 1 << 14, 1 << 14, 1 << 14)
_BORROWED_DEVIATIONS = (2.0**10, 2.0**10, 2.0**28, 2.0**28)  # of the tightest class, at each level
_WHOLE_REACH, _MOST_WHOLE_BITS = 100.0, 17
_TAIL_NATS = 4.5  # three deviations


@dataclass(frozen=True, eq=False)
class Density(Real):
    """A density under `floor` counts as `floor`."""

    mean: Floats = field(repr=False)
    floor: float = field(default=0.0, kw_only=True, repr=False)

    @property
    @abstractmethod
    def deviation(self) -> Floats: ...

    @abstractmethod
    def unfloored(self, values: Floats) -> Floats: ...

    @abstractmethod
    def _above_floor(self) -> Floats:
        """How far from its mean each class's density may be above the floor."""

    @abstractmethod
    def _polynomial(self, resolution: Resolution) -> tuple[Number, Parabola]: ...

    @property
    def _own_reach(self) -> float:
        deviation = np.maximum(self.deviation, self.mean.std())  # within classes, and between them
        return max(float((np.abs(self.mean) + REACH * deviation).max()), self._furthest_seen)

    def logs_at(self, values: Floats) -> Floats:
        logs = np.maximum(self.unfloored(values[:, None]), log(self.floor))
        return np.where(np.isnan(values)[:, None], 0.0 if self.missing is None else self.missing, logs)

    def scores(self, values: Floats, part: Part) -> Floats:
        scores = part(self.logs_at(values))
        return scores - scores.max(axis=1, keepdims=True)  # a huge shared term would drown other features

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        if not self.floor:
            number, parabola = self._polynomial(resolution)
            return number, Polynomial(number, parabola, self.missing)
        window = self._window(_WINDOW_ENTRIES[resolution.level])
        table = self.logs_at(np.append(np.nan, window.low + window.step * np.arange(1, window.entries)))
        table[1] = math.log(self.floor)
        return window, Picked(table)

    def _window(self, entries: int) -> Window:
        """A grid over the declared range, which then tells nothing of the model.

        Without one, it covers the values at which some class is above the floor, and is placed only to
        within its own width.
        """
        if self.range:
            grids.check_range(*self.range, self.columns[0])
            step = grids.power_of_two_above((self.range[1] - self.range[0]) / (entries - 5))
            return Window(self.source, step * (self.range[0] // step - 2), step, entries, self.range)
        reach = self._above_floor()
        low, high = float((self.mean - reach).min()), float((self.mean + reach).max())
        margin = 16 * (high - low) / entries  # the first two entries and the last half step are not points
        low, high = low - margin, high + margin
        grids.check_range(low, high, self.columns[0])
        unit = grids.power_of_two_above(high - low)
        return Window(self.source, unit * (low // unit), 2 * unit / entries, entries)

    def admitted(self, values: Floats, public: Any) -> tuple[Any, Any]:
        if not self.floor:
            return super().admitted(values, public)
        values = values.clip(*self.range) if self.range else values
        return values, public.locate(values)

    def with_declared(self, declared: Declared) -> Self:
        floor = self.floor if declared.density_floor is None else declared.density_floor
        return replace(super().with_declared(declared), floor=floor)

    def _shared_json(self, kind: str) -> dict[str, Any]:
        return {**super()._shared_json(kind), "mean": self.mean.tolist(), "floor": self.floor or None}

    @staticmethod
    def _shared_keys(document: Document, classes: int) -> dict[str, Any]:
        if (floor := document.number("floor", 0)) < 0:
            raise document.error("floor", "must not be negative")
        return {
            **Real._shared_keys(document, classes),
            "mean": document.array("mean", classes),
            "floor": floor,
        }


@dataclass(frozen=True, eq=False)
class Gaussian(Density):
    """`whole` says that many training rows held only whole numbers, so encoding may insist on them."""

    # Squares make every further bit of accuracy costly, and they spread the scores far apart.
    max_error = 2.0**-7

    variance: Floats = field(repr=False)
    whole: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not ((self.variance > 1e-280) & (self.variance < 1e280) & (np.abs(self.mean) < 1e140)).all():
            raise InputError(
                f"{self.columns[0]!r} needs a finite mean and a variance above zero in each class.",
                "Fit the model with some variance smoothing.",
            )

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.variance)

    @property
    def _peak(self) -> Floats:
        return -0.5 * np.log(2 * np.pi * self.variance)

    def _is_alike(self, tolerance: float) -> bool:
        """Whether all classes have one density, to within so many deviations."""
        return bool(max(np.ptp(self.mean), np.ptp(self.deviation)) <= tolerance * self.deviation.min())

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.mean, ()), (self.variance, ()), (self.missing, ())]

    @property
    def parameters(self) -> int:
        return int(np.ptp(self.mean) > 0) + int(np.ptp(self.variance) > 0)

    @property
    def reach(self) -> float:
        return self._own_reach

    @property
    def spikes(self) -> Floats:
        curvature = 0.5 / self.variance
        return curvature[(curvature > SPIKE_CURVATURE) & self._may_be_whole]

    @property
    def _may_be_whole(self) -> bool:
        is_small = _whole_bits(self._whole_range) <= _MOST_WHOLE_BITS
        return self.whole and is_small and not self.floor and not self._is_alike(1e-9)

    def unfloored(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self._peak - 0.5 * ((values - self.mean) / self.deviation) ** 2

    def draw(self, classes: Entries, random: Generator) -> Floats:
        return random.normal(self.mean[classes], self.deviation[classes])

    def _above_floor(self) -> Floats:
        return self.deviation * np.sqrt(2 * np.maximum(self._peak - math.log(self.floor), _TAIL_NATS))

    def _polynomial(self, resolution: Resolution) -> tuple[Number, Parabola]:
        mean, curvature = self.mean, 0.5 / self.variance
        if self._is_alike(1e-9):  # a constant column, whose classes differ by float noise alone
            mean, curvature = np.full_like(mean, mean[0]), np.full_like(curvature, curvature[0])
        needs = Whole.WITH_SPIKES if len(self.spikes) else Whole.ALL
        if self._may_be_whole and resolution.whole >= needs:
            bits = _whole_bits(self._whole_range)
            number = Number(self.source, *self._whole_range, Precision(bits, 2 * bits - 2), whole=True)
            curvature = np.where(curvature > SPIKE_CURVATURE, curvature * resolution.softening, curvature)
        else:
            span = self.range or self._coarse_range(resolution)
            number = Number(self.source, *span, _GAUSSIAN_PRECISIONS[resolution.level])
        return number, Parabola(self._peak, np.zeros_like(mean), curvature, mean, float(self.deviation.max()))

    @property
    def _whole_range(self) -> Span:
        bound = grids.power_of_ten_above(min(max(self._own_reach, _WHOLE_REACH), grids.LARGEST))
        return self.range or (-bound, bound)

    def _coarse_range(self, resolution: Resolution) -> Span:
        """A column that hardly varied in training says little of its range, so it borrows another's."""
        borrowed = resolution.furthest * (100 if resolution.level > 1 else 1)
        if not self._is_alike(1e-6):
            borrowed = min(borrowed, _BORROWED_DEVIATIONS[resolution.level] * float(self.deviation.min()))
        bound = grids.power_of_ten_above(max(self._own_reach, borrowed))
        return -bound, bound

    def with_declared(self, declared: Declared) -> Self:
        return replace(super().with_declared(declared), whole=self.whole and not declared.fractional)

    def covering(self, values: Floats) -> Self:
        return replace(super().covering(values), whole=self.whole and not (values % 1 > 0).any())

    def to_json(self) -> dict[str, Any]:
        return {
            **self._shared_json("gaussian"),
            "variance": self.variance.tolist(),
            "whole": self.whole or None,
        }

    @classmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self:
        variance, whole = document.array("variance", classes), document.take("whole", bool, False)
        return cls(variance=variance, whole=whole, **cls._shared_keys(document, classes))


def _whole_bits(span: Span) -> int:
    """The bits of a signed position that reaches both ends from the middle."""
    return (int(min(abs(span[1] - span[0]), grids.LARGEST) / 2) + 2).bit_length() + 1


@dataclass(frozen=True, eq=False)
class Poisson(Density):
    def __post_init__(self) -> None:
        if not ((self.mean > 0) & (self.mean < 1e15)).all():
            raise InputError(f"{self.columns[0]!r} needs a Poisson mean above zero in each class.")

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.mean)

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.mean, ()), (self.missing, ())]

    @property
    def parameters(self) -> int:
        return int(np.ptp(self.mean) > 0)

    def unfloored(self, values: Floats) -> Floats:
        logs = values * np.log(self.mean) - self.mean
        if not self.floor:  # then the factorial is common to all classes
            return logs
        distinct, codes = np.unique(values.ravel(), return_inverse=True)
        factorials = np.array([math.lgamma(x + 1) if 0 <= x < 1e300 else np.inf for x in distinct.tolist()])
        return logs - factorials[codes, None]

    def draw(self, classes: Entries, random: Generator) -> Floats:
        return random.poisson(self.mean[classes]).astype(np.float64)

    def _above_floor(self) -> Floats:
        depth = max(-math.log(self.floor), _TAIL_NATS)
        return self.deviation * math.sqrt(2 * depth) + depth  # Bernstein's bound on the tails

    def _window(self, entries: int) -> Window:
        """Counts need no points between whole numbers."""
        window = super()._window(entries)
        if window.step >= 1:
            return window
        return replace(
            window, low=math.floor(window.low) - 2.0, step=1.0, size=math.ceil(window.step * entries) + 4
        )

    def _polynomial(self, resolution: Resolution) -> tuple[Number, Parabola]:
        span = self.range or (0.0, grids.power_of_ten_above(max(self._own_reach, 1e4)))
        number = Number(self.source, *span, _POISSON_PRECISIONS[resolution.level])
        flat, centre = np.zeros_like(self.mean), float(self.mean.mean())
        deviation = float(self.deviation.max() + np.ptp(self.mean))
        line = Parabola(self.unfloored(np.array([centre])), np.log(self.mean), flat, flat + centre, deviation)
        return number, line

    def to_json(self) -> dict[str, Any]:
        return self._shared_json("poisson")

    @classmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self:
        return cls(**cls._shared_keys(document, classes))
