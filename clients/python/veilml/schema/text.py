"""A message as sparse numbers: its terms are counted, weighted, and rounded within a public length."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from veilml import tables
from veilml.formatting import some
from veilml.schema import grids
from veilml.schema.counts import RAISE_LIMIT, check_limit
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import NORMS, Block, Entries, Field, given
from veilml.schema.sparse import Sparse
from veilml.schema.tokenizer import Tokenizer
from veilml.tables.cells import as_text
from veilml_core.errors import InputError
from veilml_core.shape import MAX_TERMS, SparseNumbers

DAMPINGS: dict[str, Callable[[Floats], Floats]] = {
    "none": np.positive,
    "log": lambda counts: np.log(counts) + 1,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
VERSION_1_LIMIT = 255
_LONGEST_UNNORMALISED = 256
MAX_BUCKETS = 2**31 - 1


@dataclass(frozen=True)
class Weighting:
    """From a term's count to its value, in this order: `binary`, `damping`, `weights`, `norm`."""

    binary: bool = False
    damping: str = "none"
    weights: tuple[float, ...] = field(default=(), repr=False)  # such as the idf; none means all 1
    norm: str = "none"

    def __post_init__(self) -> None:
        if self.weights and (self.norm == "none" or not 0 <= min(self.weights) <= max(self.weights) < 1e100):
            raise InputError("The weights of a text's terms need a norm, and must be from 0 to 1e100.")

    @property
    def gives_whole_numbers(self) -> bool:
        return self.damping == self.norm == "none"

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)

    def apply(self, counts: Sparse, lines: Entries) -> Sparse:
        """`lines` holds each count's place among the weights."""
        values = DAMPINGS[self.damping](np.ones_like(counts.values) if self.binary else counts.values)
        if self.weights:
            values = values * self._weights[lines]
        if self.norm == "none":
            return counts.with_values(values)
        if self.norm == "l2":
            norms = np.sqrt(counts.row_sums(values * values))
        else:
            norms = (counts.row_sums if self.norm == "l1" else counts.row_maxima)(np.abs(values))
        return counts.with_values(values / np.where(norms > 0, norms, 1.0))

    def disclosure(self) -> str:
        return ", with each one's weight, which tells how rare it was in training" if self.weights else ""

    def to_json(self) -> dict[str, Any]:
        named = {key: getattr(self, key) for key in ("damping", "norm") if getattr(self, key) != "none"}
        return {"binary": self.binary, **named, **given(term_weights=self.weights)}

    @classmethod
    def from_json(cls, document: Document) -> "Weighting":
        return cls(
            document.take("binary", bool, False),
            document.option("damping", DAMPINGS, "none"),
            tuple(document.array("term_weights").tolist()) if "term_weights" in document else (),
            document.option("norm", ("none", *NORMS), "none"),
        )


@dataclass(frozen=True, kw_only=True)
class Message(Block):
    """What the kinds of text share. A value v is sent as the whole number nearest to v * `unit`."""

    is_sparse = True

    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    weighting: Weighting = field(default_factory=Weighting)
    unit: int = 1
    max_length: int = 0  # a longer row is scaled down to it

    def _check(self, weighted_lines: int) -> None:
        if self.weighting.weights and len(self.weighting.weights) != weighted_lines:
            raise InputError(f"The text {self.columns[0]!r} needs {weighted_lines} term_weights.")
        for number in (self.unit, self.max_length or 1):
            check_limit(number)

    @property
    def largest(self) -> int:
        return self.max_length

    @property
    def step(self) -> float:
        return 1 / self.unit

    @property
    def length_bound(self) -> int:
        return self.max_length

    @property
    def is_flags(self) -> bool:
        """Whether every number is 0 or 1."""
        return False

    @abstractmethod
    def values_of(self, messages: Sequence[str]) -> Sparse: ...

    def usual_lengths(self) -> tuple[int, int]:
        """The Euclidean length of the weighted values of a very long message, and of a usual one."""
        return (1, 1) if self.weighting.norm in ("l1", "l2") else (_LONGEST_UNNORMALISED, 8)

    def with_limit(self, limit: int) -> Self:
        """Only the plain counts of a vocabulary have a limit."""
        return self

    def within_limit(self, values: Sparse) -> bool:
        return True

    def read_unchecked(self, batch: "tables.Batch") -> Sparse:
        """Padding is kept, since runs of characters include it."""
        cells = batch.column(self.columns[0])
        return self.values_of([cell if isinstance(cell, str) else as_text(cell) for cell in cells])

    def read(self, batch: "tables.Batch", unknown: str) -> Sparse:
        return self.read_unchecked(batch)

    def numbers(self, values: Sparse) -> SparseNumbers:
        numbers = grids.nearest(values.values * self.unit)
        squares = values.row_sums(numbers * numbers)
        if self.max_length and (too_long := squares > float(self.max_length) ** 2).any():
            # Rounding k numbers adds at most sqrt(k) / 2 to their length.
            room = np.maximum(self.max_length - np.sqrt(values.row_sums(np.sign(numbers))), 0)
            shrunk = grids.nearest(numbers * room / np.sqrt(np.maximum(squares, 1)))
            numbers = np.where(too_long, shrunk, numbers)
        return values.with_values(numbers).as_numbers()

    def fields(self) -> list[Field]:
        return [Field(self.columns[0], "text")]

    def _shared_json(self) -> dict[str, Any]:
        rounding = {"unit": self.unit, "max_length": self.max_length} if self.max_length else {}
        return {"column": self.columns[0], **self.tokenizer.to_json(), **self.weighting.to_json(), **rounding}

    @staticmethod
    def _shared_keys(document: Document) -> dict[str, Any]:
        return {
            "tokenizer": Tokenizer.from_json(document),
            "weighting": Weighting.from_json(document),
            "unit": document.take("unit", int, 1),
            "max_length": document.take("max_length", int, 0),
        }


def _row_numbers(lengths: list[int]) -> Entries:
    return np.repeat(np.arange(len(lengths)), lengths)


@dataclass(frozen=True)
class Text(Message):
    """One number for each term of a vocabulary. With a `limit`, a higher count is an error."""

    kind = "text"

    column: str
    vocabulary: tuple[str, ...] = field(repr=False)
    limit: int | None = None

    def __post_init__(self) -> None:
        self._check(len(self))
        if self.limit is not None:
            check_limit(self.limit)
            if self.unit != 1 or not self.weighting.gives_whole_numbers:
                raise InputError(f"The terms of {self.column!r} are weighted, so their counts take no limit.")

    def __len__(self) -> int:
        return len(self.vocabulary)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def largest(self) -> int:
        return self._most or self.max_length

    @property
    def _most(self) -> int | None:
        return 1 if self.is_flags else self.limit

    @property
    def is_flags(self) -> bool:
        return self.weighting.binary and self.weighting.gives_whole_numbers

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.vocabulary, range(len(self)), strict=True))

    def values_of(self, messages: Sequence[str]) -> Sparse:
        place_of, split = self._places.get, self.tokenizer.split
        found: list[int] = []
        lengths = []
        for message in messages:
            places = [place for place in map(place_of, split(message)) if place is not None]
            found += places
            lengths.append(len(places))
        counts = Sparse.summed(_row_numbers(lengths), np.array(found, np.intp), None, len(lengths), len(self))
        return self.weighting.apply(counts, counts.terms)

    def with_limit(self, limit: int) -> Self:
        return replace(self, limit=limit) if self.weighting.gives_whole_numbers else self

    def within_limit(self, values: Sparse) -> bool:
        return self.limit is None or bool(values.values.max(initial=0) <= self.limit)

    def read(self, batch: "tables.Batch", unknown: str) -> Sparse:
        counts = self.read_unchecked(batch)
        if not self.within_limit(counts):
            first = int((counts.values > self.largest).argmax())
            term = self.vocabulary[counts.terms[first]]
            problem = f"holds {term!r} more than the model's limit of {self.limit} times"
            raise batch.error(int(counts.rows[first]), self.column, problem, RAISE_LIMIT)
        return counts

    def disclosure(self) -> str:
        terms = f"{len(self):,} {'words' if self.tokenizer.analyzer == 'word' else 'runs of characters'}"
        return f"the whole vocabulary of {terms} ({some(self.vocabulary)}){self.weighting.disclosure()}"

    def to_json(self) -> dict[str, Any]:
        return {**self._shared_json(), **given(limit=self._most), "vocabulary": self.vocabulary}

    @classmethod
    def from_json(cls, document: Document) -> "Text":
        limit = VERSION_1_LIMIT if document.version == 1 else None
        if "limit" in document:
            limit = document.take("limit", int)
        return cls(
            document.take("column", str), document.texts("vocabulary"), limit, **cls._shared_keys(document)
        )


@dataclass(frozen=True)
class HashedText(Message):
    """Terms hashed into `buckets`, as scikit-learn's HashingVectorizer does it.

    A bucket that is `listed` has a line of its own, and all others share the `spare` lines. If the hash
    is `signed`, all lines come twice: for positive values, and then for negative ones.
    """

    kind = "hashed"

    column: str
    buckets: int
    listed: tuple[int, ...] = field(repr=False)
    spare: int
    signed: bool = False

    def __post_init__(self) -> None:
        self._check(self.unsigned_lines)
        ends = [-1, *self.listed, self.buckets]
        if not (1 <= self.spare <= self.buckets <= MAX_BUCKETS and all(map(int.__lt__, ends, ends[1:]))):
            raise InputError(f"The buckets of {self.column!r} are out of range, or not in rising order.")
        if self.signed and self.weighting.damping != "none":
            raise InputError(f"The counts of {self.column!r} are signed, so they take no damping.")

    @property
    def unsigned_lines(self) -> int:
        return len(self.listed) + self.spare

    def __len__(self) -> int:
        return self.unsigned_lines * (1 + self.signed)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @cached_property
    def _listed(self) -> Entries:
        return np.array([*self.listed, self.buckets], np.intp)  # with an end that no bucket equals

    def usual_lengths(self) -> tuple[int, int]:
        """Buckets that share a line add up, which makes a long message longer."""
        longest, usual = super().usual_lengths()
        return longest * (4 if self.spare < self.buckets else 1), usual

    def values_of(self, messages: Sequence[str]) -> Sparse:
        import mmh3

        found: list[int] = []
        lengths = []
        for message in messages:
            terms = self.tokenizer.split(message)
            found += [mmh3.hash(term.encode(errors="replace")) for term in terms]
            lengths.append(len(terms))
        hashes, height = np.array(found, np.intp), len(lengths)
        signs = np.where(hashes < 0, -1.0, 1.0) if self.signed else None
        counts = Sparse.summed(
            _row_numbers(lengths), np.abs(hashes) % self.buckets, signs, height, self.buckets
        )
        places = np.searchsorted(self._listed, counts.terms)
        is_listed = self._listed[places] == counts.terms
        lines = np.where(is_listed, places, len(self.listed) + counts.terms % self.spare)
        values = self.weighting.apply(counts, lines).values
        lines = lines + self.unsigned_lines * (values < 0)
        return Sparse.summed(counts.rows, lines, np.abs(values), height, len(self))

    def disclosure(self) -> str:
        told = f"terms hashed into {self.buckets:,} buckets"
        if self.listed:
            told += f", and which {len(self.listed):,} the model uses, against which words can be tested"
        return told + self.weighting.disclosure()

    def to_json(self) -> dict[str, Any]:
        hashing = {"buckets": self.buckets, "spare": self.spare, "signed": self.signed, "listed": self.listed}
        return {**self._shared_json(), **hashing}

    @classmethod
    def from_json(cls, document: Document) -> "HashedText":
        listed, spare = document.take("listed", list), document.take("spare", int)
        if not set(map(type, listed)) <= {int}:
            raise document.error("listed", "must be a list of whole numbers")
        if spare > MAX_TERMS:
            raise document.error("spare", f"must be at most {MAX_TERMS}")
        hashing = document.take("buckets", int), tuple(listed), spare, document.take("signed", bool, False)
        return cls(document.take("column", str), *hashing, **cls._shared_keys(document))
