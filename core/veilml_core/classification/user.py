"""The user's side of a session. What it sends depends on the shape and the number of rows alone."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilml_core.best_of_k import Route, best_of_k
from veilml_core.channel import Channel, Link, Reader
from veilml_core.classification import sizes
from veilml_core.classification.release import SealedSlice, open_indexes, receive_tickets
from veilml_core.classification.scoring import Plan, UserScores
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import Evaluator, share_of
from veilml_core.ot.extension import OtReceiver
from veilml_core.party import OtKeys, Party, reverse_ot
from veilml_core.ring import Elements
from veilml_core.shape import Rows
from veilml_core.symmetric import BLOCK, Hasher


class User:
    """Holds W + M1, as [lines, columns], and the receiving end of the OTs."""

    def __init__(self, session: bytes, plan: Plan, table: Elements, receiver: OtReceiver) -> None:
        self.session, self.plan, self.receiver = session, plan, receiver
        self.by_class = np.ascontiguousarray(table.T)
        self.tags = argmax.index_tags(plan.shape.classes)

    def stream(self, link: Link, rows: Rows) -> Iterator[list[SealedSlice]]:
        """Many rows' class indexes, chunk by chunk, each in slices that are still to be paid for."""
        keys = OtKeys(self.session, receiver=self.receiver)
        if sizes.ots(self.plan, Route.LOOKUPS)[1]:
            keys = link.run(partial(reverse_ot, keys=keys))
        tasks = (partial(self._chunk, keys, rows[span]) for span in sizes.chunks(self.plan, len(rows)))
        return link.map(tasks, sizes.lanes(self.plan))

    def _chunk(self, keys: OtKeys, rows: Rows, channel: Channel) -> list[SealedSlice]:
        party, scores = Party(channel, keys, holds=False), UserScores(self.plan, rows)
        runners, users = sizes.ots(self.plan, Route.LOOKUPS)
        party.reserve(runners * len(rows), users * len(rows))
        chosen = party.choose(scores.choices)
        party.flush()
        shares = scores.shares(self.by_class, chosen, party.their_hash, party.receive)
        index = best_of_k(party, self.plan.ring, shares, self.tags, Route.LOOKUPS)
        return receive_tickets(party, index)


class UnaryRound:
    """A few rows by two calls: send `extension` and `flips`, then what `scored` returns."""

    def __init__(self, user: User, rows: Rows, nonce: bytes | None = None) -> None:
        self._user, self._scores = user, UserScores(user.plan, rows)
        count = sizes.ots(user.plan, Route.GARBLED)[0] * len(rows)
        self._pool, self.extension = user.receiver.extend(count, nonce)
        self._keys, self.flips = self._pool.choose(self._scores.choices)

    def scored(self, hash_key: bytes, tables: bytes) -> bytes:
        """From the reply to Score, the flips for Decide."""
        reader = Reader(tables)
        shares = self._scores.shares(self._user.by_class, self._keys, _hasher(hash_key), reader.read)
        reader.finish()
        self._bits = argmax.input_bits(self._user.plan.ring, shares)
        self._keys, flips = self._pool.choose(self._bits)
        return flips

    def decided(self, hash_key: bytes, gates: bytes, decoding: bytes) -> NDArray[np.intp]:
        """From the reply to Decide, the class indexes."""
        reader = Reader(gates)
        evaluator = Evaluator(_hasher(hash_key), reader.read)
        index = argmax.argmax(evaluator, evaluator.known(self._bits), self._keys, self._user.tags)
        reader.finish()
        return open_indexes(share_of(index), decoding)


def _hasher(key: bytes) -> Hasher:
    return Hasher(Reader(key).read(BLOCK))
