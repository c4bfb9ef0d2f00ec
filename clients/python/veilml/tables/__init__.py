"""The one reader of tables, for every command and the SDK, and the writer of results."""

from veilml.tables.batch import Batch, CellError
from veilml.tables.cells import CategoryMatcher, Cell, is_missing
from veilml.tables.faults import read_all
from veilml.tables.gaps import Gap, with_gaps
from veilml.tables.opening import open_table
from veilml.tables.output import CsvWriter
from veilml.tables.table import Table

__all__ = [
    "Batch",
    "CategoryMatcher",
    "Cell",
    "CellError",
    "CsvWriter",
    "Gap",
    "Table",
    "is_missing",
    "open_table",
    "read_all",
    "with_gaps",
]
