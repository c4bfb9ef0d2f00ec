"""How many rows one pair of calls may carry. Both sides work it out from the shape alone."""

from functools import lru_cache

from veilml_core.classification.scoring import Plan
from veilml_core.classification.sparse import call_layout
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import AND_SIZE
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.symmetric import BLOCK

PROTOCOL_VERSION = 1
UNARY_BYTES = 12 << 20
_MOST_ROWS = 1 << 14
_OT_BYTES = int(SOFTSPOKEN.each.bytes)


def circuit_ots(classes: int, width: int) -> int:
    """For each row: the user's input bits to the circuit."""
    return argmax.input_numbers(classes) * width


def _circuit_bytes(classes: int, width: int) -> int:
    """For each row: the inputs' OTs, their keys in the ticket there and back, and the gates."""
    inputs = (_OT_BYTES + 2 * BLOCK) * circuit_ots(classes, width)
    return 1 + inputs + AND_SIZE * argmax.circuit_size(classes, width)[0]


def unary_rows(plan: Plan) -> int:
    """The most rows for Score. It is 0 for a model that is too large for it."""
    scoring = _OT_BYTES * plan.ots_per_row + plan.bytes_per_row
    return min(_MOST_ROWS, UNARY_BYTES // (scoring + _circuit_bytes(plan.shape.classes, plan.shape.width)))


@lru_cache(maxsize=32)
def sparse_call_rows(plan: Plan) -> int:
    """The most rows for ScoreSparse. It is 0 for a model that has no sparse route."""
    shape, layout = plan.shape, call_layout(plan.shape)
    if not layout.fits:
        return 0
    each_row = layout.polynomial_bytes + _circuit_bytes(shape.classes, shape.width + layout.guard_bits)
    return min(layout.rows_per_key, UNARY_BYTES // each_row)
