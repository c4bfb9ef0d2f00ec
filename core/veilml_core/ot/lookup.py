"""1-out-of-N lookups from log N OTs (Naor and Pinkas), ending in additive shares of the chosen vector.

Entry v's pad is the XOR over the levels l of H(key of bit l of v, tweak), with a tweak of its own for
each entry, level, output block and lookup. Without the entry in the tweak, four pads would cancel.
Entry 0 of every table is zero, so its pad can be the share and needs no message.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.ring import Bits, Buffer, Elements, Ring
from veilml_core.symmetric import BLOCK, Blocks, Hasher

Indexes = NDArray[Any]  # unsigned
_TILE_WORDS = 1 << 15


def levels(entries: int) -> int:
    return (entries - 1).bit_length()


def pad_blocks(ring: Ring, length: int) -> int:
    return -(-length * ring.dtype.itemsize // BLOCK)


def index_bits(indexes: Indexes, depth: int) -> Bits:
    """[level, *indexes.shape]: the choices that select the indexes."""
    shifts = np.arange(depth, dtype=indexes.dtype).reshape((-1,) + (1,) * indexes.ndim)
    return (indexes >> shifts).astype(np.uint8) & 1


@lru_cache(maxsize=64)
def _key_rows(entries: int) -> NDArray[np.intp]:
    """[entry, level]: where each entry's keys lie among the pairs."""
    depth = levels(entries)
    return index_bits(np.arange(entries, dtype=np.uint32), depth).T.astype(np.intp) * depth + np.arange(depth)


def _pads(hashed: Blocks, ring: Ring, length: int, batch: tuple[int, ...]) -> Elements:
    """From hashes [entry, level, block, word] to vectors [entry, length, *batch]."""
    entries, depth, blocks, _ = hashed.shape
    mixed = np.bitwise_xor.reduce(hashed, 1) if depth > 1 else hashed
    each = BLOCK // ring.dtype.itemsize
    elements = mixed.view(ring.dtype).reshape(entries, blocks, -1, each)[..., :length].swapaxes(2, 3)
    return np.ascontiguousarray(elements).reshape(entries, -1, *batch)[:, :length]


def offer(hasher: Hasher, pairs: Blocks, ring: Ring, table: Elements) -> tuple[Elements, bytes]:
    """The holder's share [length, *batch] and its message.

    `pairs` are OT keys [2, level, *batch, 2]; `table` holds entries 1 and up, [N - 1, length, *batch],
    and may broadcast over the batch.
    """
    entries, length, depth, batch = len(table) + 1, table.shape[1], pairs.shape[1], pairs.shape[2:-1]
    blocks, permuted = pad_blocks(ring, length), hasher.permute(pairs).reshape(2 * depth, 1, -1)
    step = max(1, _TILE_WORDS // (depth * blocks * permuted.shape[-1]))
    tiles = []
    for start in range(0, entries, step):
        keys = permuted.take(_key_rows(entries)[start : start + step], axis=0)
        tweaks = hasher.tweaks(keys.size * blocks).reshape(len(keys), depth, blocks, -1)
        tiles.append(_pads(hasher.finish(keys, tweaks), ring, length, batch))
    pads = tiles[0] if len(tiles) == 1 else np.concatenate(tiles)
    return ring.negate(pads[0]), ring.pack(ring.add(ring.subtract(pads[0], pads[1:]), table))


def message_size(ring: Ring, entries: int, length: int, lookups: int) -> int:
    return (entries - 1) * length * lookups * ring.size


def pick(
    hasher: Hasher,
    keys: Blocks,
    indexes: Indexes,
    ring: Ring,
    outline: tuple[int, int],
    read: Callable[[int], Buffer],
    own: Elements | None = None,
) -> Elements:
    """The chooser's share [length, *batch] of a table whose outline is (entries, length).

    Its own table, if given, is looked up and added too.
    """
    (entries, length), batch = outline, indexes.shape
    blocks = pad_blocks(ring, length)
    entry_words = keys.size * blocks
    tweaks = hasher.tweaks(entry_words, skip=(entries - 1) * entry_words).reshape(1, len(keys), blocks, -1)
    tweaks += (indexes * np.uint64(entry_words)).repeat(2)
    pad = _pads(hasher.finish(hasher.permute(keys).reshape(1, len(keys), 1, -1), tweaks), ring, length, batch)
    table = ring.unpack(
        read(message_size(ring, entries, length, indexes.size)), (entries - 1, length, *batch)
    )
    chosen = indexes == np.arange(1, len(table) + 1, dtype=indexes.dtype).reshape(
        (-1,) + (1,) * (len(batch) + 1)
    )
    kept = ring.keep(table if own is None else ring.add(table, own), chosen)
    return ring.add(pad[0], ring.sum(kept, 0) if len(kept) > 1 else kept[0])


def multiples(ring: Ring, values: Elements, shifts: Indexes, base: int) -> Elements:
    """The table that multiplies by one base-N digit: entry j is j * values * 2^shifts."""
    table = np.empty((base - 1, *values.shape), ring.dtype)
    table[0] = ring.shift_left(values, shifts)
    for entry in range(1, base - 1):
        table[entry] = ring.add(table[entry - 1], table[0])
    return table
