"""From a float model to an integer table, with the fewest lines and bits that keep its labels."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from veilml.model.bands import TIE
from veilml.model.contributions import Integers, Picked
from veilml.model.features.base import FINEST, Resolution, Whole
from veilml.model.features.densities import SPIKE_CURVATURE
from veilml.model.integer import IntegerModel
from veilml.model.scoring import FloatModel
from veilml.schema import Schema
from veilml.schema.choices import Window
from veilml.schema.inputs import Choice
from veilml_core.errors import InputError
from veilml_core.shape import MAX_WIDTH

# Few widths, so that one says little of a model. A score of over 64 bits takes two machine words.
NARROW_WIDTHS = (*range(22, 64, 5), 64)
WIDE_WIDTHS = tuple(range(72, MAX_WIDTH + 1, 8))
TEXT_WIDTH = 40  # up to here, many messages share one lattice product
MAX_TRIED_ERROR = 2.0**-11  # nats; the most at which a fixed width is tried
MAX_DISAGREEMENT = 1 / 5000
MAX_WINDOW_DISAGREEMENT = 1 / 1000  # a finer window costs every session, so it takes more to ask for one
REFUSED_DISAGREEMENT = 1 / 100
_MOST_CHOICE_WIDTH = 47  # past it, a lattice product needs the next degree, as 64 bits do
_HARMLESS = 2.0**-16  # nats


class _Plan:
    """A model's inputs and table lines at one resolution, before a width is chosen."""

    def __init__(self, model: FloatModel, resolution: Resolution) -> None:
        self._model = model
        with np.errstate(over="ignore", invalid="ignore"):
            self.inputs, self._own = zip(*(f.encoded(resolution) for f in model.features), strict=True)
        self._priors = Picked(model.log_priors[None])
        parts = [self._priors, *self._own]
        self._classes = len(model.scored_classes)
        self._span = sum(part.span for part in parts) * (1 + 2.0**-30) + self._classes * TIE
        # No finite score reaches a cut beyond the span, however far it is.
        self._cuts = np.clip(model.decision.cuts if model.decision else [], -self._span - 1, self._span + 1)
        self._span += float(np.abs(self._cuts).max(initial=0))
        self._zeros = math.ceil(sum(part.zeros for part in parts))
        self._worst = math.ceil(min(sum(part.worst for part in parts), 2.0**MAX_WIDTH)) + 2 * len(self._cuts)
        self._typical = sum(part.typical for part in parts)
        self._blur = sum(part.blur for part in parts)

    def _zero_penalty(self, width: int) -> int:
        """One zero factor outweighs any finite difference, and each further one needs as much room again.

        The score of the k-th band holds that difference k times.
        """
        return ((1 << width - 1) - 1) // max(len(self._cuts), 1) // (self._zeros + 1)

    def _scale(self, width: int) -> tuple[float, int]:
        """The most units for each nat at which no row's scores can wrap, and a handicap for later classes."""
        room = self._zero_penalty(width) - 1
        scale, handicap = (room - self._worst) / self._span, 0
        if scale * _HARMLESS > self._classes * self._worst:  # then rounding need never break an exact tie
            scale, handicap = (room - (self._classes + 1) * self._worst) / self._span, self._worst
        # A round scale keeps whole weights, and so their ties, exact. A power of two keeps any float exact.
        fraction, exponent = math.frexp(scale)
        scale = (
            math.ldexp(0.5 if scale > 2**40 else math.floor(fraction * 32) / 32, exponent)
            if scale > 1
            else 0.0
        )
        return scale, handicap

    def error(self, width: int) -> float:
        """The usual error of the difference of two scores, in nats."""
        scale, _ = self._scale(width)
        return math.sqrt(self._typical / scale**2 + self._blur) if scale > 1 else math.inf

    def build(self, width: int, drawn: Sequence[Any]) -> IntegerModel:
        model, (scale, handicap) = self._model, self._scale(width)
        schema = Schema(model.classes, model.columns, self.inputs, width=width, label=model.label)
        parts = [self._priors, *(self._own[place] for place in schema.line_order)]
        biases, lines = zip(*(part.lines(scale, self._zero_penalty(width)) for part in parts), strict=True)
        table = np.vstack([sum(biases), *lines])
        table = table[:, 1:] - table[:, :1]
        if model.decision:
            cuts = [math.ceil(cut * scale) for cut in self._cuts.tolist()]
            table = _banded(table * model.decision.direction, cuts)
        else:
            table[0] -= np.arange(1, self._classes).astype(object) * (handicap + int(TIE * scale))
        return IntegerModel(model, schema, table & (1 << width) - 1, drawn)


def _banded(z_table: Integers, cuts: list[int]) -> Integers:
    """Band k scores k z less the first k cuts, so it beats band k - 1 exactly where z reaches its cut."""
    table = z_table * np.arange(1, len(cuts) + 1).astype(object)
    table[0] -= np.array(list(accumulate(cut - 1 for cut in cuts)), dtype=object)
    return table


def _choice_width(choices: int) -> int:
    """The range of a sum grows with its terms, and its rounding error with about their square root."""
    return next((width for width in NARROW_WIDTHS if width >= 16 + 1.7 * math.log2(choices)), 64)


def _allowed_error(model: FloatModel, drawn: Sequence[Any]) -> float:
    """An error that changes about one label in 20,000, or less, going by the drawn rows' margins."""
    with np.errstate(over="ignore", invalid="ignore"):
        margins = model.margins(drawn)
    margins = margins[np.isfinite(margins) & (margins > 4 * TIE)]
    tenth_closest = float(np.quantile(margins, 0.1)) if len(margins) else math.inf
    return min(tenth_closest * 2.0**-11, max(feature.max_error for feature in model.features))


def _attempts(model: FloatModel, drawn: Sequence[Any], furthest: float) -> Iterator[tuple[_Plan, int]]:
    """Plans and widths whose estimated error is small enough, the cheapest first."""
    plans = [_Plan(model, Resolution(0, furthest))]
    if all(isinstance(public, Choice) for public in plans[0].inputs):
        # The first width follows from the count of features. Models with many exact ties need a later one.
        width = _choice_width(len(model.features) * (len(model.classes) - 1 if model.decision else 1))
        for tried in NARROW_WIDTHS:
            if width <= tried <= max(width, _MOST_CHOICE_WIDTH) and plans[0].error(tried) <= MAX_TRIED_ERROR:
                yield plans[0], tried
        yield _Plan(model, Resolution(FINEST, furthest)), 64
        return
    allowed = _allowed_error(model, drawn)

    def narrowest(plan: _Plan, widths: Sequence[int]) -> list[tuple[_Plan, int]]:
        return [(plan, width) for width in widths if plan.error(width) <= allowed][:1]

    if any(feature.words for feature in model.features) and plans[0].error(TEXT_WIDTH) <= MAX_TRIED_ERROR:
        # Words repeat a few weights, so margins bunch up and the estimate can be too strict. Just try it.
        yield from narrowest(plans[0], [w for w in NARROW_WIDTHS if w < TEXT_WIDTH])
        yield plans[0], TEXT_WIDTH
        yield from narrowest(plans[0], [w for w in NARROW_WIDTHS if w > TEXT_WIDTH])
    else:
        yield from narrowest(plans[0], NARROW_WIDTHS)
    for level in range(1, FINEST + 1):
        plans.append(_Plan(model, Resolution(level, furthest)))
        yield from narrowest(plans[-1], NARROW_WIDTHS)
    if len(spikes := np.concatenate([feature.spikes for feature in model.features])):
        # Among whole numbers, a far smaller penalty rules a class out just as surely. All spikes shrink
        # by one factor, so that they still rank the classes of a row that misses them all.
        softening = SPIKE_CURVATURE / float(spikes.min())
        for whole in (Whole.WITH_SPIKES, Whole.ALL):
            for level in (0, 1):
                yield from narrowest(
                    _Plan(model, Resolution(level, furthest, whole, softening)), NARROW_WIDTHS
                )
    for plan in plans:
        yield from narrowest(plan, WIDE_WIDTHS)


def encode(model: FloatModel) -> IntegerModel:
    drawn, furthest = model.draw(), max(feature.reach for feature in model.features)
    for plan, width in _attempts(model, drawn, furthest):
        if math.isfinite(plan.error(width)):
            encoded = plan.build(width, drawn)
            has_window = any(public.kind == Window.kind for public in plan.inputs)
            if _agrees(encoded, MAX_WINDOW_DISAGREEMENT if has_window else MAX_DISAGREEMENT):
                return encoded
    finest = _Plan(model, Resolution(FINEST, furthest))
    if math.isfinite(finest.error(MAX_WIDTH)):
        width = next(
            w for w in (64, *WIDE_WIDTHS) if finest.error(w) <= max(2 * finest.error(MAX_WIDTH), TIE)
        )
        encoded = finest.build(width, drawn)
        if _agrees(encoded, REFUSED_DISAGREEMENT):
            return encoded
    raise InputError(
        "No integer table follows this model closely: a column's spread is tiny beside its range.",
        "Declare tighter ranges, smooth the variances, or turn a PMML floor off with density_floor=0.",
    )


def _agrees(encoded: IntegerModel, share: float) -> bool:
    """Exact ties count only where no text is read: the source's own float noise decides those of words."""
    drawn = encoded.agreement()
    has_text = any(field.kind == "text" for field in encoded.schema.used_fields.values())
    return drawn.disagreements - encoded.broken_ties * has_text <= max(1, drawn.rows * share)
