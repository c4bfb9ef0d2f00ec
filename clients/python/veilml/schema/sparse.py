"""Rows of which only the few values that are not zero are held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from veilml.schema.document import Floats
from veilml.schema.inputs import Entries, Unsigned
from veilml_core.shape import SparseNumbers


@dataclass(frozen=True, repr=False)
class Sparse:
    """Real values [height, width], in order of row and then of term."""

    rows: Entries
    terms: Entries
    values: Floats
    height: int
    width: int

    def __len__(self) -> int:
        return self.height

    @classmethod
    def summed(cls, rows: Entries, terms: Entries, values: Floats | None, height: int, width: int) -> Self:
        """Adds up the values that share a row and a term. Without values, it counts them."""
        if values is None:
            places, sums = np.unique(rows * width + terms, return_counts=True)
        else:
            places, groups = np.unique(rows * width + terms, return_inverse=True)
            sums = np.bincount(groups, values, len(places))
        return cls(places // width, places % width, sums.astype(np.float64), height, width)

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def row_sums(self, values: Floats) -> Floats:
        """The sum over each value's own row."""
        return np.asarray(np.bincount(self.rows, values, self.height), np.float64)[self.rows]

    def row_maxima(self, values: Floats) -> Floats:
        maxima = np.zeros(self.height)
        np.maximum.at(maxima, self.rows, values)
        return maxima[self.rows]

    def as_numbers(self) -> SparseNumbers:
        """The values must be whole."""
        kept = self.values > 0
        starts = np.searchsorted(self.rows[kept], np.arange(self.height + 1))
        return SparseNumbers(starts, self.terms[kept], self.values[kept].astype(np.uint32), self.width)

    def __matmul__(self, table: Floats) -> Floats:
        return sum_lines(self.rows, self.terms, self.values, self.height, table)


def sum_lines(rows: Entries, terms: Entries, values: NDArray[Any], height: int, table: NDArray[Any]) -> Any:
    """[height, classes]: each row's values times their terms' lines, in the table's own type."""
    sums = np.zeros((height, table.shape[1]), table.dtype)
    for place, column in enumerate(table.T):
        np.add.at(sums[:, place], rows, values * column[terms])
    return sums


def side_by_side(parts: Sequence[Unsigned | SparseNumbers]) -> SparseNumbers:
    rows, terms, values, count = [], [], [], 0
    for part in parts:
        if isinstance(part, SparseNumbers):
            part_rows, part_terms, part_values, width = (
                part.row_of_each_value(),
                part.terms,
                part.values,
                part.count,
            )
        else:
            part_rows, part_terms = np.nonzero(part)
            part_values, width = part[part_rows, part_terms], part.shape[1]
        rows.append(part_rows)
        terms.append(part_terms + count)
        values.append(part_values)
        count += width
    all_rows = np.concatenate(rows)
    order = np.argsort(all_rows, kind="stable")
    starts = np.searchsorted(all_rows[order], np.arange(len(parts[0]) + 1))
    return SparseNumbers(starts, np.concatenate(terms)[order], np.concatenate(values)[order], count)
