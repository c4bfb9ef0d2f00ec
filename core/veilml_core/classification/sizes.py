"""How many rows travel together. Both sides work it out from the shape alone."""

from veilml_core.best_of_k import Route, bytes_per_row, lookup_round_trips, ots_per_row
from veilml_core.channel import MOST_LANES, even_spans
from veilml_core.classification.scoring import Plan
from veilml_core.party import MOST_OTS_AHEAD

PROTOCOL_VERSION = 1
UNARY_BYTES = 12 << 20
_MOST_ROWS = 1 << 14
_OTS_PER_ROUND_TRIP = 1 << 15  # they take twice as long as its messages do
_SCORE_BYTES = 32 << 20
_STREAM_BYTES = 1 << 30


def ots(plan: Plan, route: Route) -> tuple[int, int]:
    """For each row: OTs that the runner sends, and that the user sends."""
    runners, users = ots_per_row(plan.shape.classes, plan.shape.width, route)
    return plan.ots_per_row + runners, users


def row_bytes(plan: Plan, route: Route) -> int:
    return (
        1
        + 8 * plan.ots_per_row
        + plan.bytes_per_row
        + bytes_per_row(plan.shape.classes, plan.shape.width, route)
    )


def unary_rows(plan: Plan) -> int:
    """The most rows for one pair of unary calls. It is 0 for a model that only the stream can carry."""
    return min(_MOST_ROWS, UNARY_BYTES // row_bytes(plan, Route.GARBLED))


def chunk_rows(plan: Plan) -> int:
    """The most rows in one lane of a stream: worth its round trips, with Score still small in memory."""
    trips = lookup_round_trips(plan.shape.classes, plan.shape.width)
    worthwhile = max(MOST_OTS_AHEAD, _OTS_PER_ROUND_TRIP * trips) // max(1, ots(plan, Route.LOOKUPS)[0])
    return max(1, min(_MOST_ROWS, worthwhile, _SCORE_BYTES // _score_bytes(plan)))


def stream_rows(plan: Plan) -> int:
    """The most rows in one stream, which then ends within seconds and holds up no restart."""
    return max(chunk_rows(plan), min(1 << 20, _STREAM_BYTES // row_bytes(plan, Route.LOOKUPS)))


def lanes(plan: Plan) -> int:
    """Chunks in flight: fewer where a single row outgrows a chunk."""
    return max(1, min(MOST_LANES, MOST_LANES * _SCORE_BYTES // _score_bytes(plan)))


def backlog(plan: Plan) -> int:
    """More bytes than an honest user ever has waiting at the runner."""
    return lanes(plan) * 9 * (MOST_OTS_AHEAD + chunk_rows(plan) * plan.ots_per_row)


def _score_bytes(plan: Plan) -> int:
    """Of memory, for a row."""
    return 1 + 48 * plan.ots_per_row + plan.bytes_per_row


def chunks(plan: Plan, rows: int) -> list[slice]:
    return even_spans(rows, chunk_rows(plan))
