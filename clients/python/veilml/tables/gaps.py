"""Empty rows. They are never classified, but results keep their place, so that no label shifts."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Gap:
    """Empty rows that stand together, just above the row with the index `row`."""

    row: int
    count: int
    blank: bool  # lines without even a separator, which most programs do not count as rows


class EmptyRows:
    """The empty rows that a reader has passed and not yet given to a batch."""

    def __init__(self) -> None:
        self._runs: deque[tuple[range, bool]] = deque()

    def add(self, lines: range, *, blank: bool) -> None:
        if self._runs and self._runs[-1][0].stop == lines.start and self._runs[-1][1] == blank:
            lines = range(self._runs.pop()[0].start, lines.stop)
        self._runs.append((lines, blank))

    def take(self, lines: Sequence[int]) -> list[Gap]:
        """Those above any of the rows on these lines."""
        gaps = []
        while self._runs and self._runs[0][0].start < lines[-1]:
            run, blank = self._runs.popleft()
            gaps.append(Gap(bisect_left(lines, run.start), len(run), blank))
        return gaps


def fill_gaps(values: Sequence[Any], gaps: Iterable[Gap], row: list[Any], blank: list[Any]) -> list[Any]:
    """The values, with the items of `row` for each empty row and those of `blank` for each blank line."""
    filled: list[Any] = []
    start = 0
    for gap in gaps:
        if gap.row < len(values):
            filled += values[start : gap.row]
            filled += (blank if gap.blank else row) * gap.count
            start = gap.row
    filled += values[start:]
    return filled


def with_gaps(values: Sequence[Any], gaps: Iterable[Gap]) -> list[Any]:
    """The values, with None for each empty row."""
    return fill_gaps(list(values), gaps, [None], [])
