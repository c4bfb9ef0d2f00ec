"""Column names: finding the header among a file's first rows, and matching the names that are wanted."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from veilml.tables.cells import as_text, fold, listed, shown
from veilml.tables.notation import readings
from veilml_core.errors import InputError

Row = Sequence[Any]
HEADER_SEARCH_ROWS = 50
_WORD_JOINT = re.compile(r"(?<=[^\W_])[_.-](?=[^\W_])")
_LOOSE_JOINT = re.compile(r"(?<!\d) +| +(?!\d)")  # 1 2 and 12 stay apart
_BRACKETS = str.maketrans("()[]", "    ")
_STORED_INDEX = re.compile(r"__index_level_\d+__")
_ONCE_UNNAMED = re.compile(r"Unnamed: \d+(?:\.\d+)?")  # what pandas calls a column that had no name
SPACES_HINT = "If spaces separate its columns, pass --separator space."
NO_HEADER_HINT = "If it has no header row, pass --no-header, or name its columns with --names."


def numbered_name(position: int) -> str:
    return f"column{position + 1}"


def name_key(name: str) -> str:
    """What "Sepal Length", "sepal_length" and R's "Sepal.Length" share."""
    return _WORD_JOINT.sub(" ", fold(name))


def loose_key(name: str) -> str:
    """What "sepal length (cm)", "sepal_length_cm" and "SepalLengthCm" share."""
    return _LOOSE_JOINT.sub("", name_key(name).translate(_BRACKETS))


def without_stored_index(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """pandas stores a frame's unnamed index beside its columns. Only a model fitted to one gets it."""
    return [name for name in names if name in wanted or not _STORED_INDEX.fullmatch(name)]


class Header:
    """A table's names. A column with no name of its own is called column1, column2 and so on."""

    def __init__(self, cells: Row) -> None:
        texts = list(map(as_text, cells))
        self.names = tuple(text or numbered_name(position) for position, text in enumerate(texts))
        self.unnamed = frozenset(
            name
            for name, text in zip(self.names, texts, strict=True)
            if not text or _ONCE_UNNAMED.fullmatch(text)
        )
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._exact.setdefault(name, []).append(position)
            self._folded.setdefault(name_key(name), []).append(position)

    def find(self, name: str) -> list[int]:
        """The positions of the columns that fit the name best."""
        close = self._exact.get(name) or self._exact.get(name.strip()) or self._folded.get(name_key(name))
        return close or self._loose.get(loose_key(name), [])

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(loose_key(name), []).append(position)
        return positions

    def positions(self, wanted: Sequence[str], source: str) -> list[int]:
        found = list(map(self.find, wanted))
        if not all(found):
            raise self._absent(wanted, source)
        owners: dict[int, str] = {}
        for name, (position, *others) in zip(wanted, found, strict=True):
            if others:
                raise InputError(
                    f"Columns {position + 1} and {others[0] + 1} of {source} are both named {shown(name)}.",
                    "Rename or remove one of them.",
                )
            rival = owners.setdefault(position, name)
            if rival != name:
                raise InputError(
                    f"Column {position + 1} of {source} could be {shown(rival)} or {shown(name)}.",
                    "Give each its own column, spelt exactly so.",
                )
        return [positions[0] for positions in found]

    def _absent(self, wanted: Sequence[str], source: str) -> InputError:
        absent = [name for name in wanted if not self.find(name)]
        message = f"There is no column {listed(absent)} in {source}, which has {listed(self.names)}."
        hints = [f"The columns expected are {listed(wanted, 100)}."]
        if len(self.names) == 1 and " " in self.names[0]:
            hints.append(SPACES_HINT)
        if len(absent) == len(wanted):
            hints.append(NO_HEADER_HINT)
        return InputError(message, " ".join(hints))


@lru_cache(maxsize=16)
def header_of(names: tuple[str, ...]) -> Header:
    """Rows that arrive one at a time have the same names each time."""
    return Header(names)


def positional_names(width: int, wanted: Sequence[str], given: Sequence[str], source: str) -> tuple[str, ...]:
    """Names for data that has none."""
    if given:
        if len(given) != width:
            message = f"{len(given)} names were given for the {width} columns of {source}."
            raise InputError(message, SPACES_HINT if width == 1 else None)
        return tuple(given)
    if len(wanted) == width and not wanted[0].startswith("column"):
        return tuple(wanted)
    numbered = tuple(map(numbered_name, range(width)))
    if set(wanted) <= set(numbered):
        return numbered
    if len(wanted) == width:
        return tuple(wanted)
    raise InputError(
        f"There are {width} unnamed columns in {source}, "
        f"and {len(wanted)} are expected: {listed(wanted, 100)}.",
        "Give exactly those, in that order, or name every column with --names."
        + (f" {SPACES_HINT}" if width == 1 else ""),
    )


def extent(row: Row) -> int:
    """A row's length without the empty cells at its end."""
    end = len(row)
    while end and not as_text(row[end - 1]):
        end -= 1
    return end


def usual(sizes: Sequence[int]) -> int:
    """The commonest size, and of equally common ones the last."""
    return Counter(reversed(sizes)).most_common(1)[0][0]


def count_matches(row: Row, wanted: frozenset[str]) -> int:
    return len(wanted.intersection(map(loose_key, map(as_text, row))))


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The header's index among rows that are not empty, and how many wanted names it has.

    Titles and export details are narrower than the table below them, and lack its names.
    """
    rows = rows[:HEADER_SEARCH_ROWS]
    extents = list(map(extent, rows))
    width = usual(extents)
    keys = frozenset(map(loose_key, wanted))
    matches = []
    for index, row in enumerate(rows if keys else ()):
        matches.append(count_matches(row, keys))
        if matches[-1] == len(keys) and extents[index] >= width:
            return index, len(keys)
    if any(matches):
        return matches.index(max(matches)), max(matches)
    for index, row in enumerate(rows):
        filled = sum(map(bool, map(as_text, row)))
        if extents[index] >= width and filled >= width - 1:  # an index column often has no name
            return index, 0
    return 0, 0


def check_is_header(row: Row, landmarks: Sequence[str], source: str) -> None:
    """A row of numbers must not be lost as a header, unless it counts up or holds a word that is wanted."""
    texts = [text for text in map(as_text, row) if text]
    numbers = [min(values.values()) for values in map(readings, texts) if values]
    words = frozenset(loose_key(name) for name in landmarks if not readings(name))
    counts_up = len(numbers) > 2 and all(later == earlier + 1 for earlier, later in pairwise(numbers))
    if 2 * len(numbers) > len(texts) and not (counts_up or count_matches(row, words)):
        message = f"The first row of {source} holds numbers, not names: {listed(texts)}."
        raise InputError(message, NO_HEADER_HINT)
