"""A real number from a row: a column, or a formula over columns."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from veilml import tables
from veilml.schema import formula
from veilml.schema.document import Document, Floats, Value
from veilml.schema.inputs import Field, given
from veilml.tables.dates import as_iso
from veilml_core.errors import InputError

WIDEN_RANGE = "Correct the value, or ask the model's owner to declare a wider range."


def missing_markers(document: Document) -> tuple[Value, ...]:
    return document.values("missing_values") if "missing_values" in document else ()


def refuse_missing(batch: "tables.Batch", missing: Any, columns: tuple[str, ...]) -> None:
    if missing.any():
        row = int(missing.argmax())
        column = next((name for name in columns if tables.is_missing(batch.column(name)[row])), columns[0])
        raise batch.error(row, column, "gives no value", "This model needs a value here.")


@dataclass(frozen=True)
class Source:
    formula: formula.Formula
    missing_values: tuple[Value, ...] = ()
    valid: tuple[float, float] | None = None  # of the cells, where the training tool refuses others
    date: bool = False  # the cells are dates, which count as days since 1970

    def __post_init__(self) -> None:
        formula.check(self.formula)
        if not self.columns:
            raise InputError("A formula must use a column.")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return formula.columns_of(self.formula)

    @cached_property
    def derivations(self) -> tuple[formula.Derivation, ...]:
        return formula.derivations_of(self.formula)

    @cached_property
    def _own_columns(self) -> tuple[str, ...]:
        return formula.named_columns(self.formula)

    @property
    def is_column(self) -> bool:
        return isinstance(self.formula, str)

    def read(self, batch: "tables.Batch", unknown: str = "error") -> Floats:
        """NaN stands for a missing value."""
        read_column = batch.dates if self.date else batch.numbers
        cells = {name: read_column(name, self.missing_values) for name in self._own_columns}
        if self.valid:
            for name, numbers in cells.items():
                Source(name, date=self.date).check_range(batch, numbers, *self.valid)
        derived = {derivation: derivation.values(batch, unknown) for derivation in self.derivations}
        values = formula.evaluate(self.formula, cells.__getitem__, derived)
        if not self.is_column and np.isinf(values).any():
            problem = "leaves the model's derived field undefined"
            raise batch.error(int(np.isinf(values).argmax()), self.columns[0], problem)
        return values

    def check_range(self, batch: "tables.Batch", values: Floats, low: float, high: float) -> None:
        outside = (values < low) | (values > high)
        if outside.any():
            verb = "is" if self.is_column else "gives a derived field"
            problem = f"{verb} outside the model's range, {self.shown(low)} to {self.shown(high)}"
            raise batch.error(int(outside.argmax()), self.columns[0], problem, WIDEN_RANGE)

    def shown(self, value: float) -> str:
        return as_iso(value) if self.date and self.is_column else f"{value:.15g}"

    def fields(self, span: tuple[float, float] | None = None) -> list[Field]:
        """`span` is the range of the source's value, which is a column's only if there is no formula."""
        spans = [known for known in (self.valid, span if self.is_column else None) if known]
        common = (max(low for low, _ in spans), min(high for _, high in spans)) if spans else None
        own = [Field(name, "number", range=common, date=self.date) for name in self._own_columns]
        return own + [field for derivation in self.derivations for field in derivation.fields]

    def disclosure(self) -> str:
        """A clause to follow what the input itself discloses."""
        told = ""
        if not self.is_column:
            written = json.dumps(self.formula, default=lambda output: output.name)
            told += f"; and the formula {written}, with its constants"
        told += "".join(f"; and {derivation.disclosure()}" for derivation in self.derivations)
        return told + ("; valid from {:g} to {:g}".format(*self.valid) if self.valid else "")

    def to_json(self) -> dict[str, Any]:
        optional = given(missing_values=self.missing_values, valid=self.valid, date=self.date)
        return {"column" if self.is_column else "formula": self.formula, **optional}

    @classmethod
    def from_json(cls, document: Document) -> "Source":
        if "formula" in document:
            value = formula.resolve(document.take("formula", list), document.derivations)
        else:
            value = document.take("column", str)
        valid = document.optional_span("valid")
        return cls(value, missing_markers(document), valid, document.take("date", bool, False))
