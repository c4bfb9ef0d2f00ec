"""Lookups of a few bits in tables of eight entries, each under one 1-out-of-8 OT.

The chooser sends its index xor the OT's random position. The holder reorders its table by those flips, so
that the wanted entry lies at that position, and sends it under the pads. A message is bytes [line, value]: a
lookup has a line for each bit of an entry, and bit v of a byte belongs to the entry at position v.
"""

from collections.abc import Sequence

import numpy as np

from veilml_core.channel import even_spans
from veilml_core.ot.lookup import index_bits
from veilml_core.ot.one_of_eight import ENTRIES, LEVELS, MOST_PADS, Octets, number_of
from veilml_core.party import Party
from veilml_core.ring import Bits
from veilml_core.symmetric import random_bits

_TILE_VALUES = 8192  # hashed together, so that their keys stay in the level 2 cache


def tabulate(answers: Bits) -> Octets:
    """From answers [line, holder's index, chooser's index] to bytes [line, case], for `offer`'s cases."""
    positions = np.arange(ENTRIES)
    by_flips = answers[:, :, positions[:, None] ^ positions]
    return np.packbits(by_flips, axis=-1, bitorder="little").reshape(len(answers), -1)


def random_masks(*shape: int) -> Octets:
    """Random bits, each copied to all eight entries."""
    return -random_bits(*shape)


def offer(party: Party, indexes: Octets, lines: Sequence[int]) -> tuple[Octets, Octets]:
    """The holder's pads, to XOR its tables into and send, and the case [lookup, value] of each table.

    Its own `indexes` are [lookup, value], and each lookup has that many `lines`. It learns nothing.
    """
    pads, _ = _pads(party, lines, indexes.shape[1])
    party.one_of_eight.work_ahead(indexes.size)
    flips = number_of(party.receive_bits((LEVELS, *indexes.shape)))
    return pads, indexes * np.uint8(ENTRIES) | flips


def pick(party: Party, indexes: Octets, lines: Sequence[int]) -> Bits:
    """The chooser's side: the bits [line, value] of the entries at its indexes, and nothing else."""
    message, positions = decrypt(party, indexes, lines)
    return ((message & (np.uint8(1) << positions).repeat(lines, axis=0)) != 0).view(np.uint8)


def decrypt(party: Party, indexes: Octets, lines: Sequence[int]) -> tuple[Octets, Octets]:
    """The chooser's whole view: the message less the pads that its keys give, and its positions."""
    message, positions = _pads(party, lines, indexes.shape[1])
    party.send_bits(index_bits(indexes ^ positions, LEVELS))
    party.flush()
    party.one_of_eight.work_ahead(indexes.size)
    message ^= np.frombuffer(party.receive(message.size), np.uint8).reshape(message.shape)
    return message, positions


def of_shared_bits(party: Party, bits: Bits, table: Bits) -> Bits:
    """XOR shares [output, value] of a public table [output, 8] at the number that three shared bits spell.

    Neither side learns anything.
    """
    indexes, lines = number_of(bits)[None], [len(table)]
    if not party.holds:
        return pick(party, indexes, lines)
    message, (cases,) = offer(party, indexes, lines)
    entries, shares = np.arange(ENTRIES), random_masks(*message.shape)
    message ^= tabulate(table[:, entries[:, None] ^ entries]).take(cases, axis=1) ^ shares
    party.send(message.tobytes())
    return shares & 1


def _pads(party: Party, lines: Sequence[int], values: int) -> tuple[Octets, Octets]:
    """An OT for each lookup and value: the pads [line, value], and the positions [lookup, value]."""
    if max(lines) > MOST_PADS:
        raise ValueError(f"A lookup has at most {MOST_PADS} lines.")
    pads, positions = np.empty((sum(lines), values), np.uint8), np.empty((len(lines), values), np.uint8)
    supply, first = party.one_of_eight, 0
    supply.prepare(positions.size)
    if party.holds:
        party.flush()  # so that the chooser can go on while this side hashes
    for lookup, count in enumerate(lines):
        for tile in even_spans(values, _TILE_VALUES):
            pads[first : first + count, tile], positions[lookup, tile] = supply.take(
                tile.stop - tile.start, count
            )
        first += count
    return pads, positions
