"""One server's end of a job's link: lanes in which the two servers take turns at each role."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from veilml_core.channel import MOST_LANES, Channel, Link
from veilml_core.cost import Network
from veilml_core.mapping import Mapper, serial_map
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.silent import SILENT, silent_keys
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.ot_setup import reverse_ot, start_ot
from veilml_core.party import Party
from veilml_core.symmetric import digest

Result = TypeVar("Result")
Rest = ParamSpec("Rest")

PROTOCOL_VERSION = 3
_LEAST_SILENT_GAIN = 0.03  # seconds, below which a process need not load the compiled kernels


class Peers:
    """Making one runs the base OTs. The servers agree on `session` and `network`, not on `first`."""

    def __init__(
        self, link: Link, session: bytes, first: bool, network: Network, mapper: Mapper = serial_map
    ) -> None:
        self.session, self.first, self.network, self._link = session, first, network, link
        # Ray's workers exchange no version, so it goes into the OTs, whose check fails where two differ.
        ot_session = digest("job-ots", session, bytes([PROTOCOL_VERSION]))
        keys = link.run(partial(start_ot, session=ot_session, first=first, mapper=mapper))
        self._keys = link.run(partial(reverse_ot, keys=keys))
        self._slots = [self._keys] * MOST_LANES

    def run(
        self, task: Callable[Concatenate[Party, Rest], Result], *arguments: Rest.args, **named: Rest.kwargs
    ) -> Result:
        """One lane, in which the first server holds."""
        return self._link.run(
            partial(self._lane, self._keys, self.first, lambda party: task(party, *arguments, **named))
        )

    def map(self, tasks: Iterable[Callable[[Party], Result]], count: int) -> Iterator[Result]:
        """A lane for each of `count` tasks, several at once. The servers hold in turn, to share the work.

        Lanes take the slots in turn too. A lane starts only after the last one in its slot has ended.
        """
        lanes = (
            partial(self._lane, self._slots[index % MOST_LANES], self._holds(index), task)
            for index, task in enumerate(tasks)
        )
        return self._link.map(lanes, min(count, MOST_LANES))

    def choose_ots(self, holders_ots: float, choosers_ots: float) -> None:
        """Make `map`'s OTs silent in each direction where it pays, given roughly how many a slot takes."""
        holders_gain, choosers_gain = map(self._silent_gain, (holders_ots, choosers_ots))
        if holders_gain < _LEAST_SILENT_GAIN:  # the holder always sends the more
            return
        for slot in range(MOST_LANES):
            holds, both_ways = self._holds(slot), choosers_gain > 0
            self._slots[slot] = silent_keys(self._keys, holds or both_ways, not holds or both_ways)

    def _silent_gain(self, ots: float) -> float:
        return self.network.seconds(SOFTSPOKEN.of(ots)) - self.network.seconds(SILENT.of(ots))

    def _holds(self, index: int) -> bool:
        return self.first == (index % 2 == 0)

    @staticmethod
    def _lane(keys: OtKeys, holds: bool, task: Callable[[Party], Result], channel: Channel) -> Result:
        return task(Party(channel, keys, holds))
