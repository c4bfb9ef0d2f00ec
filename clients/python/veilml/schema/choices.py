"""The public half of a feature that is a choice: how a row's cells pick an entry. Entry 0 is "missing"."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.schema import formula, grids
from veilml.schema.document import Document, Floats, Value, plain_values
from veilml.tables.batch import factorise
from veilml.tables.cells import listed, plain
from veilml_core.errors import InputError

Entries = NDArray[np.intp]
WIDEN_RANGE = "Correct the value, or ask the model's owner to declare a wider range."


def _markers(document: Document) -> tuple[Value, ...]:
    return document.values("missing_values") if "missing_values" in document else ()


@dataclass(frozen=True)
class Source:
    """A real number from a row: a column, or a formula over columns."""

    formula: formula.Formula
    missing_values: tuple[Value, ...] = ()
    valid: tuple[float, float] | None = None  # of the cells, where the training tool refuses others

    def __post_init__(self) -> None:
        formula.check(self.formula)
        if not self.columns:
            raise InputError("A formula must use a column.")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return formula.columns_of(self.formula)

    @property
    def is_column(self) -> bool:
        return isinstance(self.formula, str)

    def read(self, batch: "tables.Batch") -> Floats:
        cells = {name: batch.numbers(name, self.missing_values) for name in self.columns}
        if self.valid:
            for name, numbers in cells.items():
                Source(name).check_range(batch, numbers, *self.valid)
        values = formula.evaluate(self.formula, cells.__getitem__)
        if not self.is_column and np.isinf(values).any():
            problem = "leaves the model's derived field undefined"
            raise batch.error(int(np.isinf(values).argmax()), self.columns[0], problem)
        return values

    def check_range(self, batch: "tables.Batch", values: Floats, low: float, high: float) -> None:
        outside = (values < low) | (values > high)
        if outside.any():
            verb = "is" if self.is_column else "gives a derived field"
            problem = f"{verb} outside the model's range, {low:.15g} to {high:.15g}"
            raise batch.error(int(outside.argmax()), self.columns[0], problem, WIDEN_RANGE)

    def to_json(self) -> dict[str, Any]:
        markers = {"missing_values": list(self.missing_values)} if self.missing_values else {}
        valid = {"valid": list(self.valid)} if self.valid else {}
        return {"column" if self.is_column else "formula": self.formula, **markers, **valid}

    @classmethod
    def from_json(cls, document: Document) -> "Source":
        value = document.take("formula", list) if "formula" in document else document.take("column", str)
        return cls(value, _markers(document), document.span("valid") if "valid" in document else None)


@dataclass(frozen=True)
class Category:
    """Entry n is the n-th value. With `other`, one more entry takes every value that is not listed."""

    kind = "category"

    column: str
    values: tuple[Value, ...]
    missing_values: tuple[Value, ...] = ()
    other: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", plain_values(self.values, f"The values of {self.column!r}"))

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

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

    def to_json(self) -> dict[str, Any]:
        markers = {"missing_values": list(self.missing_values)} if self.missing_values else {}
        other = {"other": True} if self.other else {}
        return {"column": self.column, "values": list(self.values), **markers, **other}

    @classmethod
    def from_json(cls, document: Document) -> "Category":
        column, values = document.take("column", str), document.values("values")
        return cls(column, values, _markers(document), document.take("other", bool, False))


@dataclass(frozen=True)
class Bins:
    """Entry 1 is everything under the first edge, and each edge starts the next entry."""

    kind = "bins"

    source: Source
    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        if not (np.diff(self.edges) > 0).all():
            raise InputError(f"The bin edges of {self.columns[0]!r} must rise.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @property
    def entries(self) -> int:
        return len(self.edges) + 2

    def locate(self, values: Floats) -> Entries:
        return np.where(np.isnan(values), 0, np.searchsorted(self.edges, values, side="right") + 1)

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        return self.locate(self.source.read(batch))

    def to_json(self) -> dict[str, Any]:
        return {**self.source.to_json(), "edges": list(self.edges)}

    @classmethod
    def from_json(cls, document: Document) -> "Bins":
        return cls(Source.from_json(document), tuple(document.array("edges").tolist()))


@dataclass(frozen=True)
class Window:
    """Entry n, from 2 up, is the grid point low + n * step. Entry 1 is everything beyond those points."""

    kind = "window"

    source: Source
    low: float
    step: float
    entries: int
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not 3 <= self.entries <= 1 << 16:
            raise InputError(f"The window of {self.columns[0]!r} must have 3 to 65536 entries.")
        grids.check_range(self.low, self.low + self.step * self.entries, self.columns[0])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def locate(self, values: Floats) -> Entries:
        with np.errstate(over="ignore"):
            points = grids.nearest((values - self.low) / self.step)
        inside = (points >= 2) & (points < self.entries)
        return np.where(inside, points, ~np.isnan(values)).astype(np.intp)

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        values = self.source.read(batch)
        if self.range:
            self.source.check_range(batch, values, *self.range)
        return self.locate(values)

    def to_json(self) -> dict[str, Any]:
        declared = {"range": list(self.range)} if self.range else {}
        grid = {"low": self.low, "step": self.step, "entries": self.entries}
        return {**self.source.to_json(), **grid, **declared}

    @classmethod
    def from_json(cls, document: Document) -> "Window":
        grid = document.number("low"), document.number("step"), document.take("entries", int)
        return cls(Source.from_json(document), *grid, document.span("range") if "range" in document else None)


Choice = Category | Bins | Window
