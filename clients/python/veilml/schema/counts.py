"""Blocks of columns that are sent as they are: counts and flags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.schema import grids
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Block, Field, Unsigned
from veilml_core.errors import InputError
from veilml_core.shape import MAX_NUMBER_BITS

RAISE_LIMIT = "Correct it, or ask the model's owner to publish with a higher max_count."


def check_limit(limit: float) -> None:
    if not 1 <= limit < 1 << MAX_NUMBER_BITS or limit % 1:
        raise InputError(f"A count's limit must be a whole number from 1 to {(1 << MAX_NUMBER_BITS) - 1}.")


def _first(flags: NDArray[np.bool_]) -> tuple[int, int]:
    return divmod(int(flags.argmax()), flags.shape[1])


@dataclass(frozen=True)
class _Columns(Block):
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names


@dataclass(frozen=True)
class Counts(_Columns):
    """One number for each column, from 0 to the limit. A missing count is 0."""

    kind = "counts"

    limit: float = 0xFFFF
    fractional: bool = False

    def __post_init__(self) -> None:
        if self.fractional:
            grids.check_range(0, self.limit, "the counts")
        else:
            check_limit(self.limit)
        object.__setattr__(self, "limit", (float if self.fractional else int)(self.limit))

    @property
    def largest(self) -> int:
        return (1 << MAX_NUMBER_BITS) - 1 if self.fractional else int(self.limit)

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
            raise batch.error(row, self.columns[column], problem, RAISE_LIMIT)
        if not self.fractional and (broken := counts != np.floor(counts)).any():
            row, column = _first(broken)
            hint = "Correct it, or ask the model's owner to publish with fractional=True."
            raise batch.error(row, self.columns[column], "is not a whole count", hint)
        return counts

    def numbers(self, values: Floats) -> Unsigned:
        return (grids.nearest(values / self.step) if self.fractional else values).astype(np.uint32)

    def fields(self) -> list[Field]:
        return [Field(name, "number", range=(0, self.limit)) for name in self.columns]

    def disclosure(self) -> str:
        return f"counts from 0 to {self.limit:,.15g}"

    def to_json(self) -> dict[str, Any]:
        return {"columns": self.columns, "limit": self.limit, "fractional": self.fractional}

    @classmethod
    def from_json(cls, document: Document) -> "Counts":
        columns, limit = document.texts("columns"), document.number("limit", cls.limit)
        return cls(columns, limit, document.take("fractional", bool, False))


@dataclass(frozen=True)
class Flags(_Columns):
    """One bit for each column: whether its value is above the threshold. None may be missing."""

    kind = "flags"

    above: float = 0.0

    @property
    def largest(self) -> int:
        return 1

    def read(self, batch: "tables.Batch", unknown: str) -> Unsigned:
        values = batch.matrix(self.columns)
        if (missing := np.isnan(values)).any():
            row, column = _first(missing)
            raise batch.error(row, self.columns[column], "is missing", "This model needs every value.")
        return (values > self.above).astype(np.uint32)

    def numbers(self, values: Unsigned) -> Unsigned:
        return values.astype(np.uint32, copy=False)

    def fields(self) -> list[Field]:
        return [Field(name, "number") for name in self.columns]

    def disclosure(self) -> str:
        return f"whether each is above {self.above:g}"

    def to_json(self) -> dict[str, Any]:
        return {"columns": self.columns, "above": self.above}

    @classmethod
    def from_json(cls, document: Document) -> "Flags":
        return cls(document.texts("columns"), document.number("above", 0.0))
