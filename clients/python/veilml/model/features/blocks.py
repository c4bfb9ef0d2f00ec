"""Features in which each of many values multiplies its own line of scores: counts, flags and text."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.random import Generator

from veilml import tables
from veilml.model.contributions import Contribution, Products
from veilml.model.features.base import Declared, Feature, Resolution, distinct_lines, draw_lines
from veilml.model.logs import Part, logs_to_json, optional_logs, read_logs
from veilml.schema import grids
from veilml.schema.counts import Counts, Flags
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Block, Entries, Field, Input
from veilml.schema.sparse import Sparse
from veilml.schema.text import VERSION_1_LIMIT, HashedText, Message, Text
from veilml_core.errors import InputError
from veilml_core.shape import MAX_NUMBER_BITS, MAX_ROW_BITS

BlockKind = TypeVar("BlockKind", bound=Block)
COUNT_LENGTH = 4095  # of a message's counts, as a vector: about that of 50,000 words of English
_DRAWN_TERMS = 20
_USUAL_TERMS = 64


@dataclass(frozen=True, eq=False)
class Linear(Feature, Generic[BlockKind]):
    """Each value multiplies its line of `logs`. A flag that is off adds its line of `absent`, if given."""

    input: BlockKind
    logs: Floats = field(repr=False)  # [values, classes]
    absent: Floats | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.absent is not None and self.input.largest != 1:
            raise InputError(f"{self.columns[0]!r} is counted, so it can have no probabilities of absence.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.input.columns

    def fields(self) -> list[Field]:
        return self.input.fields()

    @property
    def cells(self) -> int:
        return len(self.input)

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.logs, (len(self.input),)), (self.absent, (len(self.input),))]

    @property
    def parameters(self) -> int:
        return distinct_lines(self.logs)

    def scores(self, values: Any, part: Part) -> Floats:
        if self.absent is None:
            return values @ part(self.logs)
        return values @ (part(self.logs) - part(self.absent)) + part(self.absent).sum(axis=0)

    def _with_input(self, block: BlockKind) -> Self:
        return type(self)(block, self.logs, self.absent)

    def _drawn_counts(self, classes: Entries, random: Generator) -> Sparse:
        terms = draw_lines(self.logs, classes, _DRAWN_TERMS, random).ravel()
        rows = np.arange(len(classes)).repeat(_DRAWN_TERMS)
        return Sparse.summed(rows, terms, None, len(classes), len(self.input))

    def to_json(self) -> dict[str, Any]:
        secret = {"log_probabilities": logs_to_json(self.logs), "log_if_absent": logs_to_json(self.absent)}
        return {"kind": self.input.kind, **self.input.to_json(), **secret}

    @classmethod
    @abstractmethod
    def _read_input(cls, kind: str, document: Document) -> BlockKind: ...

    @classmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self:
        block = cls._read_input(kind, document)
        logs = read_logs(document, "probabilities", len(block), classes)
        return cls(block, logs, optional_logs(document, "if_absent", len(block), classes))


class LinearCounts(Linear[Counts]):
    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        return self.input.read_unchecked(batch)

    def draw(self, classes: Entries, random: Generator) -> Floats:
        counts = self._drawn_counts(classes, random).as_numbers().dense().astype(np.float64)
        if self.input.fractional:
            counts *= random.random(counts.shape) * self.input.limit / 1000
        return np.minimum(counts, self.input.limit)

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        counts = self.input
        usual_square = max(_USUAL_TERMS, min(len(counts), _USUAL_TERMS) * (counts.largest / 256) ** 2)
        usual_rounded = min(len(counts), _USUAL_TERMS) * counts.fractional
        return counts, Products(counts, self.logs, self.absent, usual_square, usual_rounded)

    def with_declared(self, declared: Declared) -> Self:
        limit = self.input.limit if declared.max_count is None else declared.max_count
        fractional = self.input.fractional if declared.fractional is None else bool(declared.fractional)
        return self._with_input(Counts(self.columns, limit, fractional))

    def covering(self, values: Floats) -> Self:
        limit, fractional = self.input.limit, self.input.fractional or bool((values % 1).any())
        if (largest := float(values.max(initial=0))) > limit:
            limit = grids.power_of_ten_above(10 * largest)
            fractional |= limit >= 1 << MAX_NUMBER_BITS
        return self._with_input(Counts(self.columns, limit, fractional))

    @classmethod
    def _read_input(cls, kind: str, document: Document) -> Counts:
        return Counts.from_json(document)


class LinearFlags(Linear[Flags]):
    def read(self, batch: "tables.Batch", unknown: str) -> Any:
        return self.input.read(batch, unknown)

    def draw(self, classes: Entries, random: Generator) -> Floats:
        chances = np.exp(np.minimum(self.logs, 0)).T[classes]
        return (random.random(chances.shape) < chances).astype(np.float64)

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        return self.input, Products(self.input, self.logs, self.absent, len(self.input), 0)

    @classmethod
    def _read_input(cls, kind: str, document: Document) -> Flags:
        return Flags.from_json(document)


class LinearText(Linear[Message]):
    @property
    def cells(self) -> int:
        return 4 * _USUAL_TERMS

    @property
    def words(self) -> int:
        return len(self.input)

    def read(self, batch: "tables.Batch", unknown: str) -> Sparse:
        return self.input.read_unchecked(batch)

    def draw(self, classes: Entries, random: Generator) -> Sparse:
        counts, weighting = self._drawn_counts(classes, random), self.input.weighting
        counts = counts.with_values(np.minimum(counts.values, self.input.largest or np.inf))
        return weighting.apply(counts, counts.terms % (len(weighting.weights) or 1))

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        text, size = self.input, len(self.input)
        rounding_room = math.isqrt(size) + 1
        if text.weighting.gives_whole_numbers:
            unit, usual_square = 1, size if self.absent is not None else _USUAL_TERMS
            length = min(max(COUNT_LENGTH, 4 * text.largest), (text.largest or COUNT_LENGTH) * rounding_room)
            if not text.largest and size * length.bit_length() > MAX_ROW_BITS:
                text = text.with_limit(VERSION_1_LIMIT)
        else:
            longest, usual = text.usual_lengths()
            # Units are just under a power of two, which leaves room for rounding within the same bits.
            unit = (16_000 if resolution.level == 0 else 1_000_000) // (16 if usual > 1 else 1)
            length, usual_square = longest * unit + rounding_room, (usual * unit) ** 2
        public = replace(text, unit=unit, max_length=min(length, (1 << MAX_NUMBER_BITS) - 1))
        return public, Products(public, self.logs, self.absent, usual_square, _USUAL_TERMS * (unit > 1))

    def with_declared(self, declared: Declared) -> Self:
        if declared.max_count is None:
            return self
        return self._with_input(self.input.with_limit(int(declared.max_count)))

    @classmethod
    def _read_input(cls, kind: str, document: Document) -> Message:
        for key in ("unit", "max_length"):
            if key in document:
                raise document.error(key, "is chosen when the model is encoded")
        if kind == HashedText.kind:
            return HashedText.from_json(document)
        text = Text.from_json(document)
        # Version 1 wrote its default limit into every file, although no owner had asked for it.
        return replace(text, limit=None) if (document.version, text.limit) == (1, VERSION_1_LIMIT) else text
