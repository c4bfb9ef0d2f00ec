"""All that is public about a model, and the step from a user's rows to the protocol's integers."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.schema import disclosure, grids
from veilml.schema.choices import Bins, Category, Choice, Source, Window
from veilml.schema.document import Document, Floats, Value
from veilml.schema.quantities import Block, Counts, Number, Text
from veilml_core.errors import InputError
from veilml_core.shape import Rows, Shape

FORMAT = "veilml-schema"
VERSION = 1
Input = Choice | Number | Block
KINDS: dict[str, Any] = {kind.kind: kind for kind in get_args(Input)}

_BATCH_CELLS = 1 << 22
_FEW_ROWS = 16


def label_array(classes: Sequence[Value]) -> NDArray[Any]:
    """NumPy would make text of mixed types, and pad every label to the longest."""
    is_uniform = len(set(map(type, classes))) == 1 and all(len(str(label)) <= 64 for label in classes)
    return np.array(classes, dtype=None if is_uniform else object)


def rows_per_batch(cells_per_row: int) -> int:
    return max(1, min(1 << 16, _BATCH_CELLS // cells_per_row))


def check_unknown(unknown: str) -> None:
    if unknown not in ("error", "missing"):
        raise InputError(f'unknown must be "error" or "missing", not {unknown!r}.')


def check_columns(columns: Sequence[str], features: Sequence[Any]) -> None:
    listed = set(columns)
    if not features or not all(feature.columns for feature in features):
        raise InputError("A model needs a feature, and each feature a column.")
    for feature in features:
        if not listed.issuperset(feature.columns):
            absent = next(name for name in feature.columns if name not in listed)
            raise InputError(f"A feature uses {absent!r}, which is not among the model's columns.")


class Schema:
    def __init__(
        self,
        classes: Sequence[Value],
        columns: Sequence[str],
        features: Sequence[Input],
        *,
        wide: bool,
        width: int,
        label: str,
    ) -> None:
        check_columns(columns, features)
        self.classes = tuple(classes)
        self.labels = label_array(classes)
        self.label = label
        self.columns = tuple(columns)
        self.features = tuple(features)
        self.wide = wide
        self._choices = [n for n, feature in enumerate(features) if isinstance(feature, Choice)]
        self._numbers = {n: feature for n, feature in enumerate(features) if isinstance(feature, Number)}
        self._blocks = {n: feature for n, feature in enumerate(features) if isinstance(feature, Block)}
        if any(len(block) == 0 for block in self._blocks.values()):
            raise InputError("A model's vocabulary must hold a word.")
        bits: list[int] = []
        for quantity in [*self._numbers.values(), *self._blocks.values()]:
            bits += quantity.bits(wide)
        entries = tuple(feature.entries for feature in features if isinstance(feature, Choice))
        self.shape = Shape(len(classes), width, entries, tuple(bits))

    def __repr__(self) -> str:
        return f"Schema({len(self.classes)} classes, {len(self.columns)} columns)"

    @property
    def batch_rows(self) -> int:
        """A batch of this many rows takes a few tens of megabytes once encoded."""
        return rows_per_batch(len(self.shape.choices) + len(self.shape.numbers) + self.shape.classes)

    @property
    def line_order(self) -> list[int]:
        """The features in the order of their table lines: choices, then real numbers, then blocks."""
        return [*self._choices, *self._numbers, *self._blocks]

    @cached_property
    def inputs(self) -> list[disclosure.Field]:
        return disclosure.fields(self.columns, self.features)

    def describe(self) -> list[str]:
        return disclosure.describe(self.classes, self.features, self.wide)

    def to_json(self) -> bytes:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "label": self.label,
            "classes": self.classes,
            "wide": self.wide,
            "width": self.shape.width,
            "columns": self.columns,
            "features": [{"kind": feature.kind, **feature.to_json()} for feature in self.features],
        }
        return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Schema":
        document = Document.parse(data, "The schema", FORMAT, VERSION)
        features = []
        for item in document.objects("features"):
            if (kind := KINDS.get(item.take("kind", str))) is None:
                raise item.error("kind", f"must be one of {', '.join(KINDS)}")
            features.append(kind.from_json(item))
            item.finish()
        schema = cls(
            document.values("classes"),
            document.texts("columns"),
            features,
            wide=document.take("wide", bool),
            width=document.take("width", int),
            label=document.take("label", str),
        )
        document.finish()
        return schema

    def encode(self, batch: "tables.Batch", *, unknown: str = "error") -> Rows:
        check_unknown(unknown)
        return self.assemble([feature.read(batch, unknown) for feature in self.features])

    def assemble(self, values: Sequence[NDArray[Any]]) -> Rows:
        """Rows from what each feature read."""
        choices = np.empty((len(values[0]), len(self._choices)), dtype=np.uint32)
        for place, n in enumerate(self._choices):
            choices[:, place] = values[n]
        parts = [self._split(np.column_stack([values[n] for n in self._numbers]))] if self._numbers else []
        for n, block in self._blocks.items():
            counts = values[n]
            if isinstance(block, Counts) and block.fractional:
                counts = grids.nearest(counts / block.step)
            parts.append(counts.astype(np.uint32, copy=False))
        return Rows(choices, parts[0] if len(parts) == 1 else np.hstack([choices[:, :0], *parts]))

    @cached_property
    def _grids(self) -> Floats:
        """The low end, high end, origin and step of each real number, one line each."""
        return np.array([(f.low, f.high, *f.grid(self.wide)) for f in self._numbers.values()]).T.copy()

    def _split(self, reals: Floats) -> NDArray[np.uint32]:
        _, _, origin, step = self._grids
        return grids.precision(self.wide).split(grids.nearest((reals - origin) / step))

    def encode_plain(self, rows: Any) -> Rows | None:
        """Encode a few clean rows from a list or an array, without the cost of opening a table.

        None means that something is out of the ordinary, and that `encode` must judge it.
        """
        if type(rows) not in (list, np.ndarray) or not self._is_plain:
            return None
        try:
            if not 0 < len(rows) <= _FEW_ROWS:
                return None
            if self._blocks:
                return self._encode_messages(rows)
            rows = rows.tolist() if type(rows) is np.ndarray else rows
            if any(type(row) not in (list, tuple) or len(row) != len(self.columns) for row in rows):
                return None
            return self._encode_cells(rows)
        except (KeyError, TypeError, OverflowError):
            return None

    @cached_property
    def _is_plain(self) -> bool:
        if self._blocks:
            return len(self.features) == len(self.columns) == 1 and isinstance(self.features[0], Text)
        return not any(isinstance(feature, Bins | Window) for feature in self.features) and all(
            number.source == Source(number.columns[0]) for number in self._numbers.values()
        )

    @cached_property
    def _places(self) -> tuple[list[tuple[int, "_Entries"]], list[int]]:
        place = {name: n for n, name in enumerate(self.columns)}
        categories = [(place[f.column], _Entries(f)) for f in self.features if isinstance(f, Category)]
        return categories, [place[number.columns[0]] for number in self._numbers.values()]

    def _encode_messages(self, messages: Any) -> Rows | None:
        text = self.features[0]
        if not isinstance(text, Text) or not all(isinstance(message, str) for message in messages):
            return None
        counts = text.count(messages)
        return Rows(counts[:, :0], counts) if counts.max() <= text.limit else None

    def _encode_cells(self, rows: list[Any]) -> Rows | None:
        categories, places = self._places
        choices = np.array([[entries[row[n]] for n, entries in categories] for row in rows], dtype=np.uint32)
        if not places:
            return Rows(choices, choices[:, :0])
        cells = [row[n] for row in rows for n in places]
        if not all(isinstance(cell, float | int) for cell in cells):
            return None
        reals = np.array(cells, dtype=np.float64).reshape(len(rows), -1)
        low, high, _, _ = self._grids
        return None if ((reals < low) | (reals > high)).any() else Rows(choices, self._split(reals))


class _Entries(dict[Any, int]):
    """Cell to entry. It holds the exact values, and asks the category about any other spelling."""

    def __init__(self, category: Category) -> None:
        super().__init__((value, n) for n, value in enumerate(category.values, 1))
        self._category = category

    def __missing__(self, cell: Any) -> int:
        entry = self._category.entry(cell) if type(cell) in (str, int, float, type(None)) else None
        if entry is None or (self._category.other and entry == self._category.entries - 1):
            raise KeyError
        return entry
