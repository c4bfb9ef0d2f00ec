"""Where each owner's share lies in the pooled table [line, row] that the runners read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from veilml_common.jobs.rules import CHUNK_BYTES
from veilml_common.jobs.terms import Terms
from veilml_core.clustering.describing import WORDS_FOR_A_COORDINATE

WORD_BYTES = 8


def rows_in_a_chunk(lines: int) -> int:
    return CHUNK_BYTES // (WORD_BYTES * lines)


@dataclass(frozen=True)
class Share:
    """One owner's part. Where two owners give the same line of a row, the pooled table has their sum."""

    owner: str
    lines: list[int]
    first_row: int
    rows: int

    @property
    def size(self) -> int:
        return WORD_BYTES * len(self.lines) * self.rows

    @property
    def chunk_rows(self) -> int:
        return rows_in_a_chunk(len(self.lines))

    def chunk_sizes(self) -> Iterator[int]:
        for start in range(0, self.rows, self.chunk_rows):
            yield WORD_BYTES * len(self.lines) * min(self.chunk_rows, self.rows - start)

    def overlap(self, span: range) -> range:
        """The pooled rows of the span that this share has."""
        return range(max(span.start, self.first_row), min(span.stop, self.first_row + self.rows))


def pooled_lines(terms: Terms) -> int:
    """A row's coordinates and its squared length; or in a describe job, an owner's totals."""
    return terms.dimensions + 1 if terms.clusters_rows else WORDS_FOR_A_COORDINATE * terms.dimensions


def shares_of(terms: Terms, counts: Mapping[str, int]) -> list[Share]:
    """`counts` has the owners' numbers of rows, in the order of the terms."""
    every_line = list(range(pooled_lines(terms)))
    if not terms.clusters_rows:
        return [Share(owner, every_line, place, 1) for place, owner in enumerate(counts)]
    if terms.by_columns:
        return [Share(owner, [*terms.positions(owner), every_line[-1]], 0, n) for owner, n in counts.items()]
    shares, first_row = [], 0
    for owner, rows in counts.items():
        shares.append(Share(owner, every_line, first_row, rows))
        first_row += rows
    return shares
