"""The user's choice of how its rows travel, by the cost model. It sees sizes and the link, never a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from veilml_core.best_of_k import Route, best_of_k_cost
from veilml_core.classification import sizes, stream
from veilml_core.classification.scoring import Plan
from veilml_core.classification.sparse import call_layout
from veilml_core.classification.stream import Method, Schedule
from veilml_core.cost import Cost, Network
from veilml_core.ot.softspoken import SOFTSPOKEN

# What a user may force, to compare them: the calls, the stream, or the stream with one lattice product.
ROUTES = "garbled", "lookups", "dense", "sparse"

_CALLS = Cost(1e-3, round_trips=2)
_LOADING_KERNELS = Cost(0.7)
_LASTING_ROWS = 1000  # a classifier that has answered so many is taken to go on, which repays what it loads


@dataclass(frozen=True)
class Strategy:
    streamed: bool
    method: Method
    silent: bool = False

    def most_rows(self, plan: Plan) -> int:
        """In one stream, or in one pair of calls."""
        if self.streamed:
            return stream.stream_rows(plan, self.method)
        return sizes.sparse_call_rows(plan) if self.method is Method.SPARSE else sizes.unary_rows(plan)

    def schedule(self, plan: Plan, rows: int, network: Network, most_lanes: int) -> Schedule:
        """The quickest cut of a stream's rows into chunks. Far away, more lanes hide more waiting."""
        needed = -(-rows // stream.chunk_rows(plan, self.method))
        options = [
            Schedule(plan, rows, self.method, self.silent, lanes, chunks)
            for lanes in range(1, min(most_lanes, rows) + 1)
            for chunks in [min(-(-needed // lanes) * lanes, stream.MOST_CHUNKS, rows)]
        ]
        return min(options, key=lambda schedule: _stream_seconds(schedule, network))


def choose_strategy(
    plan: Plan,
    rows: int,
    network: Network,
    most_lanes: int,
    earlier_rows: int,
    forced: str | None = None,
    sparse_calls: bool = True,
) -> Strategy:
    """The quickest for that many rows, where the classifier has answered `earlier_rows` before."""
    history = min(_LASTING_ROWS, 1 << earlier_rows.bit_length() >> 1)  # coarse, so that answers are reused
    return _choose(plan, rows, network, most_lanes, history, forced, sparse_calls)


@lru_cache(maxsize=1024)
def _choose(
    plan: Plan,
    rows: int,
    network: Network,
    most_lanes: int,
    history: int,
    forced: str | None,
    sparse_calls: bool,
) -> Strategy:
    def seconds(strategy: Strategy) -> float:
        each = min(rows, strategy.most_rows(plan))
        if not strategy.streamed:
            return network.seconds(_calls_cost(plan, strategy.method, each, rows + history)) * rows / each
        loading = _LOADING_KERNELS.seconds if strategy.silent and history < _LASTING_ROWS else 0
        schedule = strategy.schedule(plan, each, network, most_lanes)
        return loading + _stream_seconds(schedule, network) * rows / each

    usable = [strategy for strategy in _strategies(sparse_calls) if strategy.most_rows(plan)]
    return min([strategy for strategy in usable if _is_route(strategy, forced)] or usable, key=seconds)


def _strategies(sparse_calls: bool) -> Iterator[Strategy]:
    yield Strategy(False, Method.LOOKUPS)
    if sparse_calls:
        yield Strategy(False, Method.SPARSE)
    yield from (Strategy(True, method, silent) for method in Method for silent in (False, True))


def _is_route(strategy: Strategy, forced: str | None) -> bool:
    if forced in ("dense", "sparse"):
        return strategy.streamed and strategy.method.name.lower() == forced
    return forced is None or strategy.streamed == (forced == "lookups")


def _stream_seconds(schedule: Schedule, network: Network) -> float:
    """The two sides work at once for about half of their time."""
    cost = schedule.cost()
    return network.seconds(replace(cost, seconds=0.7 * cost.seconds))


def _calls_cost(plan: Plan, method: Method, rows: int, rows_in_all: int) -> Cost:
    """A table's key is paid for by all the rows that it is likely to answer."""
    shape, width = plan.shape, plan.shape.width
    if method is Method.LOOKUPS:
        scoring = stream.product_of(plan, method).cost(rows, SOFTSPOKEN)
    else:
        layout = call_layout(shape)
        key = (layout.key_cost + _CALLS) * (rows / min(rows_in_all, layout.rows_per_key))
        scoring, width = key + layout.digests_cost(rows), width + layout.guard_bits
    deciding = best_of_k_cost(shape.classes, width, rows, Route.GARBLED)
    return _CALLS + replace(scoring + deciding, round_trips=0)  # the two calls carry every message
