"""What the features of one real value share: its source, its range, and what a missing value adds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from veilml import tables
from veilml.model.features.base import Declared, Feature, Span
from veilml.model.logs import logs_to_json, optional_logs
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Field
from veilml.schema.source import Source

REACH = 128  # standard deviations that a range covers at least


@dataclass(frozen=True, eq=False)
class Real(Feature):
    """`range` is declared, and goes into the schema as it is. Without one, the schema gets a range that is
    rounded far outward, and that covers `extent`: the secret bounds of the values seen in training.
    """

    source: Source
    range: Span | None = field(default=None, kw_only=True)
    extent: Span | None = field(default=None, kw_only=True, repr=False)
    missing: Floats | None = field(default=None, kw_only=True, repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def fields(self) -> list[Field]:
        return self.source.fields()

    @property
    def ranged_column(self) -> str | None:
        return self.columns[0] if self.source.is_column else None

    @property
    def _furthest_seen(self) -> float:
        return max(map(abs, self.extent or (0.0,)))

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        return self.source.read(batch, unknown)

    def admitted(self, values: Floats, public: Any) -> tuple[Any, Any]:
        values = (values.round() if public.whole else values).clip(public.low, public.high)
        return values, values

    def with_declared(self, declared: Declared) -> Self:
        span = declared.ranges.get(self.columns[0]) if self.source.is_column else None
        return replace(self, range=span) if span else self

    def covering(self, values: Floats) -> Self:
        seen = np.append(values[~np.isnan(values)], self.extent or ())
        return replace(self, extent=(float(seen.min()), float(seen.max()))) if len(seen) else self

    def _shared_json(self, kind: str) -> dict[str, Any]:
        rest = {"range": self.range, "extent": self.extent, "log_if_missing": logs_to_json(self.missing)}
        return {"kind": kind, **self.source.to_json(), **rest}

    @staticmethod
    def _shared_keys(document: Document, classes: int) -> dict[str, Any]:
        return {
            "source": Source.from_json(document),
            "range": document.optional_span("range"),
            "extent": document.optional_span("extent"),
            "missing": optional_logs(document, "if_missing", classes),
        }
