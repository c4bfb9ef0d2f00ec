"""Reading a labelled table for training: one pass to tell each column's kind, and one to load it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from veilml.schema import grids
from veilml.schema.document import Floats
from veilml.schema.tokenizer import TRAINING_TOKENIZER
from veilml.tables import Batch, Cell, Table, open_table, read_all
from veilml.tables.batch import factorise
from veilml.tables.cells import fold, listed, shown
from veilml.tables.header import numbered_name
from veilml.tables.records import RecordTable
from veilml.training import kinds
from veilml.training.categories import categorise
from veilml.training.columns import (
    CategoryColumn,
    Indices,
    NumberColumn,
    TextColumn,
    TrainingColumn,
)
from veilml.training.data import KINDS, Priors, TrainingData
from veilml_core.errors import InputError

Names = str | int | Iterable[str | int] | None
Span = tuple[float, float]
BATCH_CELLS = 1 << 19
# A word in only a row or two is often a name or a number, which every token holder would read.
MIN_WORD_ROWS, ROWS_TO_DROP_RARE_WORDS = 3, 200


def read_training_data(
    source: Any,
    label: str | int,
    *,
    kind: str = KINDS[0],
    priors: Priors = None,
    ignore: Names = (),
    categorical: Names = (),
    text: Names = (),
    max_words: int | None = None,
    min_word_rows: int | None = None,
    ranges: Mapping[str, Span] | None = None,
    as_category: Names = (),
    **table_options: Any,
) -> TrainingData:
    """docs/training.md explains the options."""
    if (kind := str(kind).lower().replace("_", "-")) not in KINDS:
        raise InputError(f"The kind of model must be {' or '.join(KINDS)}.")
    for option, number in (("--max-words", max_words), ("--min-word-rows", min_word_rows)):
        if number is not None and (number < 1 or not text):
            raise InputError(f"{option} takes a number from 1 up, and needs a column named with --text.")
    roles = {"--label": label, "--ignore": ignore, "--categorical": categorical, "--text": text}
    is_named = table_options.get("header", True) and not table_options.get("names")
    table = open_table(source, landmarks=_names(label) if is_named else (), **table_options)
    try:
        reader = _Reader(table, roles, ranges or {}, frozenset(_names(as_category)))
        return TrainingData(*reader.read(max_words, min_word_rows), reader.notes, kind, priors)
    finally:
        if table is not source:
            table.close()


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return list(map(str, [names] if isinstance(names, str | int | np.integer) else names))


def _resolve(table: Table, name: str) -> str:
    """The table's own spelling. Without a header, a column can also be given by its number."""
    numbered = table.names[0] == numbered_name(0) and table.names[-1] == numbered_name(len(table.names) - 1)
    if numbered and re.fullmatch("[0-9]{1,6}", name) and not table.header.find(name):
        name = numbered_name(int(name) - 1)
    return table.names[table.position(name)]


class _Spellings:
    """The distinct cells of a column, gathered over batches."""

    def __init__(self) -> None:
        self.cells: dict[Cell, int] = {}
        self.parts: list[Indices] = []

    def add(self, cells: Sequence[Cell], codes: Indices) -> None:
        places = [self.cells.setdefault(cell, len(self.cells)) for cell in cells]
        self.parts.append(np.array(places, np.intp)[codes])


class _Reader:
    def __init__(
        self, table: Table, roles: Mapping[str, Names], ranges: Mapping[str, Span], kept: frozenset[str]
    ) -> None:
        self.table = table
        self.kept = kept
        self.notes: list[str] = []
        self.dates: set[str] = set()
        self.roles: dict[str, str] = {}
        for role, names in roles.items():
            for name in _names(names):
                for column in self._columns_called(name, role):
                    first = self.roles.setdefault(column, role)
                    if first != role and (first, role) != ("--label", "--categorical"):
                        raise InputError(f"Column {shown(column)} is given for both {first} and {role}.")
        self.label = next(iter(self.roles))
        self.ranges = {
            _resolve(table, str(name)): grids.declared_range(span, name) for name, span in ranges.items()
        }
        self.inputs = [name for name in table.names if self.roles.get(name) not in ("--label", "--ignore")]
        table.require(self.inputs)

    def _columns_called(self, name: str, role: str) -> list[str]:
        """Ignoring a name that several columns share ignores them all."""
        if role == "--ignore" and (positions := self.table.header.find(name)):
            return [self.table.names[position] for position in positions]
        return [_resolve(self.table, name)]

    def _batches(self) -> Iterable[Batch]:
        return self.table.batches(max(256, BATCH_CELLS // len(self.table.names)))

    def _numeric_columns(self) -> list[str]:
        undecided = [name for name in self.inputs if name not in self.roles and name not in self.table.coded]
        censuses = [kinds.Census(name, self.kept) for name in undecided]
        for batch in self._batches() if censuses else ():
            for census in censuses:
                census.add(batch)
        self.dates = {census.name for census in censuses if census.is_dates}
        return [census.name for census in censuses if census.is_numeric or census.is_dates]

    def read(
        self, max_words: int | None, min_word_rows: int | None
    ) -> tuple[CategoryColumn, list[TrainingColumn]]:
        numbers: dict[str, list[Floats]] = {name: [] for name in self._numeric_columns()}
        messages: dict[str, list[str]] = {name: [] for name, role in self.roles.items() if role == "--text"}
        others = [name for name in (self.label, *self.inputs) if name not in numbers and name not in messages]
        spellings = {name: _Spellings() for name in others}
        if stray := [name for name in self.ranges if name not in numbers]:
            raise InputError(f"A range is given for {listed(stray)}, which is no numeric input of the model.")
        lines: list[Indices] = []
        for batch in self._batches():
            lines.append(np.array(batch.lines))
            self._refuse_second_header(batch)
            for name, gathered in spellings.items():
                gathered.add(*batch.distinct(name))
            for parts, part in zip(numbers.values(), self._all_numbers(batch, list(numbers)), strict=True):
                parts.append(part)
            for name, texts in messages.items():
                texts += batch.texts(name)
        if not lines:
            raise InputError(f"There are no rows to train on in {self.table.source}.")
        label, rows = self._labelled(spellings[self.label], np.concatenate(lines))
        columns: list[TrainingColumn | None] = []
        for name in self.inputs:
            if name in numbers:
                columns.append(self._number_column(name, np.concatenate(numbers.pop(name))[rows]))
            elif name in messages:
                texts = list(map(messages[name].__getitem__, rows.tolist()))
                columns.append(self._text_column(name, texts, max_words, min_word_rows))
            else:
                columns.append(self._category_column(name, spellings.pop(name), rows))
        if not any(columns):
            raise InputError(f"Besides the label, {self.table.source} has no column to learn from.")
        return label, [column for column in columns if column]

    def _refuse_second_header(self, batch: Batch) -> None:
        """Files that were joined end to end would otherwise gain a class named after the label."""
        cells, codes = batch.distinct(self.label)
        for code, cell in enumerate(cells):
            if isinstance(cell, str) and fold(cell) == fold(self.label):
                row = int((codes == code).argmax())
                if all(fold(str(batch.column(name)[row])) == fold(name) for name in self.inputs):
                    raise InputError(f"{batch.where(row)} repeats the header.", "Remove it.")

    def _all_numbers(self, batch: Batch, names: list[str]) -> list[Floats]:
        try:
            return read_all(batch, [partial(self._numbers, name=name) for name in names])
        except InputError as error:
            hint = f"{error.hint} If the column holds categories, name it with --categorical."
            raise InputError(error.message, hint.strip()) from None

    def _numbers(self, batch: Batch, name: str) -> Floats:
        numbers = batch.dates(name) if name in self.dates else batch.numbers(name)
        low, high = self.ranges.get(name, (-1e100, 1e100))
        if (outside := (numbers < low) | (numbers > high)).any():
            raise batch.error(int(outside.argmax()), name, f"is outside the range {low:g} to {high:g}")
        return numbers

    def _categorise(self, name: str, spellings: _Spellings, rows: Indices | slice) -> CategoryColumn:
        codes, untyped = np.concatenate(spellings.parts)[rows], isinstance(self.table, RecordTable)
        return categorise(
            name, list(spellings.cells), codes, kept=self.kept, untyped=untyped, notes=self.notes
        )

    def _labelled(self, spellings: _Spellings, lines: Indices) -> tuple[CategoryColumn, Indices]:
        every = self._categorise(self.label, spellings, slice(None))
        rows, left_out = np.flatnonzero(every.codes >= 0), lines[every.codes < 0]
        if not len(rows):
            raise InputError(f"Column {shown(self.label)} of {self.table.source} holds no labels.")
        if len(left_out):
            count = (
                "1 row has no label and is"
                if len(left_out) == 1
                else f"{len(left_out):,} rows have no label and are"
            )
            self.notes.append(
                f"{count} left out: {self.table.row_word.lower()} {listed(left_out.tolist(), 5)}."
            )
        label = CategoryColumn(self.label, every.values, every.codes[rows])
        kinds.check_label(label)
        if len(label.values) == 1:
            self.notes.append(
                f"Every row has the label {shown(label.values[0])}, so every answer will be that."
            )
        return label, rows

    def _left_out(self, name: str, *, empty: bool) -> bool:
        """pandas and R write their row numbers as a first column with no name."""
        is_index = (
            name == self.table.names[0] and name in self.table.header.unnamed and name not in self.roles
        )
        if empty or is_index:
            self.notes.append(f"Column {shown(name)} has no {'values' if empty else 'name'} and is left out.")
        return empty or is_index

    def _number_column(self, name: str, numbers: Floats) -> NumberColumn | None:
        if self._left_out(name, empty=bool(np.isnan(numbers).all())):
            return None
        if name not in self.dates and kinds.looks_like_id(name, numbers):
            self.notes.append(
                f"Column {shown(name)} looks like an id. If it is one, leave it out with --ignore."
            )
        return NumberColumn(name, numbers, self.ranges.get(name), name in self.dates)

    def _category_column(self, name: str, spellings: _Spellings, rows: Indices) -> CategoryColumn | None:
        column = self._categorise(name, spellings, rows)
        if self._left_out(name, empty=not column.values):
            return None
        if name not in self.roles:
            kinds.check_category(column)
        if "NA" in spellings.cells and "NA" not in self.kept:
            self.notes.append(
                f"'NA' in column {shown(name)} is missing. If it is a value, pass --as-category NA."
            )
        return column

    def _text_column(
        self, name: str, messages: list[str], max_words: int | None, min_rows: int | None
    ) -> TextColumn:
        split = list(map(TRAINING_TOKENIZER.split, messages))
        words, codes = factorise(list(chain.from_iterable(split)))
        if not words:
            raise InputError(f"Column {shown(name)} holds no words of two or more letters or digits.")
        order = sorted(range(len(words)), key=words.__getitem__)
        owners = np.repeat(np.arange(len(split)), list(map(len, split)))
        min_rows = min_rows or (MIN_WORD_ROWS if len(messages) >= ROWS_TO_DROP_RARE_WORDS else 1)
        column = TextColumn(
            name, messages, sorted(words), np.argsort(order)[codes], owners, max_words, min_rows
        )
        size = len(column.counted(np.arange(len(messages)))[0])
        rare = f"Words found in fewer than {min_rows} rows are left out. " if min_rows > 1 else ""
        self.notes.append(
            f"Every holder of the token can read the vocabulary of {shown(name)}: {size:,} words, with any "
            f"names and numbers among them. {rare}--min-word-rows and --max-words change what is kept."
        )
        return column
