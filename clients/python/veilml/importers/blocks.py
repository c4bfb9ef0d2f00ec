"""Many columns that travel through a pipeline together, so that linear steps on them can be folded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from typing import Any, Self

import numpy as np

from veilml.importers.derived import Derived, Hint, Listed, Open, as_number, identity_of, unsupported
from veilml.importers.folding import peel
from veilml.schema.derivations import Coding, Embedding, Normalisation, Projection, TermValues
from veilml.schema.document import Floats
from veilml.schema.formula import Formula, Output
from veilml.schema.inputs import Entries
from veilml.schema.source import Source
from veilml.schema.text import HashedText, Message, Text
from veilml_core.shape import MAX_NUMBER_BITS

Values = list[Derived]  # in which a bundle stands for all of its columns
_UNPRUNED_BUCKETS = 1 << 13
_SPARE_LINES = 1 << 10
_MOST_SEPARATE_TERMS, _MOST_SEPARATE_VOCABULARY = 2000, 1 << 17


class Bundle(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scaled(self, factors: Any, shifts: Any) -> Self:
        """Each column times its factor, plus its shift."""

    @abstractmethod
    def picked(self, places: Entries) -> Self: ...

    @abstractmethod
    def separate(self, step: str) -> Values:
        """Each column as a value of its own, for a step that is not linear."""


@dataclass(frozen=True, eq=False)
class Words(Bundle):
    """Column n is the value of the term `places[n]`, times `factors[n]`, plus `shifts[n]`.

    A hashed text still has a line for every bucket here. `weights` are those that come before the norm.
    """

    text: Text | HashedText
    terms: int
    places: Entries
    factors: Floats
    shifts: Floats
    weights: Floats | None = None

    @classmethod
    def of(cls, text: Text | HashedText, terms: int) -> Self:
        return cls(text, terms, np.arange(terms), np.ones(terms), np.zeros(terms))

    def __len__(self) -> int:
        return len(self.places)

    def scaled(self, factors: Any, shifts: Any) -> Self:
        return replace(self, factors=self.factors * factors, shifts=self.shifts * factors + shifts)

    def picked(self, places: Entries) -> Self:
        return replace(
            self, places=self.places[places], factors=self.factors[places], shifts=self.shifts[places]
        )

    def separate(self, step: str) -> Values:
        if len(self) > _MOST_SEPARATE_TERMS or self.terms > _MOST_SEPARATE_VOCABULARY:
            raise unsupported(
                f"{step} on {len(self):,} of a text's {self.terms:,} terms",
                f"Keep at most {_MOST_SEPARATE_TERMS:,} of {_MOST_SEPARATE_VOCABULARY:,}, "
                "put TruncatedSVD first, or use MultinomialNB or a linear classifier on the text.",
            )
        text, lines = self._input(self.text, self.weights), self.places.tolist()
        negative_lines = [self.terms + line for line in lines] if self.is_signed else []
        terms = TermValues(_finely_rounded(text), (*lines, *negative_lines))
        outputs: Values = []
        for n, (factor, shift) in enumerate(zip(self.factors.tolist(), self.shifts.tolist(), strict=True)):
            value: Formula = ["-", Output(terms, n), Output(terms, len(self) + n) if self.is_signed else 0]
            outputs.append(Open(["+", ["*", value, factor], shift]))
        return outputs

    def embedding(self, matrix: Floats) -> Embedding:
        """The columns times a matrix, but for their shifts."""
        text, weights = self.finished(self.by_term(matrix))
        return Embedding(_finely_rounded(text), weights)

    @property
    def is_signed(self) -> bool:
        return isinstance(self.text, HashedText) and self.text.signed

    @property
    def keeps_signs(self) -> bool:
        """Whether each column is a positive multiple of its term's value."""
        return bool((self.factors > 0).all() and not self.shifts.any())

    def reweighted(self, **changes: Any) -> Self:
        return replace(self, text=replace(self.text, weighting=replace(self.text.weighting, **changes)))

    @property
    def is_plain_counts(self) -> bool:
        is_unscaled = (self.factors == 1).all() and not self.shifts.any()
        return bool(is_unscaled and self.text.weighting.gives_whole_numbers and not self.is_signed)

    def normalised(self, norm: str) -> Self:
        """An earlier norm cancels out. Terms that were dropped weigh nothing."""
        weights = np.zeros(self.terms)
        weights[self.places] = self.factors
        weights *= 1 if self.weights is None else self.weights
        own = None if (weights == 1).all() else weights
        return replace(self.reweighted(norm=norm), factors=np.ones(len(self)), weights=own)

    def is_presence_above(self, threshold: float) -> bool:
        """Whether a column is above the threshold exactly where its term occurs."""
        is_counts = self.text.weighting.gives_whole_numbers and (self.factors >= 1).all()
        is_low = threshold == 0 or (is_counts and 0 <= threshold < 1)
        return bool(is_low and self.keeps_signs and not self.is_signed)

    def presences(self) -> Self:
        """1 where a term occurs."""
        flags = self.reweighted(binary=True, damping="none", norm="none")
        return replace(flags, factors=np.ones(len(self)), weights=None)

    def by_term(self, lines: Floats) -> Floats:
        """A line for each term, from a line for each column."""
        table = np.zeros((self.terms, lines.shape[1]))
        table[self.places] = lines * self.factors[:, None]
        return table

    def finished(self, table: Floats) -> tuple[Message, Floats]:
        """The schema's input and its lines, from a line for each term."""
        text, weights = self.text, self.weights
        if isinstance(text, HashedText):
            text, kept = _pruned(text, table, weights)
            table, weights = table[kept], None if weights is None else weights[kept]
            table = np.vstack([table, -table]) if text.signed else table
        return self._input(text, weights), table

    def _input(self, text: Text | HashedText, weights: Floats | None) -> Message:
        own = () if weights is None else tuple(weights.tolist())
        return replace(text, weighting=replace(text.weighting, weights=own))


def _finely_rounded(text: Message) -> Message:
    """A derived step sends none of these numbers, so they may have all the bits there are."""
    largest = (1 << MAX_NUMBER_BITS) - 1
    unit = 1 if text.weighting.gives_whole_numbers else 10**9 // text.usual_lengths()[0]
    return replace(text, unit=unit, max_length=largest)


def _pruned(text: HashedText, table: Floats, weights: Floats | None) -> tuple[HashedText, Entries]:
    """Buckets that training never hit are all alike, so a few spare lines serve them all."""
    if text.buckets > _UNPRUNED_BUCKETS:
        traits = table if weights is None else np.column_stack([table, weights])
        is_common = (traits == np.quantile(traits, 0.5, axis=0, method="lower")).all(axis=1)
        if is_common.sum() > 2 * _SPARE_LINES:
            listed = np.flatnonzero(~is_common)
            kept = np.append(listed, np.full(_SPARE_LINES, is_common.argmax()))
            return replace(text, listed=tuple(listed.tolist()), spare=_SPARE_LINES), kept
    return text, np.arange(text.buckets)


@dataclass(frozen=True, eq=False)
class Projected(Bundle):
    """The columns are `inputs` times `matrix`, plus `shifts`."""

    inputs: Values
    matrix: Floats
    shifts: Floats

    def __len__(self) -> int:
        return len(self.shifts)

    def scaled(self, factors: Any, shifts: Any) -> Self:
        return replace(self, matrix=self.matrix * factors, shifts=self.shifts * factors + shifts)

    def picked(self, places: Entries) -> Self:
        return replace(self, matrix=self.matrix[:, places], shifts=self.shifts[places])

    def separate(self, step: str) -> Values:
        """The projection goes into the schema. The inputs' own shifts stay out of it."""
        parts: list[Embedding | Projection] = []
        others: Values = []
        shifts, is_other = self.shifts, np.ones(len(self.matrix), bool)
        for value, columns in with_columns(self.inputs):
            if isinstance(value, Words):
                parts.append(value.embedding(self.matrix[columns]))
                shifts, is_other[columns] = shifts + value.shifts @ self.matrix[columns], False
            else:
                others += separated([value], step)
        if others:
            inputs, slopes, offsets = zip(*map(_unscaled, others), strict=True)
            parts.append(
                Projection(_sources(list(inputs)), self.matrix[is_other] * np.array(slopes)[:, None])
            )
            shifts = shifts + offsets @ self.matrix[is_other]
        sums = [reduce(_sum, [Output(part, n) for part in parts]) for n in range(len(self))]
        return [Open(_sum(total, shift)) for total, shift in zip(sums, shifts.tolist(), strict=True)]


def _sum(left: Formula, right: Formula) -> Formula:
    return ["+", left, right]


def _unscaled(value: Derived) -> tuple[Derived, float, float]:
    """A value v, with a and b such that the given one is a * v + b."""
    if not isinstance(value, Open):
        return value, 1.0, 0.0
    inner, a, b = peel(value.formula)
    imputed = as_number(value.if_missing)
    return replace(value, formula=inner, if_missing=None if imputed is None else (imputed - b) / a), a, b


def _sources(values: Values) -> tuple[Source, ...]:
    """Each value as a real number that the user's machine works out whole, with any imputed value."""
    sources: dict[int, Source] = {}
    of_choice: dict[str, list[int]] = {}
    for place, value in enumerate(values):
        if isinstance(value, Open):
            sources[place] = value.source(value.filled_formula)
        elif isinstance(value, Listed):
            of_choice.setdefault(identity_of(value.input), []).append(place)
        else:
            raise unsupported("A projection or normalisation of a constant")
    for places in of_choice.values():
        table = np.array([list(map(as_number, values[place].outcomes)) for place in places], dtype=np.float64)
        coding = Coding(values[places[0]].input, table.T)
        sources |= {place: Source(["+", Output(coding, n), 0]) for n, place in enumerate(places)}
    return tuple(sources[place] for place in range(len(values)))


def normalised(values: Values, norm: str, step: str) -> Values:
    if len(values) == 1 and isinstance(values[0], Words) and values[0].keeps_signs:
        return [values[0].normalised(norm)]
    normalisation = Normalisation(_sources(separated(values, step)), norm)
    hint = Hint((0.0, len(normalisation) ** -0.5), bounds=(-1.0, 1.0))
    return [Open(Output(normalisation, n), hint=hint) for n in range(len(normalisation))]


def width_of(value: Derived) -> int:
    return len(value) if isinstance(value, Bundle) else 1


def with_columns(values: Values) -> Iterator[tuple[Derived, slice]]:
    """Each value, with its columns among all."""
    start = 0
    for value in values:
        yield value, slice(start, start := start + width_of(value))


def separated(values: Values, step: str) -> Values:
    return [
        one for value in values for one in (value.separate(step) if isinstance(value, Bundle) else [value])
    ]


def picked(values: Values, places: Sequence[int] | Entries) -> Values:
    """The columns at these places, in this order."""
    starts = np.cumsum([0, *map(width_of, values)])
    wanted = np.arange(starts[-1])[np.asarray(places, dtype=np.intp)]
    outputs: Values = []
    taken = 0
    for owner, group in groupby((np.searchsorted(starts, wanted, side="right") - 1).tolist()):
        value, own = values[owner], wanted[taken : (taken := taken + len(list(group)))] - starts[owner]
        outputs += [value.picked(own)] if isinstance(value, Bundle) else [value] * len(own)
    return outputs
