"""One server's end of a job's link: lanes in which the two servers take turns at each role."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from veilml_core.best_of_k import Network
from veilml_core.channel import Channel, Link, even_spans
from veilml_core.party import Party, reverse_ot, start_ot

Result = TypeVar("Result")

_CHUNK_OTS = 1 << 20
_CHUNK_PRODUCTS = 1 << 18


class Peers:
    """Making one runs the base OTs. The servers agree on `session` and `network`, not on `first`."""

    def __init__(self, link: Link, session: bytes, first: bool, network: Network) -> None:
        self.first, self.network, self._link = first, network, link
        keys = link.run(partial(start_ot, session=session, first=first))
        self._keys = link.run(partial(reverse_ot, keys=keys))

    def run(self, task: Callable[[Party], Result]) -> Result:
        return self._link.run(lambda channel: task(Party(channel, self._keys, self.first)))

    def over_rows(
        self, task: Callable[[Party, slice], Result], rows: int, ots: int, products: int = 0
    ) -> Iterator[Result]:
        """The task's result for each chunk of rows, which is sized by what one row costs."""

        def lane(index: int, span: slice, channel: Channel) -> Result:
            return task(Party(channel, self._keys, holds=self.first == bool(index % 2)), span)

        most = max(4, min(_CHUNK_OTS // max(ots, 16), _CHUNK_PRODUCTS // max(products, 1)))
        return self._link.map(partial(lane, *chunk) for chunk in enumerate(even_spans(rows, most)))
