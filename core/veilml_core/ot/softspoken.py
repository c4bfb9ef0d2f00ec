"""Correlated OTs by the million: SoftSpokenOT with k = 2 (Roy, ePrint 2022/192).

It is IKNP in which one correction serves two columns, so an OT sends 8 bytes in place of 16. The receiver
ends with a random bit x and a key t for each OT, and the sender with q = t xor x * delta. A receiver
that cheats fails the check of revised KOS (ePrint 2015/546, figure 10), made non-interactive. Since a
failure tells it something of delta, a sender that has seen one never works again.
"""

import hmac
import os
import threading
from collections.abc import Iterator

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from veilml_core.channel import Channel, even_spans
from veilml_core.cost import Cost
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot import trees
from veilml_core.ot.delta import Delta
from veilml_core.ot.interface import Lane, OtCost
from veilml_core.ot.naor_pinkas import FromThreeOts
from veilml_core.ot.one_of_eight import OneOfEight
from veilml_core.ot.pools import ChooserPool, HolderPool, joined
from veilml_core.ot.transpose import transpose_into
from veilml_core.ring import Buffer
from veilml_core.symmetric import BLOCK, Blocks, Permutation, as_blocks, counter_blocks, digest

GROUPS = 64  # group g owns columns g and 64 + g
TREES_SIZE = GROUPS * 4 * BLOCK + 32
SEEDS_SHAPE = 3, GROUPS  # of a sender's seeds
SOFTSPOKEN = OtCost(start=Cost(), each=Cost(seconds=60e-9, bytes=8), one_of_eight=Cost(220e-9, 24))
_PIECE = 1 << 17  # OTs in one message: enough to hide its fixed cost, few enough to stay in cache
_TILE_BLOCKS = 136  # a tile's streams stay in the level 2 cache
_CHECK_SIZE = BLOCK + 32


def _column_blocks(count: int) -> int:
    return -(-count // 128) + 1  # the last block's random choices hide the others in the check


def extension_size(count: int) -> int:
    return BLOCK + (GROUPS - 1) * BLOCK * _column_blocks(count) + _CHECK_SIZE


def _tree_generator(session: bytes) -> Permutation:
    return Permutation(digest("ot-trees", session)[:BLOCK])


def _tiles(seeds: Blocks, session: bytes, nonce: Buffer, blocks: int) -> Iterator[tuple[slice, Blocks]]:
    """Each seed's stream, a span of words at a time: [leaf, group, word]."""
    generator = Permutation(digest("ot-streams", session, nonce)[:BLOCK])
    step = min(blocks, _TILE_BLOCKS)
    inputs = counter_blocks(seeds, step).reshape(len(seeds), GROUPS, -1)
    for start in range(0, blocks, step):
        if start:
            inputs += step
        words = 2 * min(step, blocks - start)
        yield slice(2 * start, 2 * start + words), generator.scramble(inputs[..., :words])


def _fingerprints(columns: Blocks, session: bytes, count: int, nonce: Buffer, matrix: Buffer) -> Blocks:
    """GMAC of each column under a key that the whole matrix fixes. It is linear but for a constant."""
    key = digest("ot-check", session, nonce, count.to_bytes(8, "big"), matrix)[:BLOCK]
    tag, zero_nonce = AESGCM(key).encrypt, bytes(12)
    data, size = columns.reshape(-1).view(np.uint8).data, columns[0].nbytes
    tags = [tag(zero_nonce, b"", data[start : start + size]) for start in range(0, len(data), size)]
    return as_blocks(b"".join(tags), -1)


def _inconsistent() -> VeilError:
    return VeilError(Reason.INCONSISTENT_OT, "The OT extension failed its consistency check.")


class _End:
    is_silent = False

    def start(self, channel: Channel) -> None:
        """Every extension stands alone."""

    def one_of_eight(self, lane: Lane) -> OneOfEight:
        return FromThreeOts(lane)


class SoftSpokenReceiver(_End):
    """Built from both keys of 128 base OTs. `trees` must reach the sender before the first extension."""

    def __init__(self, session: bytes, base_pairs: Blocks) -> None:
        generator = _tree_generator(session)
        leaves, hints = trees.grow(base_pairs.reshape(2, 2, GROUPS, 2), generator)
        expanded = generator.expand(leaves, 3)  # a leaf's seed, then two blocks that commit to it
        self._session, self._seeds, proofs = session, expanded[:, :, 0].copy(), expanded[:, :, 1:]
        sums = np.bitwise_xor.reduce(proofs)
        self.trees = hints.tobytes() + sums.tobytes() + digest("ot-leaves", proofs.tobytes())

    def extend(self, channel: Channel, count: int) -> ChooserPool:
        pools: list[ChooserPool] = []
        for piece in even_spans(count, _PIECE):
            if pools:
                channel.flush()  # the sender checks one piece while this makes the next
            pool, message = self.request(piece.stop - piece.start, os.urandom(BLOCK))
            channel.send(message)
            pools.append(pool)
        return joined(pools)

    def request(self, count: int, nonce: bytes) -> tuple[ChooserPool, bytes]:
        """The OTs, and the message that gives the sender its end. A nonce must never serve twice."""
        blocks = _column_blocks(count)
        columns = np.empty((129, 2 * blocks), np.uint64)  # the last holds the choices
        matrix, keys = np.empty((GROUPS - 1, 2 * blocks), np.uint64), np.empty((128 * blocks, 2), np.uint64)
        for span, streams in _tiles(self._seeds, self._session, nonce, blocks):
            sums, tile = streams[0], streams[1:3]
            sums ^= streams[1]
            tile ^= streams[3]
            sums ^= tile[1]
            columns[:128, span], columns[128, span] = tile.reshape(128, -1), sums[0]
            np.bitwise_xor(sums[1:], sums[0], out=matrix[:, span])
            transpose_into(keys[64 * span.start : 64 * span.stop], tile)
        sent = matrix.reshape(-1).view(np.uint8).data
        tags = _fingerprints(columns, self._session, count, nonce, sent)
        message = b"".join([nonce, sent, tags[128].tobytes(), digest("ot-tags", tags[:128].tobytes())])
        choices = np.unpackbits(columns[128].view(np.uint8), count=count, bitorder="little")
        return ChooserPool(keys[:count], choices), message


class SoftSpokenSender(_End):
    """Holds delta, and three of each group's four seeds, ordered by leaf number xor the missing one."""

    def __init__(self, session: bytes, delta: Delta, seeds: Blocks) -> None:
        self.delta, self.seeds, self._session = delta, seeds, session
        self._masks = -delta.columns().astype(np.uint64)[:, None]
        self._lock, self._spent = threading.Lock(), False

    @classmethod
    def from_base(
        cls, session: bytes, delta: Delta, base_keys: Blocks, message: Buffer
    ) -> "SoftSpokenSender":
        """From the base OTs that `delta.columns()` chose, and the receiver's `trees`."""
        if len(message) != TREES_SIZE:
            raise malformed("The OT trees have the wrong length.")
        generator, choices = _tree_generator(session), delta.columns().reshape(2, GROUPS)
        hints, sums = as_blocks(message[:-32], 2, 2 * GROUPS)
        leaves = trees.regrow(base_keys.reshape(2, GROUPS, 2), choices, hints.reshape(1, 2, -1, 2), generator)
        expanded, missing, each = generator.expand(leaves, 3), choices[0] + 2 * choices[1], np.arange(GROUPS)
        proofs = expanded[:, :, 1:]
        proofs[missing, each] ^= np.bitwise_xor.reduce(proofs) ^ sums.reshape(GROUPS, 2, 2)
        if not hmac.compare_digest(digest("ot-leaves", proofs.tobytes()), bytes(message[-32:])):
            raise _inconsistent()
        return cls(session, delta, expanded[np.arange(1, 4)[:, None] ^ missing, each, 0])

    def extend(self, channel: Channel, count: int) -> HolderPool:
        counts = [piece.stop - piece.start for piece in even_spans(count, _PIECE)]
        return joined([self.accept(each, channel.receive(extension_size(each))) for each in counts])

    def accept(self, count: int, message: Buffer) -> HolderPool:
        """The sender's end of the OTs that the receiver's `request` made, if its check holds."""
        if len(message) != extension_size(count):
            raise malformed("The OT extension has the wrong length.")
        message, blocks = memoryview(message), _column_blocks(count)
        nonce, sent, check = message[:BLOCK], message[BLOCK:-_CHECK_SIZE], message[-_CHECK_SIZE:]
        matrix = np.frombuffer(sent, np.uint64).reshape(GROUPS - 1, -1)
        columns = np.empty((129, 2 * blocks), np.uint64)
        columns[128] = 0  # its fingerprint is the constant
        keys, masks = np.empty((128 * blocks, 2), np.uint64), self._masks.reshape(2, GROUPS, 1)[:, 1:]
        for span, streams in _tiles(self.seeds, self._session, nonce, blocks):
            tile = streams[:2]
            tile ^= streams[2]
            tile[:, 1:] ^= matrix[:, span] & masks
            columns[:128, span] = tile.reshape(128, -1)
            transpose_into(keys[64 * span.start : 64 * span.stop], tile)
        tags = _fingerprints(columns, self._session, count, nonce, sent)
        expected = tags[:128] ^ (self._masks & (as_blocks(check[:BLOCK]) ^ tags[128]))
        with self._lock:
            self._spent |= not hmac.compare_digest(
                digest("ot-tags", expected.tobytes()), bytes(check[BLOCK:])
            )
            if self._spent:
                raise _inconsistent()
        return HolderPool(keys[:count], self.delta)
