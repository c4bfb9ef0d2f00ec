"""What an owner remembers of the rows that it joined with, so that it can know them again."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from veilml.clustering.rows import Floats
from veilml.tables.gaps import Gap
from veilml_core.products import Words

_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's


@dataclass(frozen=True, repr=False)
class JoinedRows:
    rows: int
    digest: str  # of the rows on the grid, in order
    ids_column: str | None
    ids_digest: str | None
    fingerprints: list[int]  # of each coordinate's values, in any order
    gaps: list[Gap]  # the file's empty rows


class RowsDigest:
    """Of rows that come in batches of any size."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.rows = 0

    def add(self, on_grid: Words) -> None:
        """[coordinate, row]."""
        self._hash.update(on_grid.T.astype("<u4").tobytes())
        self.rows += on_grid.shape[1]

    def hex(self) -> str:
        return self._hash.hexdigest()


class IdsDigest:
    """SHA-256 of the row ids as one JSON list. Owners of different columns must all compute the same."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256(b"[")
        self.count = 0

    def add(self, ids: list[str]) -> None:
        if ids:
            self._hash.update(((", " if self.count else "") + json.dumps(ids)[1:-1]).encode())
            self.count += len(ids)

    def hex(self) -> str:
        closed = self._hash.copy()
        closed.update(b"]")
        return closed.hexdigest()


def fingerprints(values: Floats) -> Words:
    """A sum of hashes for each coordinate. Those of a table's batches add up, whatever the rows' order."""
    hashes = (values + 0.0).view(np.uint64) + 1  # adding 0.0 copies, and makes -0.0 a 0.0
    for multiplier in _MIXERS:
        hashes ^= hashes >> 30
        hashes *= multiplier
    hashes ^= hashes >> 31
    return hashes.sum(axis=0)
