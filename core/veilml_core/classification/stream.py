"""Many rows in one stream: chunks that each take a lane through the product and then best of K."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache, partial
from typing import TypeVar

from veilml_core.best_of_k import Route, best_of_k, best_of_k_cost, selections
from veilml_core.channel import MOST_LANES, Channel, Link, equal_spans
from veilml_core.classification.dense import DenseProduct
from veilml_core.classification.product import Product
from veilml_core.classification.scoring import LookupProduct, Plan
from veilml_core.classification.sparse import SparseProduct
from veilml_core.cost import Cost
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.garbling.argmax import index_tags
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.silent import SILENT, silent_keys
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.ot_setup import reverse_ot
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements

Result = TypeVar("Result")

MOST_CHUNK_ROWS = 1 << 14
MOST_CHUNK_BITS = 1 << 23  # of all the scores in a chunk
MOST_CHUNKS = 32  # so that a stream ends within seconds, and holds up no restart
_OPENING = Cost(3e-3, round_trips=1)
_MESSAGES = Cost(0.6e-3)  # of one round trip
_REVERSAL = Cost(2e-3, 30_000, round_trips=1.5)


class Method(IntEnum):
    """How the scores are multiplied out. The numbers are the protocol's."""

    LOOKUPS = 1
    DENSE = 2
    SPARSE = 3


@lru_cache(maxsize=96)
def product_of(plan: Plan, method: Method) -> Product:
    if method is Method.LOOKUPS:
        return LookupProduct(plan)
    return DenseProduct(plan.shape) if method is Method.DENSE else SparseProduct(plan.shape)


def chunk_rows(plan: Plan, method: Method) -> int:
    """The most rows in a chunk. It is 0 where the method cannot serve the model."""
    by_scores = MOST_CHUNK_BITS // (max(plan.shape.columns, 1) * plan.shape.width)
    return min(MOST_CHUNK_ROWS, by_scores, product_of(plan, method).most_rows)


def stream_rows(plan: Plan, method: Method) -> int:
    return MOST_CHUNKS * chunk_rows(plan, method)


@dataclass(frozen=True)
class Schedule:
    """How the user asks for its rows to travel. It follows from public sizes, and the runner checks it."""

    plan: Plan
    rows: int
    method: Method
    silent: bool  # whether the runner's OTs are
    lanes: int  # chunks in flight
    chunks: int

    def __post_init__(self) -> None:
        if not (1 <= self.lanes <= MOST_LANES and self.lanes <= self.chunks <= min(self.rows, MOST_CHUNKS)):
            raise malformed("The stream's numbers of lanes and chunks are out of range.")
        most = chunk_rows(self.plan, self.method)
        if self.rows > self.chunks * most:
            raise VeilError(
                Reason.TOO_LARGE, f"A chunk takes at most {most} rows of this model by this method."
            )

    @property
    def product(self) -> Product:
        return product_of(self.plan, self.method)

    def chunk_cost(self) -> Cost:
        shape, rows = self.plan.shape, -(-self.rows // self.chunks)
        ots = SILENT if self.silent else SOFTSPOKEN
        deciding = best_of_k_cost(shape.classes, shape.width, rows, Route.LOOKUPS, ots)
        return self.product.cost(rows, ots) + deciding

    def cost(self) -> Cost:
        """Lanes wait for their round trips together, but each pays for its own messages."""
        work = self.chunk_cost() * self.chunks
        waits = work.round_trips / self.lanes
        total = _OPENING + replace(work, round_trips=waits) + _MESSAGES * (work.round_trips - waits)
        return (
            total
            + _REVERSAL * bool(selections(self.plan.shape.classes))
            + SILENT.start * (self.lanes * self.silent)
        )

    def backlog(self) -> int:
        """More bytes than an honest user ever has waiting at the runner."""
        return self.lanes * int(2 * (self.chunk_cost() + SILENT.start).bytes)

    def run(self, link: Link, keys: OtKeys, chunk: Callable[[Party, slice], Result]) -> Iterator[Result]:
        """One side's result for each chunk. The side whose keys have a sender is the runner."""
        is_runner = keys.sender is not None
        lane_keys = link.run(partial(self._set_up, keys))

        def lane(number: int, span: slice, channel: Channel) -> Result:
            return chunk(Party(channel, lane_keys[number % self.lanes], holds=is_runner), span)

        spans = equal_spans(self.rows, self.chunks)
        return link.map((partial(lane, number, span) for number, span in enumerate(spans)), self.lanes)

    def _set_up(self, keys: OtKeys, channel: Channel) -> list[OtKeys]:
        """The keys for each of the lanes in flight."""
        # The user's OTs are never silent: as a silent sender it would have messages to cheat in.
        is_runner = keys.sender is not None
        from_runner = [silent_keys(keys) if self.silent else keys for _ in range(self.lanes)]

        def start_runners_ots() -> None:
            for own in from_runner:
                own.end(holds=is_runner).start(channel)

        if not selections(self.plan.shape.classes):
            start_runners_ots()
            return from_runner
        both_ways = reverse_ot(channel, keys, meanwhile=start_runners_ots)
        return [
            replace(both_ways, sender=own.sender) if is_runner else replace(both_ways, receiver=own.receiver)
            for own in from_runner
        ]

    def index_share(self, party: Party, scores: Elements) -> Bits:
        """XOR shares [bit, row] of each row's class, from shares of its scores."""
        return best_of_k(party, self.plan.ring, scores, index_tags(self.plan.shape.classes), Route.LOOKUPS)
