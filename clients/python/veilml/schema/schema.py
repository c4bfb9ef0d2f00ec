"""All that a token's holder learns of a model, and the step from rows to the protocol's integers."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.formatting import some
from veilml.schema.choices import Bins, Category, Window
from veilml.schema.counts import Counts, Flags
from veilml.schema.derivations import DerivedList, read_derivations
from veilml.schema.document import Document, Value
from veilml.schema.inputs import Block, Choice, Field, Input
from veilml.schema.plain import PlainCells, PlainMessages
from veilml.schema.reals import Number, RealEncoder
from veilml.schema.source import Source
from veilml.schema.sparse import side_by_side
from veilml.schema.text import HashedText, Message, Text
from veilml_core.errors import InputError
from veilml_core.shape import Rows, Shape

FORMAT = "veilml-schema"
VERSION = 2
KINDS: dict[str, type[Input]] = {
    kind.kind: kind for kind in (Category, Bins, Window, Number, Counts, Flags, Text, HashedText)
}
MESSAGE_CELLS = 1024  # what one message counts as, when a batch is sized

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
        width: int,
        label: str,
    ) -> None:
        check_columns(columns, features)
        self.classes = tuple(classes)
        self.labels = label_array(classes)
        self.label = label
        self.columns = tuple(columns)
        self.features = tuple(features)
        self._choices: dict[int, Choice] = self._all(Choice)
        self._numbers: dict[int, Number] = self._all(Number)
        self._blocks: dict[int, Block] = self._all(Block)
        if not all(len(block) and block.largest for block in self._blocks.values()):
            raise InputError("A text needs a term in its vocabulary, and a limit or a max_length.")
        bits = [bits for number in self._numbers.values() for bits in number.bits]
        for block in self._blocks.values():
            bits += [block.largest.bit_length()] * len(block)
        entries = tuple(choice.entries for choice in self._choices.values())
        self.shape = Shape(len(classes), width, entries, tuple(bits), self._max_length())

    def _all(self, kind: Any) -> dict[int, Any]:
        return {place: feature for place, feature in enumerate(self.features) if isinstance(feature, kind)}

    def _max_length(self) -> int:
        """Stated only where a text enforces a bound. Other numbers count at their largest."""
        blocks = self._blocks.values()
        if not any(block.length_bound for block in blocks):
            return 0
        square = sum(((1 << bits) - 1) ** 2 for number in self._numbers.values() for bits in number.bits)
        square += sum(block.length_bound**2 or len(block) * block.largest**2 for block in blocks)
        return math.isqrt(square - 1) + 1

    def __repr__(self) -> str:
        return f"Schema({len(self.classes)} classes, {len(self.columns)} columns)"

    @cached_property
    def batch_rows(self) -> int:
        """A batch of this many rows takes a few tens of megabytes once encoded."""
        sparse = [len(block) for block in self._blocks.values() if block.is_sparse]
        numbers = len(self.shape.numbers) - sum(sparse) + MESSAGE_CELLS * len(sparse)
        return rows_per_batch(max(len(self.columns), len(self.shape.choices) + numbers) + self.shape.classes)

    @property
    def line_order(self) -> list[int]:
        """The features in the order of their table lines: choices, then real numbers, then blocks."""
        return [*self._choices, *self._numbers, *self._blocks]

    @cached_property
    def inputs(self) -> list[Field]:
        """One field for each column, for a form."""
        return [self.used_fields.get(name) or Field(name, "text") for name in self.columns]

    @cached_property
    def used_fields(self) -> dict[str, Field]:
        """The field of each column that some feature reads."""
        found: dict[str, Field] = {}
        for feature in self.features:
            for field in feature.fields():
                if field.name not in found or field.detail > found[field.name].detail:
                    found[field.name] = field
        return found

    def describe(self) -> list[str]:
        """The schema in words: the classes, and then a line for each feature."""
        lines = (f"{some(feature.columns)}: {feature.disclosure()}" for feature in self.features)
        return [f"Classes of {self.label}: {some(self.classes)}", *lines]

    def to_json(self) -> bytes:
        derived = DerivedList()
        document = {
            "format": FORMAT,
            "version": VERSION,
            "label": self.label,
            "classes": self.classes,
            "width": self.shape.width,
            "columns": self.columns,
            "features": [{"kind": feature.kind, **feature.to_json()} for feature in self.features],
        }
        text = derived.dumps(document, separators=(",", ":"))
        if derived.items:  # known only once the features are written
            text = f'{text.removesuffix("}")},"derived":[{",".join(derived.items)}]}}'
        return text.encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Schema":
        document = Document.parse(data, "The schema", FORMAT, VERSION)
        if document.version == 1:
            document.is_wide = document.take("wide", bool)
        read_derivations(document)
        features = []
        for item in document.objects("features"):
            features.append(item.kind(KINDS).from_json(item))
            item.finish()
        classes, columns = document.values("classes"), document.texts("columns")
        width, label = document.take("width", int), document.take("label", str)
        document.finish()
        return cls(classes, columns, features, width=width, label=label)

    def encode(self, batch: "tables.Batch", *, unknown: str = "error") -> Rows:
        check_unknown(unknown)
        readers = [partial(feature.read, unknown=unknown) for feature in self.features]
        return self.assemble(tables.read_all(batch, readers))

    def assemble(self, values: Sequence[Any]) -> Rows:
        """Rows from what each feature read."""
        choices = np.empty((len(values[0]), len(self._choices)), dtype=np.uint32)
        for place, feature in enumerate(self._choices):
            choices[:, place] = values[feature]
        parts: list[Any] = [block.numbers(values[feature]) for feature, block in self._blocks.items()]
        if self._numbers:
            parts.insert(0, self._reals.numbers(np.array([values[feature] for feature in self._numbers])))
        if len(parts) == 1:
            return Rows(choices, parts[0])
        if any(block.is_sparse for block in self._blocks.values()):
            return Rows(choices, side_by_side(parts))
        return Rows(choices, np.hstack([choices[:, :0], *parts]))

    @cached_property
    def _reals(self) -> RealEncoder:
        return RealEncoder(list(self._numbers.values()))

    def encode_plain(self, rows: Any) -> Rows | None:
        """Encode a few clean rows from a list or an array, without the cost of opening a table.

        None means that something is out of the ordinary, and that `encode` must judge it.
        """
        is_listed = type(rows) is list or (type(rows) is np.ndarray and rows.ndim)
        if not is_listed or self._plain is None or not 0 < len(rows) <= _FEW_ROWS:
            return None
        return self._plain.encode(rows if type(rows) is list else rows.tolist())

    @cached_property
    def _plain(self) -> PlainMessages | PlainCells | None:
        if len(self.features) == len(self.columns) == 1 and (texts := self._all(Message)):
            return PlainMessages(texts[0])
        categories = list(self._all(Category).values())
        numbers = [number for number in self._numbers.values() if number.source == Source(number.columns[0])]
        if len(categories) + len(numbers) < len(self.features):
            return None
        return PlainCells(self.columns, categories, numbers)
