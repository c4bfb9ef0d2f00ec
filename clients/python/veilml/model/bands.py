"""Thresholds and risk bands. Both are cuts on z, the second class's score less the first's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from veilml.model.bisection import first_passing
from veilml.schema.document import Document, Floats, Value, plain_values
from veilml.schema.inputs import Entries
from veilml_core.errors import InputError

TIE = 2.0**-36  # scores this close differ by float noise alone
_FURTHEST = 1e100


def _logistic(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-values))


@dataclass(frozen=True, repr=False)
class Calibration:
    """From z to the second class's probability. By default z is the log of the odds.

    With `squashed`, z first becomes a probability. It is then interpolated between `points` if there are
    any, and otherwise put through the logistic function of `slope` times it plus `intercept`.
    """

    squashed: bool = False
    slope: float = 1.0
    intercept: float = 0.0
    points: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # inputs, and their probabilities

    def __post_init__(self) -> None:
        if self.points:
            inputs, probabilities = self.points
            if not 0 < len(inputs) == len(probabilities) or (np.diff([inputs, probabilities]) < 0).any():
                raise InputError("A calibration's inputs and probabilities must pair up, and both must rise.")

    @property
    def direction(self) -> int:
        return 1 if self.points or self.slope >= 0 else -1

    def probability(self, z: Floats, of: int) -> Floats:
        inputs = _logistic(z) if self.squashed else z
        second = (
            np.interp(inputs, *self.points)
            if self.points
            else _logistic(self.slope * inputs + self.intercept)
        )
        return second if of else 1 - second

    def to_json(self) -> dict[str, Any]:
        if self.points:
            return {"squashed": self.squashed, "inputs": self.points[0], "probabilities": self.points[1]}
        return {"squashed": self.squashed, "slope": self.slope, "intercept": self.intercept}

    @classmethod
    def from_json(cls, document: Document) -> Self:
        squashed = document.take("squashed", bool, False)
        if "inputs" not in document:
            return cls(squashed, document.number("slope", 1), document.number("intercept", 0))
        inputs, probabilities = (tuple(document.array(key).tolist()) for key in ("inputs", "probabilities"))
        return cls(squashed, points=(inputs, probabilities))


@dataclass(frozen=True)
class Bands:
    """A row's name is `names[n]`, where n counts the cuts that `direction` * z has reached."""

    names: tuple[Value, ...]
    cuts: tuple[float, ...] = field(repr=False)
    direction: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", plain_values(self.names, "The bands' names"))
        if len(self.names) != len(self.cuts) + 1:
            raise InputError(f"These edges make {len(self.cuts) + 1} bands, and {len(self.names)} are named.")
        if not self.cuts or list(self.cuts) != sorted(self.cuts) or self.direction not in (1, -1):
            raise InputError("Bands need cuts in rising order, and a direction of 1 or -1.")

    @classmethod
    def of_probability(cls, calibration: Calibration, of: int, edges: Floats, names: Sequence[Value]) -> Self:
        """Each band starts where the probability of class `of` reaches its edge."""
        direction = calibration.direction * (1 if of else -1)

        def reached(cuts: Floats) -> Any:
            return calibration.probability(direction * cuts, of) >= edges

        cuts = first_passing(reached, len(edges), _FURTHEST) - TIE
        return cls(tuple(names), tuple(cuts.tolist()), direction)

    def in_order_of(self, classes: tuple[Value, ...]) -> "Bands":
        """The same threshold, with its two names in the order of the model's classes."""
        return self if self.names == classes else Bands(classes, (-self.cuts[0],), -self.direction)

    def choose(self, scores: Floats) -> Entries:
        return np.searchsorted(self.cuts, self.direction * (scores[:, 1] - scores[:, 0]), side="right")

    def margins(self, scores: Floats) -> Floats:
        """Each row's distance from the nearest cut."""
        z = self.direction * (scores[:, 1] - scores[:, 0])
        around = np.array([-np.inf, *self.cuts, np.inf])[self.choose(scores) + np.arange(2)[:, None]]
        with np.errstate(invalid="ignore"):
            return np.abs(around - z).min(axis=0)

    def to_json(self) -> dict[str, Any]:
        return {"names": self.names, "cuts": self.cuts, "direction": self.direction}

    @classmethod
    def from_json(cls, document: Document) -> Self:
        cuts = tuple(document.array("cuts").tolist())
        return cls(document.values("names"), cuts, document.take("direction", int, 1))
