"""How many rows travel together. Both sides work it out from the shape alone."""

from veilml_core.best_of_k import Route, bytes_per_row, ots_per_row
from veilml_core.classification.scoring import Plan
from veilml_core.link import MOST_LANES, even_spans

PROTOCOL_VERSION = 1
UNARY_BYTES = 12 << 20
_CHUNK_OTS = 1 << 20
_SCORE_OTS = 1 << 19
_CHUNK_BYTES = 24 << 20
_MOST_ROWS = 1 << 14
_CHUNKS_PER_STREAM = 64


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
    """The most rows in one lane of a stream."""
    by_ots = min(_CHUNK_OTS // max(1, ots(plan, Route.LOOKUPS)[0]), _SCORE_OTS // max(1, plan.ots_per_row))
    return max(1, min(_MOST_ROWS, by_ots, _CHUNK_BYTES // row_bytes(plan, Route.LOOKUPS)))


def stream_rows(plan: Plan) -> int:
    """The most rows in one stream, which then ends within seconds and holds up no restart."""
    return chunk_rows(plan) * lanes(plan) * _CHUNKS_PER_STREAM // MOST_LANES


def lanes(plan: Plan) -> int:
    """Chunks in flight: fewer where a single row outgrows a chunk."""
    return max(1, min(MOST_LANES, MOST_LANES * _CHUNK_BYTES // row_bytes(plan, Route.LOOKUPS)))


def backlog(plan: Plan) -> int:
    """More bytes than an honest user ever has waiting at the runner."""
    return lanes(plan) * (10 * chunk_rows(plan) * ots(plan, Route.LOOKUPS)[0] + (1 << 20))


def chunks(plan: Plan, rows: int) -> list[slice]:
    return even_spans(rows, chunk_rows(plan))
