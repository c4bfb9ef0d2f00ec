"""A real value times a weight for each class, as in a linear classifier."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from veilml import tables
from veilml.model.contributions import Contribution, Parabola, Polynomial
from veilml.model.features.base import Resolution, Span
from veilml.model.features.real import REACH, Real
from veilml.model.logs import Part
from veilml.schema import grids
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Entries, Input
from veilml.schema.reals import Number, Precision
from veilml.schema.source import refuse_missing
from veilml_core.errors import InputError

_PRECISIONS = (Precision(24), Precision(32), Precision(40, limb_bits=20), Precision(48, limb_bits=24))
# With nothing known of a column, its range covers this many nats of score, and these values at least.
_BLIND_NATS, _BLIND_REACH, _UNUSED_REACH = 2.0**18, 1e6, 1e15


@dataclass(frozen=True, eq=False)
class Slope(Real):
    """Without `missing`, a missing value is an error. `typical` is the value's mean and deviation."""

    weights: Floats = field(repr=False)
    typical: Span | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        is_ordinary = np.isfinite(self.weights).all() and all(
            abs(value) < grids.LARGEST for value in (*(self.typical or ()), *(self.extent or ()))
        )
        if not is_ordinary or (self.typical and self.typical[1] <= 0):
            raise InputError(f"{self.columns[0]!r} needs finite weights, and a deviation above zero.")
        if self.range:
            grids.check_range(*self.range, self.columns[0])

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.weights, ()), (self.missing, ())]

    @property
    def parameters(self) -> int:
        return int(np.ptp(self.weights) > 0)

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        values = self.source.read(batch, unknown)
        if self.missing is None:
            refuse_missing(batch, np.isnan(values), self.columns)
        return values

    def scores(self, values: Floats, part: Part) -> Floats:
        missing = 0.0 if self.missing is None else self.missing
        return part(np.where(np.isnan(values)[:, None], missing, values[:, None] * self.weights))

    @property
    def _one_nat(self) -> float:
        """The change of the value that moves two classes' scores apart by 1."""
        return 1 / max(float(np.ptp(self.weights)), _BLIND_NATS / _UNUSED_REACH)

    @property
    def _usual(self) -> Span:
        if self.range and not self.typical:
            return sum(self.range) / 2, (self.range[1] - self.range[0]) / 6
        return self.typical or (0.0, self._one_nat)

    def draw(self, classes: Entries, random: Generator) -> Floats:
        return random.normal(*self._usual, len(classes))

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        centre, deviation = self._usual
        reach = (
            abs(centre) + REACH * deviation if self.typical else max(_BLIND_NATS * deviation, _BLIND_REACH)
        )
        bound = grids.power_of_ten_above(max(reach, 2 * self._furthest_seen))
        low, high = self.range or (-bound, bound)
        number = Number(self.source, low, high, _PRECISIONS[resolution.level], required=self.missing is None)
        flat, centre = np.zeros_like(self.weights), min(max(centre, low), high)
        line = Parabola(self.weights * centre, self.weights, flat, flat + centre, deviation)
        return number, Polynomial(number, line, self.missing)

    def covering(self, values: Floats) -> Self:
        seen = values[~np.isnan(values)]
        if self.typical or len(seen) < 2 or not seen.std() > 0:
            return super().covering(values)
        return replace(super().covering(values), typical=(float(seen.mean()), float(seen.std())))

    def to_json(self) -> dict[str, Any]:
        return {**self._shared_json("linear"), "weights": self.weights.tolist(), "typical": self.typical}

    @classmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self:
        weights, typical = document.array("weights", classes), document.optional_span("typical")
        return cls(weights=weights, typical=typical, **cls._shared_keys(document, classes))
