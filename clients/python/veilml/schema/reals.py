"""A real value as numbers: its position on a grid and, for a Gaussian, that position's square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from veilml import tables
from veilml.schema import grids
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Field, Input, Unsigned, given
from veilml.schema.source import Source, refuse_missing
from veilml_core.errors import InputError
from veilml_core.shape import MAX_NUMBER_BITS

MAX_BITS = 48
_SMALL_BITS = 32  # up to here a position's square fits one machine word


@dataclass(frozen=True)
class Precision:
    """A signed position u is sent as the limbs of u + 2^(bits - 1), then those of the top bits of u^2."""

    bits: int
    square_bits: int = 0
    limb_bits: int = MAX_NUMBER_BITS

    def __post_init__(self) -> None:
        is_split_square = self.bits > _SMALL_BITS and self.square_bits
        if (
            not 2 <= self.bits <= MAX_BITS
            or not 8 <= self.limb_bits <= MAX_NUMBER_BITS
            or not 0 <= self.square_bits <= 2 * self.bits - 2
            or (is_split_square and (self.dropped or MAX_BITS % self.limb_bits))
        ):
            raise InputError("A number's bits, square_bits or limb_bits are out of range.")

    @property
    def dropped(self) -> int:
        """The low bits of the square that are rounded away."""
        return 2 * self.bits - 2 - self.square_bits

    def limbs(self, bits: int) -> list[tuple[int, int]]:
        """The first bit and the length of each limb of a number of so many bits."""
        return [(start, min(self.limb_bits, bits - start)) for start in range(0, bits, self.limb_bits)]


_VERSION_1 = {False: Precision(28, 40, 16), True: Precision(48, 94, 16)}  # by the schema's flag "wide"


@dataclass(frozen=True)
class Number(Input):
    """A real value in a range. Unless it is `required`, its first number says whether it is there."""

    kind = "number"

    source: Source
    low: float
    high: float
    precision: Precision
    whole: bool = False  # only whole values are taken, and the grid's step is 1
    required: bool = False

    def __post_init__(self) -> None:
        grids.check_range(self.low, self.high, self.columns[0])
        furthest = max(self.high - self.origin, self.origin - self.low) / self.step
        largest = 2 ** (self.precision.bits - 1) - 1
        if furthest > largest:
            raise InputError(f"The range of {self.columns[0]!r} is too tight for its size.", "Widen it.")
        square_bits, dropped = self.precision.square_bits, self.precision.dropped
        if square_bits and (largest**2 + (1 << dropped) // 2) >> dropped >= 1 << square_bits:
            raise InputError(f"The square of {self.columns[0]!r} has too few bits.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    @cached_property
    def step(self) -> float:
        return 1.0 if self.whole else grids.grid_step(self.high - self.low, self.precision.bits)

    @cached_property
    def origin(self) -> float:
        return self.step * math.floor((self.low + self.high) / 2 / self.step)

    @cached_property
    def bits(self) -> tuple[int, ...]:
        precision = self.precision
        limbs = precision.limbs(precision.bits) + precision.limbs(precision.square_bits)
        return (*([] if self.required else [1]), *(length for _, length in limbs))

    def read(self, batch: "tables.Batch", unknown: str) -> Floats:
        values = self.source.read(batch, unknown)
        self.source.check_range(batch, values, self.low, self.high)
        if self.required:
            refuse_missing(batch, np.isnan(values), self.columns)
        if self.whole and (broken := values > np.floor(values)).any():
            problem = "is not a whole number, as every value in training was"
            hint = "Correct it, or ask the model's owner to publish with --fractional, or fractional=True."
            raise batch.error(int(broken.argmax()), self.columns[0], problem, hint)
        return values

    def fields(self) -> list[Field]:
        return self.source.fields((self.low, self.high))

    def disclosure(self) -> str:
        what = "a whole number" if self.whole else "a date" if self.source.date else "a number"
        span = f"from {self.source.shown(self.low)} to {self.source.shown(self.high)}"
        return f"{what} {span}{self.source.disclosure()}"

    def to_json(self) -> dict[str, Any]:
        optional = given(whole=self.whole, required=self.required)
        return {**self.source.to_json(), "range": [self.low, self.high], **vars(self.precision), **optional}

    @classmethod
    def from_json(cls, document: Document) -> "Number":
        source, (low, high) = Source.from_json(document), document.span("range")
        if document.version == 1:
            return cls(source, low, high, _VERSION_1[document.is_wide])
        precision = Precision(*(document.take(key, int) for key in ("bits", "square_bits", "limb_bits")))
        whole, required = (document.take(key, bool, False) for key in ("whole", "required"))
        return cls(source, low, high, precision, whole, required)


class RealEncoder:
    """Encodes all of a schema's real values in a few array operations, whatever their precisions."""

    # Each value becomes these machine words, and each number is then some bits of one word.
    _PRESENT, _POSITION, _SQUARE, _SQUARE_TOP = range(4)

    def __init__(self, inputs: Sequence[Number]) -> None:
        def each(*values: Any) -> Any:
            return np.array(values)[:, None]

        self._low, self._high = each(*(n.low for n in inputs)), each(*(n.high for n in inputs))
        self._origin, self._step = each(*(n.origin for n in inputs)), each(*(n.step for n in inputs))
        self._offset = each(*(1 << n.precision.bits - 1 for n in inputs))
        self._dropped = each(*(n.precision.dropped if n.precision.square_bits else 0 for n in inputs))
        self._half = (1 << self._dropped) >> 1
        self._whole = np.flatnonzero([n.whole for n in inputs])
        self._required = np.flatnonzero([n.required for n in inputs])
        self._has_squares = any(n.precision.square_bits for n in inputs)
        self._large = np.flatnonzero([self._has_large_square(n.precision) for n in inputs])
        pieces = [(place, *piece) for place, number in enumerate(inputs) for piece in self._pieces(number)]
        self._places, self._words, starts, lengths = np.array(pieces).T
        self._starts, self._masks = starts[:, None], (1 << lengths[:, None]) - 1

    @staticmethod
    def _has_large_square(precision: Precision) -> bool:
        return precision.bits > _SMALL_BITS and precision.square_bits > 0

    def _pieces(self, number: Number) -> list[tuple[int, int, int]]:
        """The word, first bit and length of each of a value's numbers."""
        precision = number.precision
        pieces = [] if number.required else [(self._PRESENT, 0, 1)]
        pieces += [(self._POSITION, *limb) for limb in precision.limbs(precision.bits)]
        for start, length in precision.limbs(precision.square_bits):
            in_top = self._has_large_square(precision) and start >= MAX_BITS
            pieces.append(
                (self._SQUARE_TOP, start - MAX_BITS, length) if in_top else (self._SQUARE, start, length)
            )
        return pieces

    def accepts(self, values: Floats) -> bool:
        """Whether `Number.read` would take all of these [inputs, rows] values."""
        return not (
            ((values < self._low) | (values > self._high)).any()
            or (len(self._required) and np.isnan(values[self._required]).any())
            or (len(self._whole) and (values[self._whole] % 1 > 0).any())
        )

    def numbers(self, values: Floats) -> Unsigned:
        """[rows, numbers], from [inputs, rows] values that are NaN where missing."""
        present = values == values
        positions = np.where(present, grids.nearest((values - self._origin) / self._step), 0).astype(np.int64)
        words = np.empty((4, *positions.shape), np.int64)
        words[self._PRESENT] = present
        words[self._POSITION] = (positions + self._offset) * present
        if self._has_squares:
            words[self._SQUARE] = (positions * positions + self._half) >> self._dropped
        if len(self._large):  # up to 94 bits, as two halves of 48
            high, low = np.divmod(np.abs(positions[self._large]), 1 << 24)
            cross = 2 * high * low
            bottom = low * low + ((cross & 0xFFFFFF) << 24)
            words[self._SQUARE, self._large] = bottom
            words[self._SQUARE_TOP, self._large] = high * high + (cross >> 24) + (bottom >> MAX_BITS)
        numbers = words[self._words, self._places]
        numbers >>= self._starts
        numbers &= self._masks
        return numbers.T.astype(np.uint32, order="C")
