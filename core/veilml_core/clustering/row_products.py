"""Shares of the two products that k-means takes with a shard's rows, and how to make them by OT."""

from typing import Protocol

import numpy as np

from veilml_core.channel import even_spans
from veilml_core.clustering.setting import Setting
from veilml_core.party import Party
from veilml_core.products import Factors, Words
from veilml_core.ring import Bits, ring
from veilml_core.shares import times_bit

_CHUNK_PRODUCTS = 1 << 18  # so that a chunk's arrays stay in the cache


class RowProducts(Protocol):
    """Holds one side's shares of some rows. Results are exact additive shares, and nobody learns anything."""

    def dot(self, party: Party, points: Words) -> Words:
        """[point, row] modulo 2^(distance_width - 1), from shares of points [point, column].

        A coordinate may be negative, and is under 2^bits in size.
        """

    def sums(self, party: Party, flags: Bits) -> Words:
        """[group, column + 1] modulo 2^sum_width: each group's sum of rows, and then their count.

        `flags` are XOR shares [group, row] of whether the row is in the group.
        """


class OtProducts:
    """Needs no set-up, but sends bytes for every pair of a value and a point."""

    def __init__(self, setting: Setting, columns: Words) -> None:
        self._setting, self._columns = setting, columns

    def dot(self, party: Party, points: Words) -> Words:
        setting, columns = self._setting, self._columns
        offset = 1 << setting.bits  # factors must not be negative
        factors = Factors(party, points + offset if party.holds else points, setting.bits + 1, setting.base)
        products = [
            factors.multiply(party, columns[None, :, span], setting.distance_width - 1)
            for span in self._chunks(len(points))
        ]
        return np.hstack(products) - offset * columns.sum(axis=0)

    def sums(self, party: Party, flags: Bits) -> Words:
        sums = ring(self._setting.sum_width)
        ones = party.public(np.ones(flags.shape[1], np.uint64))
        lines = np.vstack([self._columns, ones]).astype(sums.dtype)
        total = np.zeros((len(lines), len(flags)), np.uint64)
        for span in self._chunks(len(flags)):
            (kept,) = times_bit(party, flags[:, span], (sums, lines[:, None, span]))
            total += sums.sum(kept, 2)
        return total.T

    def _chunks(self, outputs: int) -> list[slice]:
        columns, rows = self._columns.shape
        return even_spans(rows, max(4, _CHUNK_PRODUCTS // (outputs * columns)))
