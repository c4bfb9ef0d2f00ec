"""One side of a lane: its channel, its hashes, and OTs in both directions, extended as they run out."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from veilml_core.channel import Channel
from veilml_core.garbling.gates import Evaluator, Garbler, Gates, Wires, share_of
from veilml_core.ot import base
from veilml_core.ot.delta import Delta
from veilml_core.ot.extension import TREES_SIZE, OtReceiver, OtSender, extension_size
from veilml_core.ot.pools import ChooserPool, HolderPool, pack_bits, packed_size, unpack_bits
from veilml_core.ring import Bits, Buffer
from veilml_core.symmetric import BLOCK, Blocks, Hasher

Circuit = Callable[[Gates, Wires, Wires], Wires]  # of the garbler's inputs and the evaluator's

MOST_OTS_AHEAD = 1 << 20
_PIECE = 1 << 17  # OTs in one extension: enough to hide its fixed cost, few enough to stay in cache


@dataclass(repr=False)
class OtKeys:
    """What lasts from lane to lane. Each direction has its own delta, which only its sender knows."""

    session: bytes
    sender: OtSender | None = None
    receiver: OtReceiver | None = None


class Party:
    """Where the sides' parts differ, the one that `holds` garbles and offers tables; the other chooses."""

    def __init__(self, channel: Channel, keys: OtKeys, holds: bool) -> None:
        self.holds, self.keys, self._channel = holds, keys, channel
        self.send, self.flush = channel.send, channel.flush
        hash_key = os.urandom(BLOCK)
        self.own_hash = Hasher(hash_key)  # for OTs in which this side is the sender
        channel.send(hash_key)
        self._their_hash: Hasher | None = None
        self._to_choose = self._to_offer = 0  # announced, and not yet extended
        none = np.empty((0, 2), np.uint64)
        self._choosing = ChooserPool(none, np.empty(0, np.uint8))
        self._holding = HolderPool(none, keys.sender.delta if keys.sender else Delta())

    @property
    def their_hash(self) -> Hasher:
        self._their_hash = self._their_hash or Hasher(self._channel.receive(BLOCK))
        return self._their_hash

    @property
    def delta(self) -> Delta:
        return self._holding.delta

    def receive(self, size: int) -> Buffer:
        _ = self.their_hash  # its key leads the stream
        return self._channel.receive(size)

    def reserve(self, holders: int, choosers: int = 0) -> None:
        """Say how many OTs the holding side, and the choosing side, will send, and start extending them."""
        to_offer, to_choose = (holders, choosers) if self.holds else (choosers, holders)
        self._to_choose, self._to_offer = to_choose - self._choosing.size, to_offer - self._holding.size
        self._stock_choosing(0)
        self._stock_holding(0)

    def choose(self, bits: Bits) -> Blocks:
        if bits.size > self._choosing.size:
            self._stock_choosing(bits.size - self._choosing.size)
        keys, flips = self._choosing.choose(bits)
        self.send(flips)
        return keys

    def offer(self, shape: tuple[int, ...]) -> Blocks:
        """The keys of choice 0 in the OTs that the other side's `choose` starts."""
        if prod(shape) > self._holding.size:
            self._stock_holding(prod(shape) - self._holding.size)
        return self._holding.offer(shape, self.receive(packed_size(prod(shape))))

    def offer_pairs(self, shape: tuple[int, ...]) -> Blocks:
        return self.delta.pair(self.offer(shape))

    def compute(self, circuit: Circuit, bits: Bits) -> Bits:
        """XOR shares of a circuit's output. Both sides feed in bits of one shape."""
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
        self.send(pack_bits(share))
        return share ^ unpack_bits(self.receive(packed_size(share.size)), share.shape)

    def public(self, values: np.ndarray) -> np.ndarray:
        """A share of values that both sides know."""
        return values if self.holds else np.zeros_like(values)

    def _stock_choosing(self, lacking: int) -> None:
        for piece, count in enumerate(_pieces(lacking, self._to_choose)):
            assert self.keys.receiver
            if piece:
                self.flush()  # the other side checks one piece while this makes the next
            pool, message = self.keys.receiver.extend(count)
            self._choosing.add(pool)
            self._to_choose -= count
            self.send(message)

    def _stock_holding(self, lacking: int) -> None:
        for count in _pieces(lacking, self._to_offer):
            assert self.keys.sender
            self._holding.add(self.keys.sender.extend(count, self.receive(extension_size(count))))
            self._to_offer -= count


def _pieces(lacking: int, announced: int) -> list[int]:
    count = max(lacking, min(announced, MOST_OTS_AHEAD))
    pieces = -(-count // _PIECE)
    return [(count + index) // pieces for index in range(pieces)]


def reverse_ot(channel: Channel, keys: OtKeys) -> OtKeys:
    """Keys for both directions from those for one: 128 extended OTs serve as the other way's base OTs."""
    party, session = Party(channel, keys, holds=keys.sender is not None), keys.session + b"/reverse"
    if party.holds:
        receiver = OtReceiver(session, party.own_hash.hash_pairs(party.offer_pairs((base.COUNT,))))
        party.send(receiver.trees)
        return OtKeys(keys.session, keys.sender, receiver)
    delta = Delta()
    chosen = party.choose(delta.columns())
    sender = OtSender.from_base(session, delta, party.their_hash.hash(chosen), party.receive(TREES_SIZE))
    return OtKeys(keys.session, sender, keys.receiver)


def start_ot(channel: Channel, session: bytes, first: bool) -> OtKeys:
    """Base OTs over a channel, for one direction: the first side ends as the sender."""
    if first:
        delta = Delta()
        reply, chosen = base.receive(session, bytes(channel.receive(base.POINT)), delta.columns())
        channel.send(reply)
        return OtKeys(session, sender=OtSender.from_base(session, delta, chosen, channel.receive(TREES_SIZE)))
    base_sender = base.BaseSender()
    channel.send(base_sender.point)
    receiver = OtReceiver(session, base_sender.keys(session, bytes(channel.receive(base.REPLY_SIZE))))
    channel.send(receiver.trees)
    return OtKeys(session, receiver=receiver)
