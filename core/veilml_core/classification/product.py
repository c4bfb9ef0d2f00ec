"""Shares of rows times the model's table, whichever way they are made.

The user holds the rows and W + M1, and the runner holds -M1. Both tables are [class - 1, line]. The two end
with additive shares [class - 1, row] of the scores modulo 2^width, and neither learns anything.
"""

from collections.abc import Callable
from typing import Protocol

from veilml_core.cost import Cost
from veilml_core.ot.interface import OtCost
from veilml_core.party import Party
from veilml_core.ring import Elements
from veilml_core.shape import Rows

UserShares = Callable[[Party, Rows], Elements]
RunnerShares = Callable[[Party, int], Elements]  # of that many rows

MOST_CHUNK_BYTES = 32 << 20  # that the product of one chunk may send, or hold in memory


class Product(Protocol):
    """Made from a shape alone."""

    @property
    def most_rows(self) -> int:
        """In one chunk. It is 0 if this product cannot serve the shape."""

    def cost(self, rows: int, ots: OtCost) -> Cost:
        """Of one chunk."""

    def user(self, session: bytes, table: Elements) -> UserShares: ...

    def runner(self, session: bytes, table: Elements) -> RunnerShares: ...
