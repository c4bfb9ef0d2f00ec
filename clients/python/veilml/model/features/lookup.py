"""A feature that picks one line of scores: a category, or a bin."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from veilml import tables
from veilml.model.contributions import Contribution, Picked
from veilml.model.features.base import Feature, Resolution, distinct_lines, draw_lines
from veilml.model.logs import Part, logs_to_json, optional_logs, read_logs
from veilml.schema.choices import Bins, Category
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Entries, Field, Input


@dataclass(frozen=True, eq=False)
class Lookup(Feature):
    """`missing`, where given, is what a missing value adds. An imputed value so stays secret."""

    input: Category | Bins
    logs: Floats = field(repr=False)  # [entries but the missing one, classes]
    missing: Floats | None = field(default=None, repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.input.columns

    def fields(self) -> list[Field]:
        return self.input.fields()

    @property
    def table(self) -> Floats:
        return np.vstack([np.zeros(self.logs.shape[1]) if self.missing is None else self.missing, self.logs])

    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        return [(self.logs, (self.input.entries - 1,)), (self.missing, ())]

    @property
    def parameters(self) -> int:
        return distinct_lines(self.logs) - 1  # one line can move into the bias

    def read(self, batch: "tables.Batch", unknown: str) -> Entries:
        return self.input.read(batch, unknown)

    def scores(self, values: Entries, part: Part) -> Floats:
        return part(self.table)[values]

    def draw(self, classes: Entries, random: Generator) -> Entries:
        return draw_lines(self.logs, classes, 1, random)[:, 0] + 1

    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        return self.input, Picked(self.table)

    def to_json(self) -> dict[str, Any]:
        secret = {"log_probabilities": logs_to_json(self.logs), "log_if_missing": logs_to_json(self.missing)}
        return {"kind": self.input.kind, **self.input.to_json(), **secret}

    @classmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self:
        choice = (Category if kind == Category.kind else Bins).from_json(document)
        logs = read_logs(document, "probabilities", choice.entries - 1, classes)
        return cls(choice, logs, optional_logs(document, "if_missing", classes))
