"""Correlated OTs, whichever way they are made. `ot_setup` makes the two ends, and exports a sender's state.

In each OT the receiver ends with a random bit x and a key t, and the sender with the key t xor x * delta.
The sender learns nothing of x, and the receiver nothing of delta.
"""

from dataclasses import dataclass
from typing import Protocol

from veilml_core.channel import Channel
from veilml_core.cost import Cost
from veilml_core.ot.delta import Delta
from veilml_core.ot.one_of_eight import OneOfEight
from veilml_core.ot.pools import ChooserPool, HolderPool
from veilml_core.symmetric import Hasher


class Lane(Channel, Protocol):
    """What an end needs of the `Party` that it serves."""

    holds: bool

    @property
    def delta(self) -> Delta: ...

    @property
    def holders_hash(self) -> Hasher: ...

    def holding_pool(self, count: int) -> HolderPool: ...

    def choosing_pool(self, count: int) -> ChooserPool: ...


class OtEnd(Protocol):
    is_silent: bool  # if so, the receiver waits for the sender in `extend`

    def start(self, channel: Channel) -> None:
        """Do now what the first extension would begin with. Both ends must."""

    def one_of_eight(self, lane: Lane) -> OneOfEight:
        """For a lane whose holder is the sender."""


class OtSender(OtEnd, Protocol):
    delta: Delta

    def extend(self, channel: Channel, count: int) -> HolderPool:
        """At least `count` more OTs. The receiver asks for the same count."""


class OtReceiver(OtEnd, Protocol):
    def extend(self, channel: Channel, count: int) -> ChooserPool: ...


@dataclass(frozen=True)
class OtCost:
    """What a way of making OTs takes."""

    start: Cost
    each: Cost
    one_of_eight: Cost

    def of(self, count: float) -> Cost:
        return self.start + self.each * count


@dataclass(frozen=True, repr=False)
class OtKeys:
    """One side's ends of the OTs in each direction. Each direction has its own delta."""

    session: bytes
    sender: OtSender | None = None
    receiver: OtReceiver | None = None

    def end(self, holds: bool) -> OtEnd:
        """This side's end of the OTs from the holder to the chooser."""
        end = self.sender if holds else self.receiver
        assert end
        return end
