"""Lookups of one bit out of up to 64, from up to six OTs. The two sides end with XOR shares of the bit.

A table is one 64-bit word. Bit v of its pad is the XOR, over the levels l, of bit v of the hash of the key
that bit l of v chooses. So the chooser can work out the pad's bit only where v ends in its own choices.
The pad is made for the OTs' random choices, and the holder reorders its table to match.

A chooser can steer its SoftSpoken keys, so those take the tweakable hash. Silent keys are random whatever it
does, and for random keys AES(x) xor x is enough (Guo, Katz, Wang and Yu, ePrint 2019/074), at half the cost.
"""

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import even_spans
from veilml_core.ot.lookup import index_bits
from veilml_core.party import Party
from veilml_core.ring import Bits
from veilml_core.symmetric import random_bits

MOST_LEVELS = 6
WORD_SIZE = 8
_TILE_LOOKUPS = 1536  # hashed together, so that their keys stay in the level 2 cache
# For each level, the positions in a word whose number has that bit set.
_LEVEL_MASKS = np.array(
    [sum(1 << position for position in range(64) if position >> level & 1) for level in range(MOST_LEVELS)],
    np.uint64,
)


def tabulate(answers: Bits) -> NDArray[np.uint64]:
    """From answers [holder's index, chooser's index] to words [holder's index, flips].

    Bit v of a word is the answer for the chooser's index v xor flips.
    """
    positions = np.arange(answers.shape[1])
    reordered = answers[:, positions[:, None] ^ positions].astype(np.uint64)
    return np.bitwise_or.reduce(reordered << positions.astype(np.uint64), axis=2)


def offer(party: Party, words: NDArray[np.uint64], indexes: NDArray[np.uint8], ots_ahead: int = 0) -> Bits:
    """The holder's shares, from the words of `tabulate` and its own indexes. It learns nothing.

    Both sides make `ots_ahead` silent OTs for their next step while this one's messages travel.
    """
    entries, count = words.shape[1], len(indexes)
    depth = entries.bit_length() - 1
    (keys,) = party.holding_pool(depth * count).take(depth * count)
    party.prepare(ots_ahead)
    keys, pads = keys.reshape(depth, count, 2), np.empty(count, np.uint64)
    hash_pairs = party.own_hash.permute.scramble if party.has_silent_ots else party.own_hash.hash_pairs
    for span in even_spans(count, _TILE_LOOKUPS):
        if_clear, if_set = hash_pairs(party.delta.pair(keys[:, span]))
        selected = if_set
        selected ^= if_clear
        selected &= _LEVEL_MASKS[:depth, None, None]
        selected ^= if_clear
        pads[span] = np.bitwise_xor.reduce(selected)[:, 0]

    flips = _number(party.receive_bits((depth, count)))
    shares = random_bits(count)
    # The chooser can decrypt every bit whose position ends in its choices, so unused bits hold no share.
    entries_in_use = np.uint64((1 << entries) - 1)
    tables = words.take(indexes * np.intp(entries) + flips)
    party.send((pads ^ tables ^ shares * entries_in_use).tobytes())
    if not ots_ahead:  # otherwise it leaves in a moment, with the next step's trees
        party.flush()
    return shares


def pick(party: Party, indexes: NDArray[np.uint8], depth: int, ots_ahead: int = 0) -> Bits:
    """The chooser's shares. It learns each chosen bit xor the holder's random share, and nothing else."""
    words, positions = decrypt(party, indexes, depth, ots_ahead)
    return (words >> positions).astype(np.uint8) & 1


def decrypt(
    party: Party, indexes: NDArray[np.uint8], depth: int, ots_ahead: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """The chooser's whole view: each word less the pad that its keys give, and the position of its bit."""
    count = len(indexes)
    keys, choices = party.choosing_pool(depth * count).take(depth * count)
    keys, choices = keys.reshape(depth, count, 2), choices.reshape(depth, count)
    party.send_bits(choices ^ index_bits(indexes, depth))
    party.flush()  # so that both sides work at once
    party.prepare(ots_ahead)
    hash_keys = party.their_hash.permute.scramble if party.has_silent_ots else party.their_hash.hash
    pads = np.empty(count, np.uint64)
    for span in even_spans(count, _TILE_LOOKUPS):
        pads[span] = np.bitwise_xor.reduce(hash_keys(keys[:, span]))[:, 0]
    return np.frombuffer(party.receive(WORD_SIZE * count), np.uint64) ^ pads, _number(choices)


def _number(bits: Bits) -> NDArray[np.uint8]:
    place_values = 1 << np.arange(len(bits), dtype=np.uint8)
    return np.bitwise_or.reduce(bits * place_values[:, None])
