"""A model as the protocol sees it: an integer table, and rows that pick and scale its lines."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from veilml_core.errors import InputError, Reason

MAX_CLASSES = 1024
MAX_WIDTH = 128
MAX_NUMBER_BITS = 32
MAX_TERMS = 1 << 19
MAX_ROW_BITS = 1 << 22  # one OT each
MAX_TABLE_BITS = 1 << 29


@dataclass(frozen=True)
class Shape:
    """The public outline of a table W over the integers modulo 2^width.

    W has a column for each class but the first, which scores 0. Its lines are the bias, then entries
    1 and up of each choice (entry 0 adds nothing), then one line for each number. A row's scores are
    the bias, plus its chosen entries, plus its numbers times their lines. The highest score wins, and
    the lowest class on a tie. Any two scores of a row must differ by less than 2^(width - 1).
    """

    classes: int
    width: int
    choices: tuple[int, ...] = ()  # entries of each choice
    numbers: tuple[int, ...] = ()  # bits of each number
    max_length: int = 0  # if not 0, no row's numbers have a greater Euclidean length

    def __post_init__(self) -> None:
        if self.classes > MAX_CLASSES or len(self.choices) + len(self.numbers) > MAX_TERMS:
            limits = f"{MAX_CLASSES} classes and {MAX_TERMS} terms"
            raise InputError(f"A model may have at most {limits}.", reason=Reason.TOO_LARGE)
        if (
            self.classes < 1
            or not 8 <= self.width <= MAX_WIDTH
            or min(self.choices, default=2) < 2
            or not 1 <= min(self.numbers, default=1) <= max(self.numbers, default=1) <= MAX_NUMBER_BITS
        ):
            raise InputError("The model's shape is out of range.", reason=Reason.MALFORMED_MESSAGE)
        if sum(self.numbers) > MAX_ROW_BITS:
            raise InputError(
                f"A row's numbers may have at most {MAX_ROW_BITS} bits.", reason=Reason.TOO_LARGE
            )
        if self.lines * max(self.columns, 1) * self.width > MAX_TABLE_BITS:
            limit = f"{MAX_TABLE_BITS >> 23} MiB"
            raise InputError(f"The model's integer table is larger than {limit}.", reason=Reason.TOO_LARGE)

    @cached_property
    def lines(self) -> int:
        return 1 + sum(self.choices) - len(self.choices) + len(self.numbers)

    @cached_property
    def first_lines(self) -> tuple[int, ...]:
        """For each choice, the line of its entry 1."""
        return tuple(accumulate((entries - 1 for entries in self.choices), initial=1))[:-1]

    @cached_property
    def squared_row_length(self) -> int:
        """A bound on the sum of the squares of all that a row multiplies the table's lines by."""
        by_bits = sum(((1 << bits) - 1) ** 2 for bits in self.numbers)
        return 1 + len(self.choices) + min(by_bits, self.max_length**2 or by_bits)

    @property
    def columns(self) -> int:
        return self.classes - 1


@dataclass(frozen=True, repr=False)
class SparseNumbers:
    """Numbers [rows, count] that are mostly zero, such as word counts, in compressed sparse row form.

    Row i holds `values[starts[i] : starts[i + 1]]`, at distinct positions given by `terms`.
    """

    starts: NDArray[np.intp]
    terms: NDArray[np.intp]
    values: NDArray[np.uint32]
    count: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, span: slice) -> "SparseNumbers":
        first, stop, _ = span.indices(len(self))
        starts = self.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        return SparseNumbers(starts - starts[0], self.terms[entries], self.values[entries], self.count)

    def row_of_each_value(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def dense(self) -> NDArray[np.uint32]:
        numbers = np.zeros((len(self), self.count), np.uint32)
        numbers[self.row_of_each_value(), self.terms] = self.values
        return numbers


@dataclass(frozen=True)
class Rows:
    """A user's rows, encoded for one shape."""

    choices: NDArray[np.uint32] = field(repr=False)  # [rows, len(shape.choices)]
    numbers: NDArray[np.uint32] | SparseNumbers = field(repr=False)  # [rows, len(shape.numbers)]

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, span: slice) -> "Rows":
        return Rows(self.choices[span], self.numbers[span])

    @cached_property
    def dense_numbers(self) -> NDArray[np.uint32]:
        return self.numbers.dense() if isinstance(self.numbers, SparseNumbers) else self.numbers
