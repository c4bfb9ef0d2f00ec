"""The runner's side of a session. Whatever the user sends, only a share of each index is ever opened."""

import os
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from veilml_core.best_of_k import Route, best_of_k
from veilml_core.channel import Channel, Link
from veilml_core.classification import release, sizes
from veilml_core.classification.scoring import Plan, runner_shares
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import Garbler, share_of
from veilml_core.ot.delta import Delta
from veilml_core.ot.extension import OtSender
from veilml_core.ot.pools import HolderPool, pack_bits, unpack_bits
from veilml_core.party import OtKeys, Party, reverse_ot
from veilml_core.sealed_model import session_mask
from veilml_core.symmetric import BLOCK, Hasher, as_blocks


@dataclass(frozen=True)
class Pending:
    """The runner's secrets between Score and Decide."""

    classes: int
    width: int
    rows: int
    delta: bytes = field(repr=False)
    inputs: bytes = field(repr=False)  # the runner's bits for the circuit
    keys: bytes = field(repr=False)  # of the OTs that will carry the user's


class Runner:
    """Holds the seed of M1, and the sending end of the OTs."""

    def __init__(self, session: bytes, plan: Plan, seed: bytes, sender: OtSender) -> None:
        self._session, self.plan, self._sender = session, plan, sender
        self._by_class = plan.ring.negate(np.ascontiguousarray(session_mask(seed, plan.shape).T))

    def score(
        self, rows: int, extension: bytes, flips: bytes, hash_key: bytes | None = None
    ) -> tuple[bytes, bytes, Pending]:
        """The reply's hash key and tables, and what `decide` will need."""
        plan, hash_key, delta = self.plan, hash_key or os.urandom(BLOCK), self._sender.delta
        pool = self._sender.extend(sizes.ots(plan, Route.GARBLED)[0] * rows, extension)
        tables: list[bytes] = []
        zero_keys = pool.offer((plan.ots_per_row * rows,), flips)
        shares = runner_shares(plan, rows, self._by_class, zero_keys, delta, Hasher(hash_key), tables.append)
        secrets = (
            delta.export_secret(),
            pack_bits(argmax.input_bits(plan.ring, shares)),
            pool.take(pool.size)[0].tobytes(),
        )
        return hash_key, b"".join(tables), Pending(plan.shape.classes, plan.shape.width, rows, *secrets)

    def stream(self, link: Link, rows: int, seal: release.Seal) -> None:
        """Serve many rows. The user is left with sealed tickets, and no label; see `release`."""
        keys = OtKeys(self._session, sender=self._sender)
        if sizes.ots(self.plan, Route.LOOKUPS)[1]:
            keys = link.run(partial(reverse_ot, keys=keys))
        counts = [span.stop - span.start for span in sizes.chunks(self.plan, rows)]
        for _ in link.map(
            (partial(self._chunk, keys, count, seal) for count in counts), sizes.lanes(self.plan)
        ):
            pass

    def _chunk(self, keys: OtKeys, rows: int, seal: release.Seal, channel: Channel) -> None:
        party, plan = Party(channel, keys, holds=True), self.plan
        runners, users = sizes.ots(plan, Route.LOOKUPS)
        party.reserve(runners * rows, users * rows)
        zero_keys = party.offer((plan.ots_per_row * rows,))
        shares = runner_shares(plan, rows, self._by_class, zero_keys, party.delta, party.own_hash, party.send)
        tags = argmax.index_tags(plan.shape.classes)
        release.send_tickets(party, best_of_k(party, plan.ring, shares, tags, Route.LOOKUPS), seal)


def decide(pending: Pending, flips: bytes, hash_key: bytes | None = None) -> tuple[bytes, bytes, bytes]:
    """The reply's hash key, garbled gates and decoding bits. The rows must have been paid for."""
    shape = pending.width, argmax.input_numbers(pending.classes), pending.rows
    delta, hash_key = Delta(pending.delta), hash_key or os.urandom(BLOCK)
    users = HolderPool(as_blocks(pending.keys, -1), delta).offer(shape, flips)
    gates: list[bytes] = []
    garbler = Garbler(delta, Hasher(hash_key), gates.append)
    runners = garbler.known(unpack_bits(pending.inputs, shape))
    index = argmax.argmax(garbler, runners, users, argmax.index_tags(pending.classes))
    return hash_key, b"".join(gates), pack_bits(share_of(index))
