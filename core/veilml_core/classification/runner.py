"""The runner's side of a session. Whatever the user sends, only a share of each index is ever opened."""

import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from veilml_core.channel import Link, Reader
from veilml_core.classification import release, sizes
from veilml_core.classification.product import RunnerShares
from veilml_core.classification.scoring import Plan, runner_shares
from veilml_core.classification.sparse import TableKey, circuit_shares
from veilml_core.classification.stream import Method, Schedule, product_of
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import Garbler, share_of
from veilml_core.ot.delta import Delta
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.pools import HolderPool, pack_bits, unpack_bits
from veilml_core.ot.softspoken import SoftSpokenSender
from veilml_core.party import Party
from veilml_core.ring import Elements, ring
from veilml_core.sealed_model import session_mask
from veilml_core.symmetric import BLOCK, Hasher, as_blocks


@dataclass(frozen=True)
class Pending:
    """The runner's secrets between its shares of the scores and the circuit."""

    classes: int
    width: int
    rows: int
    delta: bytes = field(repr=False)
    inputs: bytes = field(repr=False)  # the runner's bits for the circuit
    keys: bytes = field(repr=False)  # of the OTs that will carry the user's

    @classmethod
    def of(cls, width: int, shares: Elements, pool: HolderPool) -> "Pending":
        inputs = pack_bits(argmax.input_bits(ring(width), shares))
        (keys,) = pool.take(pool.size)
        return cls(
            len(shares) + 1, width, shares.shape[1], pool.delta.export_secret(), inputs, keys.tobytes()
        )


def runners_table(plan: Plan, seed: bytes) -> Elements:
    """-M1, as [class - 1, line]."""
    return plan.ring.negate(np.ascontiguousarray(session_mask(seed, plan.shape).T))


class Runner:
    """Holds the seed of M1, and the sending end of the OTs. It learns only how many rows there are."""

    def __init__(self, session: bytes, plan: Plan, seed: bytes, sender: SoftSpokenSender) -> None:
        self._session, self.plan, self._seed, self._sender = session, plan, seed, sender

    @cached_property
    def _table(self) -> Elements:
        return runners_table(self.plan, self._seed)

    def score(self, rows: int, extension: bytes, flips: bytes) -> tuple[bytes, bytes, Pending]:
        """The reply's hash key and tables, and what `decide` will need."""
        hash_key = os.urandom(BLOCK)
        return hash_key, *self.score_under(hash_key, rows, extension, flips)

    def score_under(
        self, hash_key: bytes, rows: int, extension: bytes, flips: bytes
    ) -> tuple[bytes, Pending]:
        plan, shape = self.plan, self.plan.shape
        pool = self._sender.accept(
            (plan.ots_per_row + sizes.circuit_ots(shape.classes, shape.width)) * rows, extension
        )
        zero_keys, tables = pool.offer((plan.ots_per_row * rows,), flips), bytearray()
        shares = runner_shares(
            plan, rows, self._table, zero_keys, pool.delta, Hasher(hash_key), tables.extend
        )
        return bytes(tables), Pending.of(shape.width, shares, pool)

    def score_sparse(
        self, key: TableKey, rows: int, digests: bytes, extension: bytes, flips: bytes
    ) -> tuple[bytes, bytes, bytes]:
        """What `decide` gives, from the user's digests. Withhold the decoding bits until they are paid for.

        The circuit is garbled here and now, so that the digests answer once, as the key has counted them.
        """
        layout, reader = key.layout, Reader(digests)
        shares = circuit_shares(layout, key.shares(rows, reader.read), runner=True)
        reader.finish()
        width = layout.shape.width + layout.guard_bits
        pool = self._sender.accept(sizes.circuit_ots(layout.shape.classes, width) * rows, extension)
        return decide(Pending.of(width, shares, pool), flips)

    def stream(self, link: Link, schedule: Schedule, seal: release.Seal) -> None:
        """Serve many rows. The user is left with sealed tickets, and no label; see `release`."""

        def chunk(party: Party, span: slice) -> None:
            scores = self._product(schedule)(party, span.stop - span.start)
            release.send_tickets(party, schedule.index_share(party, scores), seal)

        for _ in schedule.run(link, OtKeys(self._session, sender=self._sender), chunk):
            pass

    def _product(self, schedule: Schedule) -> RunnerShares:
        """Prepared inside a lane, which waits its turn for the processor."""
        if schedule.method is Method.DENSE:
            return _dense_product(self.plan, self._session, self._seed)
        return schedule.product.runner(self._session, self._table)


@lru_cache(maxsize=4)
def _dense_product(plan: Plan, session: bytes, seed: bytes) -> RunnerShares:
    """Preparing it takes as long as a batch does, so a session's next stream reuses it."""
    return product_of(plan, Method.DENSE).runner(session, runners_table(plan, seed))


def decide(pending: Pending, flips: bytes) -> tuple[bytes, bytes, bytes]:
    """The reply's hash key, garbled gates and decoding bits. The last must be paid for."""
    hash_key = os.urandom(BLOCK)
    return hash_key, *decide_under(hash_key, pending, flips)


def decide_under(hash_key: bytes, pending: Pending, flips: bytes) -> tuple[bytes, bytes]:
    shape = pending.width, argmax.input_numbers(pending.classes), pending.rows
    delta, gates = Delta(pending.delta), bytearray()
    garbler = Garbler(delta, Hasher(hash_key), gates.extend)
    users_inputs = HolderPool(as_blocks(pending.keys, -1), delta).offer(shape, flips)
    own_inputs = garbler.known(unpack_bits(pending.inputs, shape))
    index = argmax.argmax(garbler, own_inputs, users_inputs, argmax.index_tags(pending.classes))
    return bytes(gates), pack_bits(share_of(index))
