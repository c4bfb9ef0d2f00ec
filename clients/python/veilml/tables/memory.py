"""Rows that are already in memory: lists, dicts, arrays, sparse matrices and data frames.

pandas and SciPy objects are known by their methods, so that neither is imported for a plain list.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from veilml.tables.batch import Batch, Column, flat_batch
from veilml.tables.header import header_of, positional_names, without_stored_index
from veilml.tables.table import Options, Table
from veilml_core.errors import InputError

SOURCE = "the data"
SMALL_FRAME_ROWS = 64
_NUMERIC_KINDS = "biuf"

Cutter = Callable[[Table, range, slice], Batch]


class MemoryTable(Table):
    def __init__(self, names: Iterable[object], count: int, cut: Cutter, options: Options) -> None:
        super().__init__(SOURCE, header_of(tuple(map(str, names))), options)
        self._count = count
        self._cut = cut

    def _batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, self._count, size):
            end = min(start + size, self._count)
            yield self._cut(self, range(start + 1, end + 1), slice(start, end))


def _by_position(width: int, options: Options) -> tuple[str, ...]:
    if not width:
        raise InputError("The rows have no columns.")
    return positional_names(width, options.columns, options.names, SOURCE)


def _is_sequence(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _from_array(array: Any, names: Iterable[object], options: Options) -> Table:
    def cut(table: Table, lines: range, rows: slice) -> Batch:
        block = array[rows]
        if hasattr(block, "toarray"):
            block = block.toarray()
        if block.dtype.kind in _NUMERIC_KINDS and not hasattr(block, "mask"):
            block = np.asarray(block)
            return Batch(table, lines, block.T.__getitem__, block)
        return flat_batch(table, lines, list(chain.from_iterable(block.tolist())))

    return MemoryTable(names, array.shape[0], cut, options)


def _frame_column(frame: Any, position: int) -> Column:
    column = frame.iloc[:, position]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in _NUMERIC_KINDS:
        return column.to_numpy()
    return column.astype(object).tolist()


def _from_frame(frame: Any, options: Options) -> Table:
    table = _frame_table(frame, options)
    if not options.columns:  # only training asks, and it is too slow for one row
        kinds = zip(table.names, frame.dtypes, strict=True)
        table.coded = frozenset(name for name, kind in kinds if kind.name == "category")
    return table


def _frame_table(frame: Any, options: Options) -> Table:
    names = frame.columns.tolist()
    unnamed = names == list(range(len(names))) and not set(options.landmarks) <= set(map(str, names))
    if unnamed or options.names:
        names = _by_position(len(names), options)
    if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":  # so no number changed its type
        return _from_rows([row.tolist()], names, options)
    if len(frame) <= SMALL_FRAME_ROWS:  # one call to pandas costs more than all these cells
        return _from_array(frame.to_numpy(dtype=object), names, options)
    kind, *others = set(frame.dtypes) or [None]
    if not others and isinstance(kind, np.dtype) and kind.kind in _NUMERIC_KINDS:
        return _from_array(frame.to_numpy(), names, options)

    def cut(table: Table, lines: range, rows: slice) -> Batch:
        return Batch(table, lines, partial(_frame_column, frame.iloc[rows]))

    return MemoryTable(names, len(frame), cut, options)


def _from_rows(rows: Sequence[Any], names: Sequence[object], options: Options) -> Table:
    def cut(table: Table, lines: range, part: slice) -> Batch:
        return flat_batch(table, lines, list(chain.from_iterable(rows[part])))

    return MemoryTable(names, len(rows), cut, options)


def _from_lists(rows: Sequence[Any], options: Options) -> Table:
    width = len(rows[0])
    if not set(map(type, rows)) <= {list, tuple} or set(map(len, rows)) != {width}:
        for number, row in enumerate(rows, 1):
            if not _is_sequence(row) or isinstance(row, Mapping) or len(row) != width:
                raise InputError(f"Row {number} of {SOURCE} is not a list of {width} cells, as row 1 is.")
    names = getattr(rows[0], "_fields", None) or _by_position(width, options)
    return _from_rows(rows, names, options)


def _dict_column(rows: Sequence[Any], lines: range, keys: list[Any], position: int) -> Column:
    try:
        return list(map(itemgetter(keys[position]), rows))
    except (LookupError, TypeError):
        pass
    cells = []
    for line, row in zip(lines, rows, strict=True):
        if not hasattr(row, "keys"):
            raise InputError(f"Row {line} of {SOURCE} is not a dict, as row 1 is.")
        own = list(row.keys())
        [found] = header_of(tuple(map(str, own))).positions([str(keys[position])], f"row {line}")
        cells.append(row[own[found]])
    return cells


def _from_dicts(rows: Sequence[Any], options: Options) -> Table:
    keys = list(rows[0].keys())

    def cut(table: Table, lines: range, part: slice) -> Batch:
        return Batch(table, lines, partial(_dict_column, rows[part], lines, keys))

    return MemoryTable(keys, len(rows), cut, options)


def _from_mapping(mapping: Mapping[Any, Any], options: Options) -> Table:
    """One row, or whole columns by name."""
    if not mapping or not all(map(_is_sequence, mapping.values())):
        return _from_rows([list(mapping.values())], list(mapping), options)
    columns = [list(cells.values() if isinstance(cells, Mapping) else cells) for cells in mapping.values()]
    if len(set(map(len, columns))) > 1:
        raise InputError(f"The columns of {SOURCE} differ in length.")

    def cut(table: Table, lines: range, part: slice) -> Batch:
        return Batch(table, lines, lambda position: columns[position][part])

    return MemoryTable(mapping, len(columns[0]), cut, options)


def _from_sequence(rows: Sequence[Any], options: Options) -> Table:
    if not rows:
        return _from_rows(rows, options.names or options.columns, options)
    if hasattr(rows[0], "keys"):
        return _from_dicts(rows, options)
    if _is_sequence(rows[0]):
        return _from_lists(rows, options)
    one_row = len(options.names or options.columns) > 1
    return _from_lists([rows] if one_row else list(zip(rows)), options)


def open_memory(data: Any, options: Options) -> Table:
    if isinstance(data, list | tuple):
        return _from_sequence(data, options)
    if isinstance(data, Mapping):
        return _from_mapping(data, options)
    if hasattr(data, "iloc"):
        if data.ndim == 2:
            return _from_frame(data, options)
        if len(options.columns) > 1 and data.index.inferred_type == "string":  # one row of a frame
            return _from_rows([data.tolist()], data.index.tolist(), options)
        return _from_sequence(data.tolist(), options)
    if hasattr(data, "__arrow_c_stream__"):  # Arrow, Polars and the like, whose columns have names
        import pyarrow

        columns = pyarrow.table(data).to_pydict()
        names = without_stored_index(list(columns), options.columns)
        return _from_mapping({name: columns[name] for name in names}, options)
    if hasattr(data, "__array__") or hasattr(data, "tocsr"):
        array = data.tocsr() if hasattr(data, "tocsr") else np.asanyarray(data)
        if array.dtype.names:
            return _from_mapping({name: array[name] for name in array.dtype.names}, options)
        if array.ndim == 1:
            array = array.reshape((1, -1) if len(options.columns) > 1 and array.size else (-1, 1))
        if array.ndim != 2:
            raise InputError(f"An array of rows has 2 dimensions, and this one has {array.ndim}.")
        return _from_array(array, _by_position(array.shape[1], options), options)
    if isinstance(data, Iterable) and not isinstance(data, bytes | bytearray | set | frozenset):
        return _from_sequence(list(data), options)
    raise InputError(
        f"Cannot read rows from a value of type {type(data).__name__}.",
        "Give a path, an open file, a DataFrame, a 2-D array, or a list of lists or dicts.",
    )
