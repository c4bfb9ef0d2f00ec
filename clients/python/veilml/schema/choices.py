"""Inputs that pick one entry: a category, a bin, or a point of a window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from veilml import tables
from veilml.formatting import some
from veilml.schema import grids
from veilml.schema.document import Document, Floats, Value, plain_values
from veilml.schema.inputs import Choice, Entries, Field, given
from veilml.schema.source import Source, missing_markers, refuse_missing
from veilml.tables.batch import factorise
from veilml.tables.cells import listed, plain
from veilml_core.errors import InputError


@dataclass(frozen=True)
class Category(Choice):
    """Entry n is the n-th value. With `other`, one more entry takes every value that is not listed."""

    kind = "category"

    column: str
    values: tuple[Value, ...]
    missing_values: tuple[Value, ...] = ()
    other: bool = False
    required: bool = False

    def __post_init__(self) -> None:
        if len(self.values) or not self.other:  # with `other` alone it tells whether a value is there
            object.__setattr__(self, "values", plain_values(self.values, f"The values of {self.column!r}"))

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def sources(self) -> tuple[Source, ...]:
        return ()

    @property
    def entries(self) -> int:
        return 1 + len(self.values) + self.other

    @cached_property
    def _matcher(self) -> "tables.CategoryMatcher":
        return tables.CategoryMatcher(self.values + self.missing_values)

    def entry(self, cell: Any) -> int | None:
        index = self._matcher(cell)
        if index is not None:
            return index + 1 if index < len(self.values) else 0
        if tables.is_missing(cell):
            return 0
        return self.entries - 1 if self.other else None

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        cells, codes = self._distinct(batch)
        found = [self._entry_in(batch, cell) for cell in cells]
        entries = np.array([-1 if entry is None else entry for entry in found], dtype=np.intp)[codes]
        if None in found and unknown == "error" and (entries < 0).any():
            hint = 'Correct it, or treat such values as missing: --unknown missing, or unknown="missing".'
            problem = f"is not one of the model's values ({listed(self.values)})"
            raise batch.error(int((entries < 0).argmax()), self.column, problem, hint)
        if self.required:
            refuse_missing(batch, entries <= 0, self.columns)
        return np.maximum(entries, 0)

    @cached_property
    def _padded(self) -> frozenset[str]:
        return frozenset(value for value in self.values if isinstance(value, str) and value != value.strip())

    def _distinct(self, batch: "tables.Batch") -> tuple[list[Any], Entries]:
        """Cells lose their padding, except where it spells one of the values."""
        if not self._padded:
            return batch.distinct(self.column)
        cells = batch.column(self.column)
        return factorise([c if isinstance(c, str) and c in self._padded else plain(c) for c in cells])

    def _entry_in(self, batch: "tables.Batch", cell: Any) -> int | None:
        """Like `entry`, but it also knows the file's decimal mark."""
        if self._matcher(cell) is None and (number := batch.as_number(cell)) is not None:
            return self.entry(number)
        return self.entry(cell)

    def fields(self) -> list[Field]:
        return [Field(self.column, "category", self.values, open_ended=self.other)]

    def disclosure(self) -> str:
        return f"the categories {some(self.values)}" if self.values else "whether it is missing"

    def to_json(self) -> dict[str, Any]:
        optional = given(missing_values=self.missing_values, other=self.other, required=self.required)
        return {"column": self.column, "values": self.values, **optional}

    @classmethod
    def from_json(cls, document: Document) -> "Category":
        return cls(
            document.take("column", str),
            tuple(document.take("values", list)),
            missing_markers(document),
            document.take("other", bool, False),
            document.take("required", bool, False),
        )


@dataclass(frozen=True)
class Bins(Choice):
    """Entry 1 is everything under the first edge, and each edge starts the next entry."""

    kind = "bins"

    source: Source
    edges: tuple[float, ...]
    required: bool = False

    def __post_init__(self) -> None:
        if not (np.diff(self.edges) > 0).all():
            raise InputError(f"The bin edges of {self.columns[0]!r} must rise.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)

    @property
    def entries(self) -> int:
        return len(self.edges) + 2

    def locate(self, values: Floats) -> Entries:
        return np.where(np.isnan(values), 0, np.searchsorted(self.edges, values, side="right") + 1)

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        values = self.source.read(batch, unknown)
        if self.required:
            refuse_missing(batch, np.isnan(values), self.columns)
        return self.locate(values)

    def fields(self) -> list[Field]:
        return self.source.fields()

    def disclosure(self) -> str:
        edges = f"the exact bin edges {some(self.edges)}, which can reveal training statistics"
        return (edges if self.edges else "whether it is missing") + self.source.disclosure()

    def to_json(self) -> dict[str, Any]:
        return {**self.source.to_json(), "edges": self.edges, **given(required=self.required)}

    @classmethod
    def from_json(cls, document: Document) -> "Bins":
        edges = tuple(document.array("edges").tolist())
        return cls(Source.from_json(document), edges, document.take("required", bool, False))


@dataclass(frozen=True)
class Window(Choice):
    """Entry n, from 2 up, is the grid point low + n * step. Entry 1 is everything beyond those points."""

    kind = "window"

    source: Source
    low: float
    step: float
    size: int
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not 3 <= self.entries <= 1 << 16:
            raise InputError(f"The window of {self.columns[0]!r} must have 3 to 65536 entries.")
        grids.check_range(self.low, self.low + self.step * self.entries, self.columns[0])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @property
    def entries(self) -> int:
        return self.size

    def locate(self, values: Floats) -> Entries:
        with np.errstate(over="ignore"):
            points = grids.nearest((values - self.low) / self.step)
        inside = (points >= 2) & (points < self.entries)
        return np.where(inside, points, ~np.isnan(values)).astype(np.intp)

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        values = self.source.read(batch, unknown)
        if self.range:
            self.source.check_range(batch, values, *self.range)
        return self.locate(values)

    def fields(self) -> list[Field]:
        return self.source.fields(self.range)

    def disclosure(self) -> str:
        if self.range:
            told = "a number from {:g} to {:g}".format(*self.range)
        else:
            high = self.low + self.step * self.entries
            told = f"a number that matters only from {self.low:g} to {high:g}, where the classes' means lie"
        return told + self.source.disclosure()

    def to_json(self) -> dict[str, Any]:
        grid = {"low": self.low, "step": self.step, "entries": self.entries}
        return {**self.source.to_json(), **grid, **given(range=self.range)}

    @classmethod
    def from_json(cls, document: Document) -> "Window":
        grid = document.number("low"), document.number("step"), document.take("entries", int)
        return cls(Source.from_json(document), *grid, document.optional_span("range"))
