"""Drawing shared rows in proportion to shared weights. Neither side learns a weight, or which row is drawn.

The rows lie end to end, each as long as its weight, and a secret threshold falls on one of them.
"""

import math

import numpy as np

from veilml_core.channel import even_spans
from veilml_core.clustering.circuits import to_bits
from veilml_core.clustering.setting import Setting
from veilml_core.conversions import from_bits, widen
from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import Bits, Elements, Ring, ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative
from veilml_core.symmetric import random_bits

FRACTION_BITS = 40
_CHUNK_VALUES = 1 << 20


def running_sums(wide: Ring, values: Elements) -> Elements:
    """Along the last axis: 0, the first value, and so on up to the total."""
    return wide.from_ints(np.insert(wide.to_ints(values), 0, 0, axis=-1).cumsum(axis=-1))


def random_below(party: Party, wide: Ring, total: Elements, count: int) -> Elements:
    """Shares of `count` random numbers under a shared total [1], or of zeros if it is 0."""
    return scale(party, wide, total, random_bits(FRACTION_BITS, count))


def scale(party: Party, wide: Ring, total: Elements, fractions: Bits) -> Elements:
    """The total times XOR-shared fractions [bit, fraction], rounded down."""
    exact = ring(wide.width + len(fractions))
    (whole,) = exact.to_ints(widen(party, total, wide, exact))
    shifted = exact.from_ints([whole << place for place in range(len(fractions))])[None, :, None]
    products = exact.sum(times_bit(party, fractions, (exact, shifted))[0][0], 0)
    return from_bits(party, to_bits(party, products, exact)[len(fractions) :], wide)


def draw_rows(
    party: Party, setting: Setting, columns: Words, weights: Elements, thresholds: Elements
) -> Words:
    """[threshold, column] modulo 2^bits: the row that each falls on, or zeros if it misses them all.

    A block of rows is found first, and then a row within it, so the comparisons are only 2 sqrt(rows).
    """
    wide, coordinates = setting.inertia_ring, ring(setting.bits)
    size = math.isqrt(len(weights) - 1) + 1
    block_weights = _in_blocks(weights, size)
    block_rows = _in_blocks(columns.astype(coordinates.dtype), size)
    starts = running_sums(wide, wide.sum(block_weights, 0))

    on_block = _falls_on(party, wide, thresholds, starts)
    lines = _pick_blocks(party, on_block, wide, np.vstack([block_weights, starts[:-1]]))
    rows = _pick_blocks(party, on_block, coordinates, block_rows.reshape(-1, block_rows.shape[-1]))

    on_row = _falls_on(party, wide, wide.subtract(thresholds, lines[-1]), running_sums(wide, lines[:-1].T))
    (kept,) = times_bit(party, on_row, (coordinates, rows.reshape(len(columns), size, -1).swapaxes(1, 2)))
    return coordinates.sum(kept, 2).T


def _in_blocks(values: Elements, size: int) -> Elements:
    """[..., place in the block, block], with zeros to fill the last block."""
    padding = np.zeros((*values.shape[:-1], -values.shape[-1] % size), values.dtype)
    return np.concatenate([values, padding], axis=-1).reshape(*values.shape[:-1], -1, size).swapaxes(-1, -2)


def _falls_on(party: Party, wide: Ring, thresholds: Elements, edges: Elements) -> Bits:
    """[threshold, interval]: whether it is at or past the interval's first edge, and before its second."""
    is_before = is_negative(party, wide, wide.subtract(thresholds[:, None], edges))
    return is_before[:, :-1] ^ is_before[:, 1:]


def _pick_blocks(party: Party, flags: Bits, target: Ring, blocks: Elements) -> Elements:
    """[value, threshold]: from blocks [value, block], the one that each line of flags marks."""
    parts = [
        target.sum(times_bit(party, flags[:, span], (target, blocks[:, None, span]))[0], 2)
        for span in even_spans(flags.shape[1], max(1, _CHUNK_VALUES // (len(blocks) * len(flags))))
    ]
    return target.sum(np.stack(parts), 0)
