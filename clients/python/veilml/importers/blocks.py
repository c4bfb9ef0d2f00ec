"""Many columns that travel through a pipeline together, so that linear steps on them can be folded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from veilml.importers.derived import Derived, Hint, Listed, Open, as_number, identity_of, unsupported
from veilml.importers.folding import peel
from veilml.schema.derivations import Coding, Normalisation, Projection
from veilml.schema.document import Floats
from veilml.schema.formula import Output
from veilml.schema.inputs import Entries
from veilml.schema.source import Source
from veilml.schema.text import HashedText, Message, Text

Values = list[Derived]  # in which a bundle stands for all of its columns
_UNPRUNED_BUCKETS = 1 << 13
_SPARE_LINES = 1 << 10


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
        raise unsupported(f"{step} after a vectorizer", "Use MultinomialNB or a linear classifier on text.")

    @property
    def is_signed(self) -> bool:
        return isinstance(self.text, HashedText) and self.text.signed and not self.text.weighting.binary

    @property
    def keeps_signs(self) -> bool:
        """Whether each column is a positive multiple of its term's value."""
        return bool((self.factors > 0).all() and not self.shifts.any())

    def reweighted(self, **changes: Any) -> Self:
        return replace(self, text=replace(self.text, weighting=replace(self.text.weighting, **changes)))

    def damped(self, damping: str, step: str) -> Self:
        is_counts = self.text.weighting.gives_whole_numbers and (self.factors == 1).all()
        if not is_counts or self.is_signed or self.shifts.any():
            raise unsupported(f"{step} on anything but a vectorizer's plain counts")
        return self.reweighted(damping=damping)

    def normalised(self, norm: str, step: str) -> Self:
        """An earlier norm cancels out. Terms that were dropped weigh nothing."""
        if not self.keeps_signs:
            raise unsupported(f"{step} on terms that were centred")
        weights = np.zeros(self.terms)
        weights[self.places] = self.factors
        weights *= 1 if self.weights is None else self.weights
        own = None if (weights == 1).all() else weights
        return replace(self.reweighted(norm=norm), factors=np.ones(len(self)), weights=own)

    def presences(self, step: str) -> Self:
        """1 where a column is above 0."""
        if not self.keeps_signs or self.is_signed:
            raise unsupported(f"{step} on terms that were centred, or hashed with alternate_sign=True,")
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
            text, kept = _pruned(replace(text, signed=self.is_signed), table, weights)
            table, weights = table[kept], None if weights is None else weights[kept]
            table = np.vstack([table, -table]) if text.signed else table
        own = () if weights is None else tuple(weights.tolist())
        return replace(text, weighting=replace(text.weighting, weights=own)), table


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
        inputs = separated(self.inputs, f"{step} after a projection")
        slopes, offsets = np.ones(len(inputs)), np.zeros(len(inputs))
        for place, value in enumerate(inputs):
            if isinstance(value, Open):
                inner, slopes[place], offsets[place] = peel(value.formula)
                imputed = as_number(value.if_missing)
                filled = None if imputed is None else (imputed - offsets[place]) / slopes[place]
                inputs[place] = replace(value, formula=inner, if_missing=filled)
        projection = Projection(_sources(inputs), self.matrix * slopes[:, None])
        shifts = (self.shifts + offsets @ self.matrix).tolist()
        return [Open(["+", Output(projection, n), shift]) for n, shift in enumerate(shifts)]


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
    if len(values) == 1 and isinstance(values[0], Words):
        return [values[0].normalised(norm, step)]
    if any(isinstance(value, Words) for value in values):
        raise unsupported(f"{step} on a text together with other columns", "Normalise the text on its own.")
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
