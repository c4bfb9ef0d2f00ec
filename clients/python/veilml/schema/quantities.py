"""The public half of a feature that is sent as numbers: a real value, a block of counts, or a text."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.schema import grids
from veilml.schema.choices import Source
from veilml.schema.document import Document, Floats
from veilml.schema.tokenizer import Tokenizer
from veilml_core.errors import InputError
from veilml_core.shape import MAX_NUMBER_BITS

Unsigned = NDArray[np.uint32]
WORD_LIMIT = 255
_RAISE_LIMIT = "Correct it, or ask the model's owner to publish with a higher max_count."


def _check_limit(limit: float) -> None:
    if not 1 <= limit < 1 << MAX_NUMBER_BITS or limit % 1:
        raise InputError(f"A count's limit must be a whole number from 1 to {(1 << MAX_NUMBER_BITS) - 1}.")


def _first(flags: NDArray[np.bool_]) -> tuple[int, int]:
    return divmod(int(flags.argmax()), flags.shape[1])


@dataclass(frozen=True)
class Number:
    """A real value in a public range. `grids.Precision` says which numbers stand for it."""

    kind = "number"

    source: Source
    low: float
    high: float

    def __post_init__(self) -> None:
        grids.check_range(self.low, self.high, self.columns[0])
        for wide in (False, True):
            origin, step = self.grid(wide)
            if max(self.high - origin, origin - self.low) / step > 2 ** (grids.precision(wide).bits - 1) - 1:
                raise InputError(f"The range of {self.columns[0]!r} is too tight for its size.", "Widen it.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def bits(self, wide: bool) -> tuple[int, ...]:
        return grids.precision(wide).numbers

    def grid(self, wide: bool) -> tuple[float, float]:
        """The origin and the step."""
        step = grids.grid_step(self.high - self.low, grids.precision(wide).bits)
        return step * math.floor((self.low + self.high) / 2 / step), step

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        values = self.source.read(batch)
        self.source.check_range(batch, values, self.low, self.high)
        return values

    def to_json(self) -> dict[str, Any]:
        return {**self.source.to_json(), "range": [self.low, self.high]}

    @classmethod
    def from_json(cls, document: Document) -> "Number":
        return cls(Source.from_json(document), *document.span("range"))


@dataclass(frozen=True)
class Counts:
    """One number for each column, from 0 to the limit. A missing count is 0."""

    kind = "counts"

    columns: tuple[str, ...]
    limit: float = 0xFFFF
    fractional: bool = False

    def __post_init__(self) -> None:
        if self.fractional:
            grids.check_range(0, self.limit, "the counts")
        else:
            _check_limit(self.limit)
        object.__setattr__(self, "limit", (float if self.fractional else int)(self.limit))

    def __len__(self) -> int:
        return len(self.columns)

    def bits(self, wide: bool) -> tuple[int, ...]:
        return (MAX_NUMBER_BITS if self.fractional else int(self.limit).bit_length(),) * len(self)

    @property
    def step(self) -> float:
        return grids.grid_step(self.limit, MAX_NUMBER_BITS) if self.fractional else 1.0

    def read_unchecked(self, batch: "tables.Batch") -> Floats:
        counts = batch.matrix(self.columns)
        return np.where(np.isnan(counts), 0.0, counts)

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        counts = self.read_unchecked(batch)
        if (outside := (counts < 0) | (counts > self.limit)).any():
            row, column = _first(outside)
            problem = f"is outside the model's range, 0 to {self.limit:.15g}"
            raise batch.error(row, self.columns[column], problem, _RAISE_LIMIT)
        if not self.fractional and (broken := counts != np.floor(counts)).any():
            row, column = _first(broken)
            hint = "Correct it, or ask the model's owner to publish with fractional=True."
            raise batch.error(row, self.columns[column], "is not a whole count", hint)
        return counts

    def to_json(self) -> dict[str, Any]:
        return {"columns": list(self.columns), "limit": self.limit, "fractional": self.fractional}

    @classmethod
    def from_json(cls, document: Document) -> "Counts":
        columns, limit = document.texts("columns"), document.number("limit", cls.limit)
        return cls(columns, limit, document.take("fractional", bool, False))


@dataclass(frozen=True)
class Flags:
    """One bit for each column: whether its value is above the threshold. None may be missing."""

    kind = "flags"
    limit = 1

    columns: tuple[str, ...]
    above: float = 0.0

    def __len__(self) -> int:
        return len(self.columns)

    def bits(self, wide: bool) -> tuple[int, ...]:
        return (1,) * len(self)

    def read(self, batch: "tables.Batch", unknown: str) -> Unsigned:
        values = batch.matrix(self.columns)
        if (missing := np.isnan(values)).any():
            row, column = _first(missing)
            raise batch.error(row, self.columns[column], "is missing", "This model needs every value.")
        return (values > self.above).astype(np.uint32)

    def to_json(self) -> dict[str, Any]:
        return {"columns": list(self.columns), "above": self.above}

    @classmethod
    def from_json(cls, document: Document) -> "Flags":
        return cls(document.texts("columns"), document.number("above", 0.0))


@dataclass(frozen=True)
class Text:
    """One number for each word of the vocabulary: how often it occurs or, if binary, whether it does."""

    kind = "text"

    column: str
    vocabulary: tuple[str, ...] = field(repr=False)
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    limit: int = WORD_LIMIT
    binary: bool = False

    def __post_init__(self) -> None:
        _check_limit(self.limit)
        if self.binary:
            object.__setattr__(self, "limit", 1)

    def __len__(self) -> int:
        return len(self.vocabulary)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def bits(self, wide: bool) -> tuple[int, ...]:
        return (self.limit.bit_length(),) * len(self)

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.vocabulary, range(len(self)), strict=True))

    def count(self, messages: list[str]) -> Unsigned:
        places, size = self._places, len(self)
        found = [
            row * size + places[word]
            for row, message in enumerate(messages)
            for word in self.tokenizer.split(message)
            if word in places
        ]
        counts = np.zeros(len(messages) * size, dtype=np.uint32)
        if self.binary:
            counts[found] = 1
        else:
            np.add.at(counts, np.array(found, dtype=np.intp), np.uint32(1))
        return counts.reshape(len(messages), size)

    def read_unchecked(self, batch: "tables.Batch") -> Unsigned:
        return self.count(batch.texts(self.column))

    def read(self, batch: "tables.Batch", unknown: str) -> Unsigned:
        counts = self.read_unchecked(batch)
        if counts.max(initial=0) > self.limit:
            row, word = _first(counts > self.limit)
            problem = f"holds {self.vocabulary[word]!r} more than the model's limit of {self.limit} times"
            raise batch.error(row, self.column, problem, _RAISE_LIMIT)
        return counts

    def to_json(self) -> dict[str, Any]:
        counting = {"limit": self.limit, "binary": self.binary}
        return {"column": self.column, **self.tokenizer.to_json(), **counting, "vocabulary": self.vocabulary}

    @classmethod
    def from_json(cls, document: Document) -> "Text":
        return cls(
            document.take("column", str),
            document.texts("vocabulary"),
            Tokenizer.from_json(document),
            document.take("limit", int, WORD_LIMIT),
            document.take("binary", bool, False),
        )


Block = Counts | Flags | Text
