"""Steps that turn several values of a row into several others, which formulas then use."""

import json
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from veilml import tables
from veilml.formatting import some
from veilml.schema.choices import Bins, Category
from veilml.schema.document import Document, Floats
from veilml.schema.formula import Derivation, Output
from veilml.schema.inputs import NORMS, Field
from veilml.schema.source import Source, refuse_missing
from veilml.schema.sparse import sum_lines
from veilml.schema.text import HashedText, Message, Text
from veilml_core.errors import InputError, Reason
from veilml_core.shape import SparseNumbers

MAX_DEPTH = 8
_TINY_NORM = 10 * 2.0**-52  # scikit-learn leaves a row that is this short as it is

# Many formulas use one derivation, which is worked out once for each batch.
_worked_out: "WeakKeyDictionary[tables.Batch, dict[tuple[Derivation, str], Floats]]" = WeakKeyDictionary()


class _Step(Derivation):
    kind: ClassVar[str]

    @property
    @abstractmethod
    def sources(self) -> tuple[Source, ...]: ...

    @cached_property
    def depth(self) -> int:
        return 1 + max((step.depth for source in self.sources for step in source.derivations), default=0)

    def values(self, batch: "tables.Batch", unknown: str) -> Floats:
        known = _worked_out.setdefault(batch, {})
        if (self, unknown) not in known:
            with np.errstate(over="ignore", invalid="ignore"):
                known[self, unknown] = self._work_out(batch, unknown)
        return known[self, unknown]

    @abstractmethod
    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats: ...

    @classmethod
    @abstractmethod
    def from_json(cls, document: Document) -> Self: ...


@dataclass(frozen=True, eq=False)
class Coding(_Step):
    """Numbers for each entry of a choice, such as its one-hot columns. NaN is a missing value."""

    kind = "coding"

    choice: Category | Bins
    table: Floats = field(repr=False)  # [entries, outputs]

    def __len__(self) -> int:
        return self.table.shape[1]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self.choice.fields())

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.choice.sources

    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats:
        return self.table[self.choice.read(batch, unknown)]

    def disclosure(self) -> str:
        return f"the numbers that stand for {self.choice.disclosure()}"

    def to_json(self) -> dict[str, Any]:
        table = np.where(np.isnan(self.table), np.array(None), self.table).tolist()
        choice = {"kind": self.choice.kind, **self.choice.to_json()}
        return {"kind": self.kind, "choice": choice, "outputs": len(self), "table": table}

    @classmethod
    def from_json(cls, document: Document) -> "Coding":
        item = document.child("choice")
        kinds: dict[str, type[Category | Bins]] = {"category": Category, "bins": Bins}
        choice = item.kind(kinds).from_json(item)
        item.finish()
        return cls(choice, document.array("table", choice.entries, _outputs(document), null=np.nan))


@dataclass(frozen=True, eq=False)
class _Mixture(_Step):
    """A step in which every output depends on every input, so that none may be missing."""

    inputs: tuple[Source, ...]

    def __post_init__(self) -> None:
        if not self.inputs:
            raise InputError("A derived step needs an input.")

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.inputs

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(field for source in self.inputs for field in source.fields()))

    def _read(self, batch: "tables.Batch", unknown: str) -> Floats:
        values = np.column_stack([source.read(batch, unknown) for source in self.inputs])
        missing = np.isnan(values)
        for place in np.flatnonzero(missing.any(axis=0)).tolist():
            refuse_missing(batch, missing[:, place], self.inputs[place].columns)
        return values

    def _inputs_disclosure(self) -> str:
        formulas = "" if all(source.is_column for source in self.inputs) else _FORMULAS_TOLD
        earlier = dict.fromkeys(step.disclosure() for source in self.inputs for step in source.derivations)
        return "; and ".join([some(self.columns) + formulas, *earlier])

    def _inputs_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "inputs": [source.to_json() for source in self.inputs]}


_FORMULAS_TOLD = ", with the constants of the steps before it, such as imputed values and scalers' means"


@dataclass(frozen=True, eq=False)
class Projection(_Mixture):
    kind = "projection"

    weights: Floats = field(repr=False)  # [inputs, outputs]

    def __len__(self) -> int:
        return self.weights.shape[1]

    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats:
        projected = self._read(batch, unknown) @ self.weights
        return np.where(np.isnan(projected), np.inf, projected)  # an overflow is undefined, not missing

    def disclosure(self) -> str:
        return f"all weights of the projection of {self._inputs_disclosure()}"

    def to_json(self) -> dict[str, Any]:
        return {**self._inputs_json(), "outputs": len(self), "weights": self.weights.tolist()}

    @classmethod
    def from_json(cls, document: Document) -> "Projection":
        inputs = _sources(document)
        return cls(inputs, document.array("weights", len(inputs), _outputs(document)))


@dataclass(frozen=True, eq=False)
class Normalisation(_Mixture):
    kind = "normalisation"

    norm: str

    def __len__(self) -> int:
        return len(self.inputs)

    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats:
        values = self._read(batch, unknown)
        norms = np.linalg.norm(values, {"l1": 1, "l2": 2, "max": np.inf}[self.norm], axis=1, keepdims=True)
        return np.where(np.isinf(norms), np.inf, values / np.where(norms < _TINY_NORM, 1.0, norms))

    def disclosure(self) -> str:
        return f"the {self.norm} normalisation of {self._inputs_disclosure()}"

    def to_json(self) -> dict[str, Any]:
        return {**self._inputs_json(), "norm": self.norm}

    @classmethod
    def from_json(cls, document: Document) -> "Normalisation":
        return cls(_sources(document), document.option("norm", NORMS))


@dataclass(frozen=True, eq=False)
class _OfText(_Step):
    """A step on the numbers of a text, each divided by its unit."""

    text: Message

    def __post_init__(self) -> None:
        if not self.text.largest:
            raise InputError("A derived step's text needs a limit or a max_length.")

    @property
    def sources(self) -> tuple[Source, ...]:
        return ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self.text.fields())

    def _numbers(self, batch: "tables.Batch") -> SparseNumbers:
        return self.text.numbers(self.text.read(batch, "error"))

    def _text_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "text": {"kind": self.text.kind, **self.text.to_json()}}

    @staticmethod
    def _read_text(document: Document) -> Message:
        item = document.child("text")
        kinds: dict[str, type[Message]] = {Text.kind: Text, HashedText.kind: HashedText}
        text = item.kind(kinds).from_json(item)
        item.finish()
        return text


@dataclass(frozen=True, eq=False)
class TermValues(_OfText):
    """The values of some of a text's lines, for steps that take each as a column."""

    kind = "terms"

    lines: tuple[int, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats:
        numbers, output_of_line = self._numbers(batch), np.full(len(self.text), len(self))
        output_of_line[list(self.lines)] = np.arange(len(self))
        values = np.zeros((len(batch), len(self) + 1))  # the last column takes all other lines
        values[numbers.row_of_each_value(), output_of_line[numbers.terms]] = numbers.values / self.text.unit
        return values[:, :-1]

    def disclosure(self) -> str:
        return self.text.disclosure()

    def to_json(self) -> dict[str, Any]:
        return {**self._text_json(), "lines": self.lines}

    @classmethod
    def from_json(cls, document: Document) -> "TermValues":
        text, lines = cls._read_text(document), document.take("lines", list)
        if not all(type(line) is int and 0 <= line < len(text) for line in lines) or len(set(lines)) < len(
            lines
        ):
            raise document.error("lines", "must be distinct lines of the text")
        return cls(text, tuple(lines))


@dataclass(frozen=True, eq=False)
class Embedding(_OfText):
    """A projection of all of a text's lines, as in latent semantic analysis."""

    kind = "embedding"

    weights: Floats = field(repr=False)  # [lines, outputs]

    def __len__(self) -> int:
        return self.weights.shape[1]

    def _work_out(self, batch: "tables.Batch", unknown: str) -> Floats:
        numbers = self._numbers(batch)
        values = numbers.values / self.text.unit
        sums = sum_lines(numbers.row_of_each_value(), numbers.terms, values, len(batch), self.weights)
        return np.where(np.isnan(sums), np.inf, sums)

    def disclosure(self) -> str:
        return f"all weights of the projection of {self.text.disclosure()}"

    def to_json(self) -> dict[str, Any]:
        return {**self._text_json(), "outputs": len(self), "weights": self.weights.tolist()}

    @classmethod
    def from_json(cls, document: Document) -> "Embedding":
        text = cls._read_text(document)
        return cls(text, document.array("weights", len(text), _outputs(document)))


def _outputs(document: Document) -> int:
    if (count := document.take("outputs", int)) < 1:
        raise document.error("outputs", "must be at least 1")
    return count


def _sources(document: Document) -> tuple[Source, ...]:
    sources = []
    for item in document.objects("inputs"):
        sources.append(Source.from_json(item))
        item.finish()
    return tuple(sources)


_KINDS: dict[str, type[_Step]] = {
    step.kind: step for step in (Coding, Projection, Normalisation, TermValues, Embedding)
}


def read_derivations(document: Document) -> None:
    """Read the "derived" list into the document, so that later formulas can refer to its steps."""
    for item in document.objects("derived") if "derived" in document else ():
        step = item.kind(_KINDS).from_json(item)
        item.finish()
        if step.depth > MAX_DEPTH:
            raise InputError(f"Derived steps are nested more than {MAX_DEPTH} deep.", reason=Reason.TOO_LARGE)
        document.derivations.append(step)


class DerivedList:
    """Writes JSON that holds formulas, and gathers the steps that they use, each after those it needs."""

    def __init__(self) -> None:
        self.items: list[str] = []
        self._places: dict[Derivation, int] = {}

    def dumps(self, content: Any, **style: Any) -> str:
        return json.dumps(content, default=self._reference, allow_nan=False, **style)

    def _reference(self, output: Output) -> list[Any]:
        if output.derivation not in self._places:
            self.items.append(self.dumps(output.derivation.to_json(), separators=(",", ":")))
            self._places[output.derivation] = len(self.items) - 1
        return ["derived", self._places[output.derivation], output.index]
