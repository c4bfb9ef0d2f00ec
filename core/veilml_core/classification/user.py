"""The user's side of a session. What it sends depends on the shape and the number of rows alone."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import Link, Reader
from veilml_core.classification import sizes
from veilml_core.classification.product import UserShares
from veilml_core.classification.release import SealedSlice, open_indexes, receive_tickets
from veilml_core.classification.scoring import Plan, UserScores
from veilml_core.classification.sparse import EncryptedTable, circuit_shares
from veilml_core.classification.stream import Method, Schedule
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import Evaluator, share_of
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.pools import ChooserPool
from veilml_core.ot.softspoken import SoftSpokenReceiver
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, ring
from veilml_core.shape import Rows
from veilml_core.symmetric import BLOCK, Hasher


class User:
    """Holds W + M1 [line, class - 1] and the receiving end of the OTs. It learns each row's class."""

    def __init__(self, session: bytes, plan: Plan, table: Elements, receiver: SoftSpokenReceiver) -> None:
        self.session, self.plan, self.receiver = session, plan, receiver
        self.by_class = np.ascontiguousarray(table.T)
        self._products: dict[Method, UserShares] = {}

    def call(self, rows: Rows) -> "UnaryRound":
        return UnaryRound(self, rows, os.urandom(BLOCK))

    def sparse_call(self, table: EncryptedTable, rows: Rows) -> "SparseRound":
        return SparseRound(self, table, rows, os.urandom(BLOCK))

    def stream(self, link: Link, schedule: Schedule, rows: Rows) -> Iterator[list[SealedSlice]]:
        """Many rows' class indexes, chunk by chunk, each in slices that are still to be paid for."""
        if schedule.method not in self._products:
            self._products[schedule.method] = schedule.product.user(self.session, self.by_class)
        shares = self._products[schedule.method]

        def chunk(party: Party, span: slice) -> list[SealedSlice]:
            return receive_tickets(party, schedule.index_share(party, shares(party, rows[span])))

        return schedule.run(link, OtKeys(self.session, receiver=self.receiver), chunk)


class CircuitInputs:
    """The user's shares of the scores, as labels on the circuit's input wires. Send `flips` to get them."""

    def __init__(self, width: int, shares: Elements, pool: ChooserPool) -> None:
        self._tags, self._bits = argmax.index_tags(len(shares) + 1), argmax.input_bits(ring(width), shares)
        self._labels, self.flips = pool.choose(self._bits)

    def evaluate(self, hash_key: bytes, gates: bytes) -> Bits:
        """The user's XOR share [bit, row] of each class index, which alone says nothing."""
        reader = Reader(gates)
        evaluator = Evaluator(_hasher(hash_key), reader.read)
        index = argmax.argmax(evaluator, evaluator.known(self._bits), self._labels, self._tags)
        reader.finish()
        return share_of(index)


class UnaryRound:
    """A few rows by Score and Decide: send `extension` and `flips`, then what `scored` returns."""

    def __init__(self, user: User, rows: Rows, nonce: bytes) -> None:
        self._user, self._scores, shape = user, UserScores(user.plan, rows), user.plan.shape
        ots_per_row = user.plan.ots_per_row + sizes.circuit_ots(shape.classes, shape.width)
        self._pool, self.extension = user.receiver.request(ots_per_row * len(rows), nonce)
        self._keys, self.flips = self._pool.choose(self._scores.choices)

    def scored(self, hash_key: bytes, tables: bytes) -> bytes:
        """From the reply to Score, the flips for Decide."""
        reader = Reader(tables)
        shares = self._scores.shares(self._user.by_class, self._keys, _hasher(hash_key), reader.read)
        reader.finish()
        self._inputs = CircuitInputs(self._user.plan.shape.width, shares, self._pool)
        return self._inputs.flips

    def decided(self, hash_key: bytes, gates: bytes, decoding: bytes) -> NDArray[np.intp]:
        """From the reply to Decide, the class indexes."""
        return open_indexes(self._inputs.evaluate(hash_key, gates), decoding)


class SparseRound:
    """A few rows by ScoreSparse: send `digests`, `extension` and `inputs.flips`, then evaluate the reply."""

    def __init__(self, user: User, table: EncryptedTable, rows: Rows, nonce: bytes) -> None:
        layout, digests = table.layout, bytearray()
        shares = circuit_shares(layout, table.digest(rows, digests.extend), runner=False)
        width = layout.shape.width + layout.guard_bits
        pool, self.extension = user.receiver.request(
            sizes.circuit_ots(layout.shape.classes, width) * len(rows), nonce
        )
        self.digests, self.inputs = bytes(digests), CircuitInputs(width, shares, pool)


def _hasher(key: bytes) -> Hasher:
    return Hasher(Reader(key).read(BLOCK))
