"""From nothing to the two ends of an OT extension: by messages for calls, or over a channel for streams."""

from collections.abc import Callable
from dataclasses import replace

from veilml_core.channel import Channel
from veilml_core.errors import Reason, VeilError
from veilml_core.mapping import Mapper, serial_map
from veilml_core.ot import base
from veilml_core.ot.delta import Delta
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.softspoken import SEEDS_SHAPE, TREES_SIZE, SoftSpokenReceiver, SoftSpokenSender
from veilml_core.party import Party
from veilml_core.symmetric import BLOCK, as_blocks

# The first byte of a sender's exported state. Delta follows, and then the base OTs' keys or the seeds.
_AWAITING_TREES, _READY = b"\1", b"\2"


class ReceiverSetup:
    """The receiver speaks first: it sends `point`, and makes its end from the reply."""

    def __init__(self) -> None:
        self._base = base.BaseSender.generate()
        self.point = self._base.point

    def finish(self, session: bytes, reply: bytes, mapper: Mapper = serial_map) -> SoftSpokenReceiver:
        """The receiver, whose `trees` must reach the sender before the first extension."""
        return SoftSpokenReceiver(session, self._base.keys(session, reply, mapper))


def answer_setup(session: bytes, point: bytes) -> tuple[bytes, bytes]:
    """The sender's reply to the point, and its secret state, which is opaque to whoever keeps it."""
    delta = Delta.generate()
    reply, keys = base.receive(session, point, delta.columns())
    return reply, _AWAITING_TREES + delta.export_secret() + keys.tobytes()


def resume_sender(session: bytes, state: bytes, trees: bytes) -> tuple[SoftSpokenSender, bytes]:
    """The sender that a state describes, and the state to keep. `trees` are needed the first time only."""
    stage, delta, keys = state[:1], Delta(state[1 : 1 + BLOCK]), state[1 + BLOCK :]
    if stage == _READY:
        return SoftSpokenSender(session, delta, as_blocks(keys, *SEEDS_SHAPE)), state
    if not trees:  # the receiver sent them before, and the state that they led to has been lost
        raise VeilError(Reason.SESSION_NOT_FOUND, "The session's OT set-up is incomplete.")
    sender = SoftSpokenSender.from_base(session, delta, as_blocks(keys, base.COUNT), trees)
    return sender, _READY + delta.export_secret() + sender.seeds.tobytes()


def start_ot(channel: Channel, session: bytes, first: bool, mapper: Mapper = serial_map) -> OtKeys:
    """Base OTs over a channel, for one direction: the first side ends as the sender."""
    if first:
        reply, state = answer_setup(session, bytes(channel.receive(base.POINT)))
        channel.send(reply)
        sender, _ = resume_sender(session, state, bytes(channel.receive(TREES_SIZE)))
        return OtKeys(session, sender=sender)
    setup = ReceiverSetup()
    channel.send(setup.point)
    receiver = setup.finish(session, bytes(channel.receive(base.REPLY_SIZE)), mapper)
    channel.send(receiver.trees)
    return OtKeys(session, receiver=receiver)


def reverse_ot(channel: Channel, keys: OtKeys, meanwhile: Callable[[], None] = lambda: None) -> OtKeys:
    """Keys for both directions from those for one: 128 extended OTs serve as the other way's base OTs.

    Each side calls `meanwhile` after its own message, so what the chooser sends there takes no round trip.
    """
    party, session = Party(channel, keys, holds=keys.sender is not None), keys.session + b"/reverse"
    if party.holds:
        receiver = SoftSpokenReceiver(session, party.own_hash.hash_pairs(party.offer_pairs((base.COUNT,))))
        party.send(receiver.trees)
        meanwhile()
        return replace(keys, receiver=receiver)
    delta = Delta.generate()
    chosen = party.choose(delta.columns())
    party.flush()
    meanwhile()
    base_keys = party.their_hash.hash(chosen)
    return replace(
        keys, sender=SoftSpokenSender.from_base(session, delta, base_keys, party.receive(TREES_SIZE))
    )
