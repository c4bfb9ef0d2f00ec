"""How a stream ends each chunk, so that a charged row is a delivered row.

Best of K leaves each side with an XOR share of every row's class index. The runner does not send its
share. It sends tickets, each of which holds the share of one small slice of rows, sealed. The user then
pays for one ticket at a time, and gets it opened. A stream that breaks has therefore cost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilml_core.channel import even_spans
from veilml_core.errors import malformed
from veilml_core.ot.pools import pack_bits, packed_size, unpack_bits
from veilml_core.party import Party
from veilml_core.ring import Bits, Buffer

SLICE_ROWS = 5000  # few enough to lose in a crash, and enough to be worth a call and a transaction
_LENGTH_BYTES = 2

Seal = Callable[[int, bytes], bytes]  # from a number of rows and the runner's share of them to a ticket


def open_indexes(share: Bits, runners_share: Buffer) -> NDArray[np.intp]:
    """Each row's class index, from the user's share [bit, row] and the runner's packed one."""
    if len(runners_share) != packed_size(share.size):
        raise malformed("The runner's share of the labels has the wrong length.")
    return (1 << np.arange(len(share))) @ (share ^ unpack_bits(runners_share, share.shape))


@dataclass(frozen=True, repr=False)
class SealedSlice:
    """Rows whose labels are worked out but not yet paid for. It tells the user nothing of them."""

    share: Bits  # the user's, as [bit, row]
    ticket: bytes

    def __len__(self) -> int:
        return self.share.shape[1]

    def open(self, runners_share: Buffer) -> NDArray[np.intp]:
        return open_indexes(self.share, runners_share)


def send_tickets(party: Party, share: Bits, seal: Seal) -> None:
    """The runner's side, with its share [bit, row] of a chunk's class indexes."""
    for span in even_spans(share.shape[1], SLICE_ROWS):
        ticket = seal(span.stop - span.start, pack_bits(share[:, span]))
        party.send(len(ticket).to_bytes(_LENGTH_BYTES, "big") + ticket)


def receive_tickets(party: Party, share: Bits) -> list[SealedSlice]:
    """The user's side, with its own share."""
    slices = []
    for span in even_spans(share.shape[1], SLICE_ROWS):
        length = int.from_bytes(party.receive(_LENGTH_BYTES), "big")
        slices.append(SealedSlice(share[:, span], bytes(party.receive(length))))
    return slices
