"""Correlated OTs, whichever way they are made. `ot_setup` makes the two ends, and exports a sender's state.

In each OT the receiver ends with a random bit x and a key t, and the sender with the key t xor x * delta.
The sender learns nothing of x, and the receiver nothing of delta.
"""

from dataclasses import dataclass
from typing import Protocol

from veilml_core.channel import Channel
from veilml_core.cost import Cost
from veilml_core.ot.delta import Delta
from veilml_core.ot.pools import ChooserPool, HolderPool


class OtSender(Protocol):
    delta: Delta
    # If so, the receiver waits for the sender in `extend`, and has no say in the values of its keys.
    is_silent: bool

    def extend(self, channel: Channel, count: int) -> HolderPool:
        """At least `count` more OTs. The receiver asks for the same count."""


class OtReceiver(Protocol):
    is_silent: bool

    def extend(self, channel: Channel, count: int) -> ChooserPool: ...


@dataclass(frozen=True)
class OtCost:
    """What a way of making OTs takes."""

    start: Cost
    each: Cost

    def of(self, count: float) -> Cost:
        return self.start + self.each * count


@dataclass(frozen=True, repr=False)
class OtKeys:
    """One side's ends of the OTs in each direction. Each direction has its own delta."""

    session: bytes
    sender: OtSender | None = None
    receiver: OtReceiver | None = None
