"""An owner's table, checked against a job's columns and bounds on the owner's machine."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.tables import Batch, Table, open_table
from veilml.tables.cells import as_text, shown
from veilml_common.jobs import Column, Terms
from veilml_core.clustering.setting import MAX_CELLS
from veilml_core.errors import InputError, Reason

Floats = NDArray[np.float64]

FEW_STEPS = 1000  # under this, rounding can move a centroid by over 5e-4 of the rows' real range
_BATCH_CELLS = 1 << 18


@contextmanager
def opened(source: Any, columns: Sequence[Column], **table_options: Any) -> Iterator[Table]:
    """A table that has these columns. One that was already open stays open."""
    table = open_table(source, columns=[column.name for column in columns], **table_options)
    with nullcontext() if table is source else table:
        yield table


def read_rows(source: Any, columns: Sequence[Column], **table_options: Any) -> Floats:
    """[row, column]. The first value that is missing or out of bounds is an error."""
    parts: list[Floats] = []
    cells = 0
    with opened(source, columns, **table_options) as table:
        for batch in table.batches(_BATCH_CELLS // max(16, len(columns))):
            parts.append(_checked(batch, columns))
            if (cells := cells + parts[-1].size) > MAX_CELLS:
                message = f"A job takes at most {MAX_CELLS:,} values, and {table.source} has more."
                raise InputError(message, "Use fewer rows or columns.", Reason.TOO_LARGE)
        if not cells:
            raise InputError(f"There are no rows in {table.source}.")
    return np.concatenate(parts)


def _checked(batch: Batch, columns: Sequence[Column]) -> Floats:
    values = batch.matrix([column.name for column in columns])
    inside = (values >= [column.low for column in columns]) & (values <= [column.high for column in columns])
    if inside.all():
        return values
    row, place = map(int, np.argwhere(~inside)[0])
    column = columns[place]
    if np.isnan(values[row, place]):
        problem = f"{batch.where(row)}, column {shown(column.name)}: the value is missing."
        raise InputError(problem, "k-means needs every value: fill it in, or leave the row out.")
    problem = f"is outside the job's bounds, {column.low:.15g} to {column.high:.15g}"
    raise batch.error(row, column.name, problem, "Correct it, or propose a job with wider bounds.")


def ids_digest(table: Table, ids: Any, rows: int) -> bytes:
    """Of the row ids in order. `ids` is a column's name, or the ids themselves."""
    if isinstance(ids, str):
        table.require([ids])
        texts = [text for batch in table.batches() for text in batch.texts(ids)]
    else:
        texts = list(map(as_text, ids))
    if len(texts) != rows:
        raise InputError(f"There are {len(texts):,} ids for {rows:,} rows.")
    if "" in texts:
        raise InputError(f"Row {texts.index('') + 1} of {table.source} has no id.")
    return hashlib.sha256(json.dumps(texts).encode()).digest()


def coarse_columns(terms: Terms, positions: list[int], values: Floats) -> list[str]:
    """A warning for each column whose bounds are so loose that its values fall on few points of the grid."""
    warnings = []
    for place, own in zip(positions, values.T, strict=True):
        column, step = terms.columns[place], terms.grid.steps[place]
        if 0 < (steps := np.ptp(own) / step) < min(FEW_STEPS, terms.grid.top / 8):
            warnings.append(
                f"Your values of {shown(column.name)} cover only {steps:.0f} steps of the job's grid, as "
                f"they are rounded to {step:.3g}. Tighter bounds or more bits would be more accurate."
            )
    return warnings
