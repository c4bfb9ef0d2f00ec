"""Shares of each row's scores. The user holds W + M1 and the runner M1; lookups into -M1 cancel the mask."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilml_core.classification.product import MOST_CHUNK_BYTES, RunnerShares, UserShares
from veilml_core.cost import Cost
from veilml_core.ot import lookup
from veilml_core.ot.delta import Delta
from veilml_core.ot.interface import OtCost
from veilml_core.party import Party
from veilml_core.ring import Bits, Buffer, Elements, Ring, ring
from veilml_core.shape import Rows, Shape
from veilml_core.symmetric import BLOCK, Blocks, Hasher

# Base 4 takes about the same processor time and sends more; base 16 is worse at both.
DEFAULT_BASE = 2
_SPAN_BLOCKS = 8192


@dataclass(frozen=True)
class Lookups:
    """Lookups with equally many entries: choices, or digits of numbers (which have `shifts`)."""

    entries: int
    terms: NDArray[np.intp]
    lines: NDArray[np.intp]  # of the table: [entry - 1, lookup], or [1, lookup] for digits
    shifts: NDArray[np.uint32] | None = None

    def __getitem__(self, span: slice) -> "Lookups":
        shifts = None if self.shifts is None else self.shifts[span]
        return Lookups(self.entries, self.terms[span], self.lines[:, span], shifts)

    def indexes(self, rows: Rows) -> lookup.Indexes:
        """[lookup, row]."""
        if self.shifts is None:
            return rows.choices.T[self.terms]
        return rows.dense_numbers.T[self.terms] >> self.shifts[:, None] & self.entries - 1

    def table(self, integers: Ring, by_class: Elements) -> Elements:
        """[entry - 1, class, lookup, 1], from a table [class, line]."""
        values = by_class.take(self.lines, axis=1).swapaxes(0, 1)
        if self.shifts is not None:
            values = lookup.multiples(integers, values[0], self.shifts, self.entries)
        return values[..., None]


class Plan:
    """The lookups that score a row of one shape, in the order that both sides follow."""

    def __init__(self, shape: Shape, base: int = DEFAULT_BASE) -> None:
        self.shape, self.ring = shape, ring(shape.width)
        self._groups = [*_choice_groups(shape), *_digit_groups(shape, base)] if shape.columns else []
        self.ots_per_row = sum(lookup.levels(group.entries) * len(group.terms) for group in self._groups)
        self.bytes_per_row = sum(
            lookup.message_size(self.ring, group.entries, shape.columns, len(group.terms))
            for group in self._groups
        )
        blocks = lookup.pad_blocks(self.ring, shape.columns)
        self.hashes_per_row = blocks * sum(
            (group.entries + 1) * lookup.levels(group.entries) * len(group.terms) for group in self._groups
        )

    def spans(self, rows: int) -> Iterator[Lookups]:
        """The groups, cut so that each piece's arrays stay in cache."""
        for group in self._groups:
            step = max(1, _SPAN_BLOCKS // (rows * lookup.pad_blocks(self.ring, self.shape.columns)))
            if step >= len(group.terms):
                yield group
            else:
                yield from (group[start : start + step] for start in range(0, len(group.terms), step))


def _choice_groups(shape: Shape) -> Iterator[Lookups]:
    sizes, first_lines = np.array(shape.choices, np.intp), np.array(shape.first_lines, np.intp)
    for entries in sorted(set(shape.choices)):
        terms = np.flatnonzero(sizes == entries)
        yield Lookups(entries, terms, first_lines[terms] + np.arange(entries - 1)[:, None])


def _digit_groups(shape: Shape, base: int) -> Iterator[Lookups]:
    step, widths = lookup.levels(base), np.array(shape.numbers, np.intp)
    digit_bits = np.minimum(step, widths[:, None] - np.arange(0, widths.max(initial=0), step))
    for bits in range(1, step + 1):
        terms, places = np.nonzero(digit_bits == bits)
        if len(terms):
            lines = shape.lines - len(widths) + terms
            yield Lookups(1 << bits, terms, lines[None], (step * places).astype(np.uint32))


class UserScores:
    """Send `choices` through OTs, then call `shares` with their keys."""

    def __init__(self, plan: Plan, rows: Rows) -> None:
        self._plan, self._rows = plan, len(rows)
        self._spans = [(span, span.indexes(rows)) for span in plan.spans(len(rows))]
        bits = [lookup.index_bits(indexes, lookup.levels(span.entries)) for span, indexes in self._spans]
        self.choices: Bits = np.concatenate([np.empty(0, np.uint8), *bits], axis=None)

    def shares(
        self, by_class: Elements, keys: Blocks, hasher: Hasher, read: Callable[[int], Buffer]
    ) -> Elements:
        """[class - 1, row], from the user's table [class - 1, line]."""
        integers, classes = self._plan.ring, len(by_class)
        total, used = by_class[:, :1].repeat(self._rows, axis=1), 0
        for span, indexes in self._spans:
            count = lookup.levels(span.entries) * indexes.size
            own = keys[used : used + count].reshape(-1, *indexes.shape, 2)
            table = span.table(integers, by_class)
            picked = lookup.pick(hasher, own, indexes, integers, (span.entries, classes), read, table)
            total, used = integers.add(total, integers.sum(picked, 1)), used + count
        return total


def runner_shares(
    plan: Plan,
    rows: int,
    by_class: Elements,
    zero_keys: Blocks,
    delta: Delta,
    hasher: Hasher,
    write: Callable[[bytes], None],
) -> Elements:
    """[class - 1, row], from the runner's table [class - 1, line], which is -M1."""
    integers, total, used = plan.ring, by_class[:, :1].repeat(rows, axis=1), 0
    for span in plan.spans(rows):
        count = lookup.levels(span.entries) * len(span.terms) * rows
        pairs = delta.pair(zero_keys[used : used + count].reshape(-1, len(span.terms), rows, 2))
        shares, message = lookup.offer(hasher, pairs, integers, span.table(integers, by_class))
        write(message)
        total, used = integers.add(total, integers.sum(shares, 1)), used + count
    return total


class LookupProduct:
    """The `Product` by lookups, which has no fixed cost. It serves every shape."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @property
    def most_rows(self) -> int:
        memory = 1 + 3 * BLOCK * self._plan.ots_per_row + self._plan.bytes_per_row
        return max(1, MOST_CHUNK_BYTES // memory)

    def cost(self, rows: int, ots: OtCost) -> Cost:
        plan = self._plan
        each_row = ots.each * plan.ots_per_row + Cost(8e-9 * plan.hashes_per_row, plan.bytes_per_row)
        return Cost(0.2e-3, round_trips=1) + each_row * rows

    def user(self, session: bytes, table: Elements) -> UserShares:
        def shares(party: Party, rows: Rows) -> Elements:
            scores = UserScores(self._plan, rows)
            keys = party.choose(scores.choices)
            party.flush()
            return scores.shares(table, keys, party.their_hash, party.receive)

        return shares

    def runner(self, session: bytes, table: Elements) -> RunnerShares:
        def shares(party: Party, rows: int) -> Elements:
            zero_keys = party.offer((self._plan.ots_per_row * rows,))
            return runner_shares(self._plan, rows, table, zero_keys, party.delta, party.own_hash, party.send)

        return shares
