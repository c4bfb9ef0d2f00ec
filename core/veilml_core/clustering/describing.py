"""A describe job: each column's pooled count, sum and sum of squares, from the owners' own totals."""

import numpy as np
from numpy.typing import NDArray

from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import Elements, ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative

RING = ring(128)  # the squares of 2^27 values of 24 bits pass one word
TOTALS = 3
WORDS_FOR_A_COORDINATE = 2 * TOTALS
_COUNT_RING = ring(64)
_ROWS_TO_A_WORD = 1 << 16


def totals_of(on_grid: Words, present: NDArray[np.bool_]) -> NDArray[np.object_]:
    """An owner's side: [total, coordinate] as Python integers, from [coordinate, row], 0 where missing."""
    starts = np.arange(0, on_grid.shape[1], _ROWS_TO_A_WORD)
    terms = np.stack([present.astype(np.uint64), on_grid, on_grid * on_grid])
    return np.add.reduceat(terms, starts, axis=2).astype(object).sum(axis=2)


def pool(party: Party, owners_totals: Words, min_count: int) -> Elements:
    """Additive shares [total, coordinate] of the pooled totals, from shares [word, owner] of each owner's.

    A coordinate with under `min_count` values gets zeros. Neither side learns anything, nor which those are.
    """
    each = np.ascontiguousarray(owners_totals.T).view(RING.dtype)
    totals = RING.sum(each, 0).reshape(TOTALS, -1)
    surplus = totals[0]["low"] - party.public(np.array([min_count], np.uint64))
    too_few = is_negative(party, _COUNT_RING, surplus)
    shown = too_few ^ party.public(np.ones_like(too_few))
    return times_bit(party, shown, (RING, totals))[0]
