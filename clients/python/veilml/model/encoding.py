"""From a float model to an integer table: narrow where that is accurate, else wide."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from veilml.model.contributions import Contribution, Entries, contribution_of
from veilml.model.integer import IntegerModel
from veilml.model.ranges import public_inputs
from veilml.schema.choices import Choice, Window
from veilml.schema.quantities import WORD_LIMIT, Block, Counts, Number
from veilml.schema.schema import Input, Schema
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.model.model import Model

TIE = 2.0**-36  # scores this close differ by float noise alone, so the earlier class wins
MAX_ERROR = 2.0**-11  # nats; about one row in 5,000 is this close to a tie in a very mixed population
MAX_DISAGREEMENT = 1 / 5000
MAX_WINDOW_DISAGREEMENT = 1 / 1000  # a finer window costs every session, so it takes more to ask for one
REFUSED_DISAGREEMENT = 1 / 100
_HARMLESS = 2.0**-16  # nats


def width_of(inputs: Sequence[Input], wide: bool) -> int:
    if wide:
        return 64 if all(isinstance(public, Choice) for public in inputs) else 128
    blocks = [public for public in inputs if isinstance(public, Block)]
    if any(isinstance(public, Number) for public in inputs) or any(
        block.limit > WORD_LIMIT or (isinstance(block, Counts) and block.fractional) for block in blocks
    ):
        return 64
    # The range of a sum grows with its terms, and its rounding error with about their square root.
    terms = len(inputs) + sum(len(block) for block in blocks if block.limit == 1)
    counts = sum(len(block) * block.limit for block in blocks)
    bits = max(16 + 1.7 * math.log2(terms), 15.5 + math.log2(counts + 1), 22)
    return min(64, 2 + 5 * math.ceil((bits - 2) / 5))  # comparing costs one step for each 5 bits


class _Plan:
    """One precision for one model, at the largest scale at which no row's scores can wrap."""

    def __init__(self, model: "Model", wide: bool) -> None:
        inputs = public_inputs(model.features, wide)
        width = width_of(inputs, wide)
        self._model = model
        self.schema = Schema(model.classes, model.columns, inputs, wide=wide, width=width, label=model.label)
        self._terms: list[Contribution] = [Entries(model.log_priors[None])]
        with np.errstate(over="ignore", invalid="ignore"):
            self._terms += [
                contribution_of(model.features[n], inputs[n], wide) for n in self.schema.line_order
            ]
        classes = len(model.classes)
        span = sum(term.span for term in self._terms) * (1 + 2.0**-30) + classes * TIE
        worst = math.ceil(sum(term.worst for term in self._terms))
        # One zero factor outweighs any finite difference, and each further one needs as much room again.
        self._floor = ((1 << width - 1) - 1) // (math.ceil(sum(term.zeros for term in self._terms)) + 1)
        self._scale = (self._floor - 1 - worst) / span
        self._tie = 0
        if self._scale * _HARMLESS > classes * worst:  # then rounding need never break an exact tie
            self._tie = worst
            self._scale = (self._floor - 1 - classes * worst) / span
        if self._scale > 2**40:  # with bits to spare, a power of two scales floats exactly
            self._scale = math.ldexp(0.5, math.frexp(self._scale)[1])
        self.error = math.inf
        if self._scale > 1:
            rounding = sum(term.typical for term in self._terms) / self._scale**2
            self.error = math.sqrt(rounding + sum(term.blur for term in self._terms))

    def build(self) -> IntegerModel:
        biases, lines = zip(*(term.lines(self._scale, self._floor) for term in self._terms), strict=True)
        handicap = np.arange(len(self._model.classes)).astype(object) * (self._tie + int(TIE * self._scale))
        table = np.vstack([sum(biases) - handicap, *lines])
        table = (table[:, 1:] - table[:, :1]) & (1 << self.schema.shape.width) - 1
        return IntegerModel(self._model, self.schema, table)


def encode(model: "Model") -> IntegerModel:
    narrow = _Plan(model, wide=False)
    if narrow.error <= MAX_ERROR:
        encoded = narrow.build()
        has_window = any(isinstance(public, Window) for public in narrow.schema.features)
        drawn = encoded.agreement()
        allowed = drawn.rows * (MAX_WINDOW_DISAGREEMENT if has_window else MAX_DISAGREEMENT)
        if drawn.disagreements <= max(1, allowed):
            return encoded
    wide = _Plan(model, wide=True)
    if math.isfinite(wide.error):
        encoded = wide.build()
        drawn = encoded.agreement()
        if drawn.disagreements <= max(1, drawn.rows * REFUSED_DISAGREEMENT):
            return encoded
    raise InputError(
        "No integer table follows this model closely: a class's spread is tiny beside its column's range.",
        "Declare tighter ranges, smooth the variances, or turn a PMML floor off with density_floor=0.",
    )
