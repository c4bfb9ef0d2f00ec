"""One server's end of a job's link: lanes in which the two servers take turns at each role."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from veilml_core.channel import Channel, Link
from veilml_core.cost import Network
from veilml_core.ot_setup import reverse_ot, start_ot
from veilml_core.party import Party

Result = TypeVar("Result")
Rest = ParamSpec("Rest")


class Peers:
    """Making one runs the base OTs. The servers agree on `session` and `network`, not on `first`."""

    def __init__(self, link: Link, session: bytes, first: bool, network: Network) -> None:
        self.session, self.first, self.network, self._link = session, first, network, link
        keys = link.run(partial(start_ot, session=session, first=first))
        self._keys = link.run(partial(reverse_ot, keys=keys))

    def run(
        self, task: Callable[Concatenate[Party, Rest], Result], *arguments: Rest.args, **named: Rest.kwargs
    ) -> Result:
        """One lane, in which the first server holds."""
        return self._link.run(partial(self._lane, True, lambda party: task(party, *arguments, **named)))

    def map(self, tasks: Iterable[Callable[[Party], Result]]) -> Iterator[Result]:
        """A lane for each task, several at once. The servers hold in turn, to even out their work."""
        return self._link.map(partial(self._lane, index % 2 == 0, task) for index, task in enumerate(tasks))

    def _lane(self, first_holds: bool, task: Callable[[Party], Result], channel: Channel) -> Result:
        return task(Party(channel, self._keys, holds=self.first == first_holds))
