"""One side of a lane: its channel, its hashes, and OTs in both directions, extended as they run out."""

import os
import weakref
from collections.abc import Callable
from math import prod

import numpy as np

from veilml_core.channel import Channel
from veilml_core.garbling.gates import Evaluator, Garbler, Gates, Wires, share_of
from veilml_core.ot.delta import Delta
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.one_of_eight import OneOfEight
from veilml_core.ot.pools import ChooserPool, HolderPool, pack_bits, packed_size, unpack_bits
from veilml_core.ring import Bits, Buffer
from veilml_core.symmetric import BLOCK, Blocks, Hasher

Circuit = Callable[[Gates, Wires, Wires], Wires]  # of the garbler's inputs and the evaluator's

FEWEST_OTS = 2048  # in one extension: fewer would cost about as much


class Party:
    """Where the sides' parts differ, the one that `holds` garbles and offers tables; the other chooses.

    Each side opens the lane with a fresh hash key, which serves the OTs that it sends and its garbling.
    """

    def __init__(self, channel: Channel, keys: OtKeys, holds: bool) -> None:
        self.holds, self.keys, self._channel = holds, keys, channel
        self.send, self.flush, self.idle = channel.send, channel.flush, channel.idle
        hash_key = os.urandom(BLOCK)
        self.own_hash = Hasher(hash_key)
        channel.send(hash_key)
        self._their_hash: Hasher | None = None
        self._one_of_eight: OneOfEight | None = None
        no_keys = np.empty((0, 2), np.uint64)
        self._choosing = ChooserPool(no_keys, np.empty(0, np.uint8))
        self._holding = HolderPool(no_keys, keys.sender.delta if keys.sender else Delta.generate())

    @property
    def their_hash(self) -> Hasher:
        if self._their_hash is None:
            self._their_hash = Hasher(self._channel.receive(BLOCK))
        return self._their_hash

    @property
    def delta(self) -> Delta:
        return self._holding.delta

    @property
    def holders_hash(self) -> Hasher:
        return self.own_hash if self.holds else self.their_hash

    @property
    def one_of_eight(self) -> OneOfEight:
        # Not a `cached_property`: in Python 3.11 all instances share its lock, and this waits for the peer.
        if self._one_of_eight is None:
            # Weakly, or the cycle would keep a finished lane's large arrays until the next collection.
            self._one_of_eight = self.keys.end(self.holds).one_of_eight(weakref.proxy(self))
        return self._one_of_eight

    def receive(self, size: int) -> Buffer:
        _ = self.their_hash  # its key leads the stream
        return self._channel.receive(size)

    def send_bits(self, bits: Bits) -> None:
        self.send(pack_bits(bits))

    def receive_bits(self, shape: tuple[int, ...]) -> Bits:
        return unpack_bits(self.receive(packed_size(prod(shape))), shape)

    def choosing_pool(self, count: int) -> ChooserPool:
        """The OTs that this side receives, of which at least `count` are ready."""
        if (lacking := count - self._choosing.size) > 0:
            assert self.keys.receiver
            self._choosing.add(self.keys.receiver.extend(self, max(lacking, FEWEST_OTS)))
        return self._choosing

    def holding_pool(self, count: int) -> HolderPool:
        """The other end of the other side's `choosing_pool`."""
        if (lacking := count - self._holding.size) > 0:
            assert self.keys.sender
            self._holding.add(self.keys.sender.extend(self, max(lacking, FEWEST_OTS)))
        return self._holding

    def prepare(self, count: int) -> None:
        """Have that many OTs from the holder to the chooser ready."""
        (self.holding_pool if self.holds else self.choosing_pool)(count)

    def prepare_both_ways(self, count: int) -> None:
        """Call this before both sides `choose` at once, since a chooser may have to hear from the sender.

        For silent OTs the sender speaks, and for plain ones the receiver. Each side speaks before it listens.
        """
        sender, receiver = self.keys.sender, self.keys.receiver
        if not (count and sender and receiver and (sender.is_silent or receiver.is_silent)):
            return
        for end in (sender, receiver) if self.holds else (receiver, sender):
            end.start(self)
        if sender.is_silent:
            self.holding_pool(count)
        self.choosing_pool(count)
        self.holding_pool(count)

    def choose(self, bits: Bits) -> Blocks:
        """The key that each bit chooses. The other side sees only the bits xor the OTs' random choices."""
        keys, flips = self.choosing_pool(bits.size).choose(bits)
        self.send(flips)
        return keys

    def offer(self, shape: tuple[int, ...]) -> Blocks:
        """The keys of choice 0 in the OTs that the other side's `choose` starts."""
        pool = self.holding_pool(prod(shape))
        return pool.offer(shape, self.receive(packed_size(prod(shape))))

    def offer_pairs(self, shape: tuple[int, ...]) -> Blocks:
        return self.delta.pair(self.offer(shape))

    def compute(self, circuit: Circuit, bits: Bits) -> Bits:
        """XOR shares of a circuit's output. Both sides feed in bits of one shape, and learn nothing."""
        return share_of(circuit(*self.input_wires(bits)))

    def input_wires(self, bits: Bits) -> tuple[Gates, Wires, Wires]:
        """This side's gates for one circuit, the garbler's inputs, and the evaluator's."""
        gates: Gates
        if self.holds:
            evaluators, gates = self.offer(bits.shape), Garbler(self.delta, self.own_hash, self.send)
        else:
            evaluators, gates = self.choose(bits), Evaluator(self.their_hash, self.receive)
        return gates, gates.known(bits), evaluators

    def open(self, share: Bits) -> Bits:
        """Show XOR-shared bits to both sides."""
        self.send_bits(share)
        return share ^ self.receive_bits(share.shape)

    def public(self, values: np.ndarray) -> np.ndarray:
        """A share of values that both sides know."""
        return values if self.holds else np.zeros_like(values)
