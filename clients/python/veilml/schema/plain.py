"""A short cut for a few clean rows in a list or an array, which saves opening a table.

Each encoder gives None for anything out of the ordinary, and `Schema.encode` then judges it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from veilml.schema.choices import Category
from veilml.schema.reals import Number, RealEncoder
from veilml.schema.text import Message
from veilml_core.shape import Rows


class PlainMessages:
    def __init__(self, text: Message) -> None:
        self._text = text

    def encode(self, messages: list[Any]) -> Rows | None:
        if not all(isinstance(message, str) for message in messages):
            return None
        values = self._text.values_of(messages)
        if not self._text.within_limit(values):
            return None
        return Rows(np.empty((len(messages), 0), np.uint32), self._text.numbers(values))


class PlainCells:
    def __init__(
        self, columns: Sequence[str], categories: Sequence[Category], numbers: Sequence[Number]
    ) -> None:
        place = {name: n for n, name in enumerate(columns)}
        self._width = len(columns)
        self._categories = [(place[category.column], _Entries(category)) for category in categories]
        self._number_places = [place[number.columns[0]] for number in numbers]
        self._reals = RealEncoder(numbers) if numbers else None

    def encode(self, rows: list[Any]) -> Rows | None:
        if any(type(row) not in (list, tuple) or len(row) != self._width for row in rows):
            return None
        try:
            chosen = [[entries[row[place]] for place, entries in self._categories] for row in rows]
            choices = np.array(chosen, dtype=np.uint32)
            if self._reals is None:
                return Rows(choices, choices[:, :0])
            cells = [row[place] for place in self._number_places for row in rows]
            if not set(map(type, cells)) <= {float, int, np.float64}:
                return None
            values = np.array(cells, dtype=np.float64).reshape(-1, len(rows))
        except (KeyError, TypeError, OverflowError):
            return None
        return Rows(choices, self._reals.numbers(values)) if self._reals.accepts(values) else None


class _Entries(dict[Any, int]):
    """Cell to entry. It holds the exact values, and asks the category about any other spelling."""

    def __init__(self, category: Category) -> None:
        super().__init__((value, n) for n, value in enumerate(category.values, 1))
        self._category = category

    def __missing__(self, cell: Any) -> int:
        category = self._category
        entry = category.entry(cell) if type(cell) in (str, int, float, type(None)) else None
        if entry is None or entry > len(category.values) or (entry == 0 and category.required):
            raise KeyError
        return entry
