"""Products of a few shared numbers with long shared columns, by 1-out-of-N OT on the numbers' digits.

Each base-N digit of one side's share names the missing leaf of a tree that the other side grew. With
u the sum of the leaves' streams and v their sum weighted by leaf number, the chooser can work out
digit * u - v, and one correction turns u into the column. So a digit costs one payload whatever N is
(subfield VOLE, as in SoftSpokenOT), and the OTs are paid once for all rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.ot import lookup, trees
from veilml_core.party import Party
from veilml_core.ring import Ring, ring
from veilml_core.symmetric import BLOCK, Blocks, Hasher, Permutation, as_blocks

Words = NDArray[np.uint64]
# A larger base sends fewer bytes but expands more streams; 4 expands no more than 2 does.
DEFAULT_BASE = 4


@dataclass(frozen=True, repr=False)
class _Digit:
    shift: int
    value: NDArray[np.uint8]  # of this side's share, [outputs, terms, 1]
    grown: Blocks  # for the other side's digit, [leaf, outputs, terms, 2]
    regrown: Blocks
    sign: Words | None = None  # what this side's columns are multiplied by


class Factors:
    """Shared numbers [outputs, terms] under 2^bits, made ready to multiply by.

    The low bits of the two shares add up to the number plus 2^bits times a carry, and the shares' next
    bits a and b are XOR shares of that carry. Since a xor b = a + b(1 - 2a), it is one more digit.
    """

    def __init__(self, party: Party, shares: Words, bits: int, base: int = DEFAULT_BASE) -> None:
        depth, low, carry = lookup.levels(base), shares & (1 << bits) - 1, shares >> bits & 1
        shifts = np.arange(0, bits, depth, dtype=np.uint64)
        values = (low >> shifts[:, None, None] & base - 1).astype(np.uint8)
        carries = carry.astype(np.uint8)[None]
        self._own = (low - (carry << bits))[..., None]
        (grown, regrown), carry_trees = _exchange_trees(party, (values, depth), (carries, 1))
        self._digits = [
            _Digit(int(shift), values[place, ..., None], grown[:, place], regrown[:, place])
            for place, shift in enumerate(shifts)
        ]
        grown, regrown = (leaves[:, 0] for leaves in carry_trees)
        self._digits.append(_Digit(bits, carries[0, ..., None], grown, regrown, (2 * carry - 1)[..., None]))

    def multiply(self, party: Party, columns: Words, width: int) -> Words:
        """Sums over terms, [outputs, rows] mod 2^width, from columns [outputs or 1, terms, rows]."""
        rows, digits = columns.shape[-1], [digit for digit in self._digits if digit.shift < width]
        total, generator = (self._own * columns).sum(axis=1), _fresh_generator(party.own_hash)
        for digit in digits:
            payload = ring(width - digit.shift)
            plain, weighted = _fold(generator, digit.grown, payload, rows)
            wanted = columns if digit.sign is None else columns * digit.sign
            party.send(payload.pack(wanted.astype(payload.dtype, copy=False) - plain))
            total += payload.sum(weighted, 1).astype(np.uint64) << digit.shift
        generator = _fresh_generator(party.their_hash)
        for digit in digits:
            payload = ring(width - digit.shift)
            plain, weighted = _fold(generator, digit.regrown, payload, rows)  # the junk leaf cancels
            plain += payload.unpack(party.receive(plain.size * payload.size), plain.shape)
            plain *= digit.value.astype(payload.dtype)
            plain -= weighted
            total += payload.sum(plain, 1).astype(np.uint64) << digit.shift
        return total


def _exchange_trees(party: Party, *groups: tuple[NDArray[np.uint8], int]) -> list[tuple[Blocks, Blocks]]:
    """For each group of digits and their depth: the leaves that this side grows, and those it chooses."""
    choices = [lookup.index_bits(values.ravel(), depth) for values, depth in groups]
    party.prepare_both_ways(sum(bits.size for bits in choices))
    keys = [party.choose(bits) for bits in choices]
    grown = [
        trees.grow(party.own_hash.hash_pairs(party.offer_pairs(b.shape)), party.own_hash.permute)
        for b in choices
    ]
    for _, hints in grown:
        party.send(hints.tobytes())
    result = []
    for (values, _), bits, chosen, (leaves, hints) in zip(groups, choices, keys, grown, strict=True):
        theirs = as_blocks(party.receive(hints.nbytes), *hints.shape[:-1])
        regrown = trees.regrow(party.their_hash.hash(chosen), bits, theirs, party.their_hash.permute)
        result.append((leaves.reshape(-1, *values.shape, 2), regrown.reshape(-1, *values.shape, 2)))
    return result


def _fresh_generator(hasher: Hasher) -> Permutation:
    """The same seeds serve many columns, so each product expands them under a key of its own."""
    return Permutation(hasher.hash(np.zeros(2, np.uint64)).tobytes())


def _fold(
    generator: Permutation, leaves: Blocks, payload: Ring, rows: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sum of the leaves' streams, and their sum weighted by leaf number: each [outputs, terms, rows]."""
    blocks = -(-rows * payload.dtype.itemsize // BLOCK)
    streams = generator.expand(leaves, blocks).view(payload.dtype).reshape(*leaves.shape[:-1], -1)
    for leaf in reversed(range(len(streams) - 1)):
        streams[leaf] += streams[leaf + 1]
    for leaf in range(2, len(streams)):
        streams[1] += streams[leaf]
    return streams[0, ..., :rows], streams[1, ..., :rows]
