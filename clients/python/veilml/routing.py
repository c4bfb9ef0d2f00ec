"""A classifier's choice of route: the core's cost model, fed with what it knows of its link and its past."""

from veilml.connection import Connection
from veilml.deadline import Deadline
from veilml_common.concurrency import WORKERS
from veilml_common.transport.links import round_trip_seconds
from veilml_core.channel import MOST_LANES
from veilml_core.classification.scoring import Plan
from veilml_core.classification.strategy import ROUTES, Strategy, choose_strategy
from veilml_core.classification.stream import Schedule
from veilml_core.cost import Network
from veilml_core.errors import InputError

LANES = min(MOST_LANES, 2 * WORKERS)
_NEARBY = Network()


class Router:
    def __init__(self, connection: Connection, forced: str | None) -> None:
        if forced not in (None, *ROUTES):
            raise InputError(f"route must be one of {', '.join(ROUTES)}, not {forced!r}.")
        self.forced, self._connection = forced, connection
        self._network: Network | None = None
        # Set where a proxy sends each call to another runner, so that none knows the table it handed out.
        self.calls_scatter = False

    def strategy(self, plan: Plan, rows: int, earlier_rows: int, deadline: Deadline) -> Strategy:
        """For one call's rows. One row does not wait for the link to be measured."""
        if self._network is None and rows > 1:
            connection = self._connection

            def measure() -> float:
                return round_trip_seconds(connection.runner_channel, deadline.limit(connection.call_seconds))

            self._network = Network(connection.retrying(measure, None, deadline))
        return choose_strategy(
            plan, rows, self._network or _NEARBY, LANES, earlier_rows, self.forced, not self.calls_scatter
        )

    def schedule(self, plan: Plan, strategy: Strategy, rows: int) -> Schedule:
        return strategy.schedule(plan, rows, self._network or _NEARBY, LANES)
