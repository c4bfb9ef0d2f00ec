"""The carry through several digits of two numbers, in one message: a branching program under one-time pads.

After each digit the chooser holds a label. Its first bit, the colour, is the carry xor a random bit of the
holder's, and the rest is that colour's key. A digit's table holds the next label for each of the chooser's
eight digits and each colour. The lookup hides the other digits' entries, and a key the other colour's. A key
is as long as the label that it hides, so labels shrink by a bit at each digit, and the last is just a colour.
"""

import numpy as np

from veilml_core import bit_lookup
from veilml_core.ot.one_of_eight import ENTRIES, MOST_PADS, Octets
from veilml_core.party import Party
from veilml_core.ring import Bits

MOST_DIGITS = MOST_PADS // 2 + 1

_INCOMING, _HOLDERS, _CHOOSERS = np.indices((2, ENTRIES, ENTRIES))
_CARRIES = bit_lookup.tabulate(_HOLDERS + _CHOOSERS + _INCOMING >= ENTRIES)
_CARRIES_FROM_SHARES = bit_lookup.tabulate(
    _HOLDERS // 2 + _CHOOSERS // 2 + (_HOLDERS ^ _CHOOSERS) % 2 >= ENTRIES // 2
)


def carry_out(party: Party, digits: Octets, carries_in: bool) -> Bits:
    """XOR shares of the carry out of the two sides' octal digits [digit, value]. Neither learns anything.

    With `carries_in`, the lowest bits of the first digits are XOR shares of an incoming carry.
    """
    lines = [colours * bits for colours, bits in _table_shapes(len(digits))]
    if not party.holds:
        return _follow_labels(tables_in(bit_lookup.pick(party, digits, lines), len(digits)))
    message, cases = bit_lookup.offer(party, digits, lines)
    first = _CARRIES_FROM_SHARES if carries_in else _CARRIES
    carries = [first.take(cases[0], axis=1), *(_CARRIES.take(case, axis=1) for case in cases[1:])]
    shares = _write_labels(carries, tables_in(message, len(digits)))
    party.send(message.tobytes())
    return shares


def tables_in(message: Octets, digits: int) -> list[Octets]:
    """Each digit's table [colour, bit of the label, value], as a view of the message's lines."""
    tables, first = [], 0
    for colours, bits in _table_shapes(digits):
        tables.append(message[first : first + colours * bits].reshape(colours, bits, -1))
        first += colours * bits
    return tables


def _table_shapes(digits: int) -> list[tuple[int, int]]:
    """No label leads to the first digit, so it has only one colour."""
    return [(2 if place else 1, digits - place) for place in range(digits)]


def _write_labels(carries: list[Octets], tables: list[Octets]) -> Bits:
    """XOR the labels into the tables, from each digit's carries [incoming carry, value]."""
    values = tables[0].shape[-1]
    swap = np.zeros(values, np.uint8)  # set where the colours are the carries inverted
    for carry, table, next_table in zip(carries, tables, [*tables[1:], None], strict=True):
        by_colour = carry[: len(table)] ^ ((carry[0] ^ carry[1]) & swap)
        swap = bit_lookup.random_masks(values)
        colours = by_colour ^ swap
        table[:, 0] ^= colours
        if next_table is not None:
            keys = bit_lookup.random_masks(*next_table.shape)
            next_table ^= keys
            table[:, 1:] ^= keys[0] ^ ((keys[0] ^ keys[1]) & colours[:, None])
    return swap & 1


def _follow_labels(entries: list[Bits]) -> Bits:
    (label,) = entries[0]
    for if_clear, if_set in entries[1:]:
        colour, key = label[0], label[1:]
        label = if_clear ^ ((if_clear ^ if_set) & colour) ^ key
    return label[0]
