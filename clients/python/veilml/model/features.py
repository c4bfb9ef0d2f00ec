"""The one internal form of a feature: a public input, and secret natural logarithms for each class.

A log of 0 is -inf. Scoring takes a `part`: the finite part of each log, or a count of its zero factors.
`missing`, where given, is what a missing value adds (an imputed value, which so stays secret).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from veilml import tables
from veilml.schema.choices import Bins, Category, Entries, Source
from veilml.schema.document import Floats
from veilml.schema.quantities import Block, Counts, Flags, Text
from veilml_core.errors import InputError

Part = Callable[[Floats], Floats]
_DRAWN_WORDS = 20


def finite_part(logs: Floats) -> Floats:
    return np.where(logs == -np.inf, 0.0, logs)


def zero_factors(logs: Floats) -> Floats:
    return (logs == -np.inf).astype(np.float64)


def log(probabilities: Any) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, dtype=np.float64))


def _draw(logs: Floats, classes: Entries, count: int, random: Generator) -> Entries:
    """`count` line numbers for each row, by the weights of its class."""
    weights = np.cumsum(np.exp(logs - finite_part(logs.max(axis=0))) + 1e-300, axis=0)
    ladder = (weights / weights[-1] + np.arange(logs.shape[1])).T.ravel()
    found = np.searchsorted(ladder, classes[:, None] + random.random((len(classes), count)), side="right")
    return found % len(logs)


@dataclass(frozen=True, eq=False)
class Lookup:
    input: Category | Bins
    logs: Floats = field(repr=False)  # [entries but the missing one, classes]
    missing: Floats | None = field(default=None, repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.input.columns

    @property
    def table(self) -> Floats:
        return np.vstack([np.zeros(self.logs.shape[1]) if self.missing is None else self.missing, self.logs])

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.logs, (self.input.entries - 1,)), (self.missing, ())]

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        return self.input.read(batch, unknown)

    def scores(self, entries: Entries, part: Part) -> Floats:
        return part(self.table)[entries]

    def draw(self, classes: Entries, random: Generator) -> Entries:
        return _draw(self.logs, classes, 1, random)[:, 0] + 1


@dataclass(frozen=True, eq=False)
class Linear:
    """Each count multiplies its line of `logs`. A flag that is off adds its line of `absent`, if given."""

    input: Block
    logs: Floats = field(repr=False)  # [counts, classes]
    absent: Floats | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.absent is not None and not self.is_binary:
            raise InputError(f"{self.columns[0]!r} is counted, so it can have no probabilities of absence.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.input.columns

    @property
    def is_binary(self) -> bool:
        return isinstance(self.input, Flags) or (isinstance(self.input, Text) and self.input.binary)

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.logs, (len(self.input),)), (self.absent, (len(self.input),))]

    def read(self, batch: "tables.Batch", unknown: str) -> NDArray[Any]:
        if isinstance(self.input, Flags):
            return self.input.read(batch, unknown)
        return self.input.read_unchecked(batch)

    def scores(self, counts: NDArray[Any], part: Part) -> Floats:
        if self.absent is None:
            return counts @ part(self.logs)
        return counts @ (part(self.logs) - part(self.absent)) + part(self.absent).sum(axis=0)

    def draw(self, classes: Entries, random: Generator) -> Floats:
        size = len(classes), len(self.input)
        if self.absent is not None:
            return (random.random(size) < np.exp(np.minimum(self.logs, 0)).T[classes]).astype(np.float64)
        counts = np.zeros(size)
        np.add.at(counts, (np.arange(size[0])[:, None], _draw(self.logs, classes, _DRAWN_WORDS, random)), 1)
        if isinstance(self.input, Counts) and self.input.fractional:
            counts *= random.random(size) * self.input.limit / 1000
        return np.minimum(counts, self.input.limit)


class Density:
    """What Gaussian and Poisson features share. A density under `floor` counts as `floor`."""

    source: Source
    mean: Floats
    range: tuple[float, float] | None
    floor: float
    missing: Floats | None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def unfloored(self, values: Floats) -> Floats:
        raise NotImplementedError

    def logs_at(self, values: Floats) -> Floats:
        logs = np.maximum(self.unfloored(values[:, None]), log(self.floor))
        return np.where(np.isnan(values)[:, None], 0.0 if self.missing is None else self.missing, logs)

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        return self.source.read(batch)

    def scores(self, values: Floats, part: Part) -> Floats:
        return part(self.logs_at(values))


@dataclass(frozen=True, eq=False)
class Gaussian(Density):
    source: Source
    mean: Floats = field(repr=False)
    variance: Floats = field(repr=False)
    range: tuple[float, float] | None = None
    floor: float = field(default=0.0, repr=False)
    missing: Floats | None = field(default=None, repr=False)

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
    def peak(self) -> Floats:
        return -0.5 * np.log(2 * np.pi * self.variance)

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.mean, ()), (self.variance, ()), (self.missing, ())]

    def unfloored(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.peak - 0.5 * ((values - self.mean) / self.deviation) ** 2

    def draw(self, classes: Entries, random: Generator) -> Floats:
        return random.normal(self.mean[classes], self.deviation[classes])


@dataclass(frozen=True, eq=False)
class Poisson(Density):
    source: Source
    mean: Floats = field(repr=False)
    range: tuple[float, float] | None = None
    floor: float = field(default=0.0, repr=False)
    missing: Floats | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not ((self.mean > 0) & (self.mean < 1e15)).all():
            raise InputError(f"{self.columns[0]!r} needs a Poisson mean above zero in each class.")

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.mean)

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.mean, ()), (self.missing, ())]

    def unfloored(self, values: Floats) -> Floats:
        logs = values * np.log(self.mean) - self.mean
        if not self.floor:  # then the factorial is common to all classes
            return logs
        distinct, codes = np.unique(values.ravel(), return_inverse=True)
        factorials = np.array([math.lgamma(x + 1) if 0 <= x < 1e300 else np.inf for x in distinct.tolist()])
        return logs - factorials[codes, None]

    def draw(self, classes: Entries, random: Generator) -> Floats:
        return random.poisson(self.mean[classes]).astype(np.float64)


Feature = Lookup | Linear | Gaussian | Poisson
