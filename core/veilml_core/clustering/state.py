"""One server's shares between iterations and at the end, and their stored forms."""

import io
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilml_core.errors import Reason, VeilError
from veilml_core.products import Words
from veilml_core.ring import Bits, ring

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class _Record:
    """A version byte, then each field in order as a .npy array."""

    def to_bytes(self) -> bytes:
        out = io.BytesIO()
        out.write(bytes([FORMAT_VERSION]))
        for field in fields(self):
            np.save(out, getattr(self, field.name), allow_pickle=False)
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        source = io.BytesIO(data)
        if source.read(1) != bytes([FORMAT_VERSION]):
            raise VeilError(Reason.UNSUPPORTED_VERSION, "A job's record comes from a newer veilml.")
        arrays = [np.load(source, allow_pickle=False) for _ in fields(cls)]
        return cls(*[array if array.ndim else array.item() for array in arrays])


@dataclass(frozen=True, repr=False)
class Checkpoint(_Record):
    """Two servers' checkpoints fit together only if they come from the same step of the same attempt."""

    step: int  # counts checkpoints from 1
    run: int  # finished runs
    iteration: int  # in the current run
    settled: bool
    centroids: Bits  # XOR shares [bit, cluster, column]; empty between runs
    small: Bits  # whether each centroid came from too few rows
    best: Bits  # the best finished run: its centroids, `small` and iterations, flat
    best_cost: Words


@dataclass(frozen=True, repr=False)
class Summary(_Record):
    """XOR shares of what every owner gets."""

    centroids: Bits  # [bit, cluster, column]
    blank: Bits
    iterations: Bits

    def open(self, other: "Summary") -> tuple[Words, NDArray[np.bool_], int]:
        """The centroids on the grid, which of them are blank, and the best run's iterations."""
        words = ring(64)
        centroids = words.from_bits(self.centroids ^ other.centroids)
        return centroids, self.blank != other.blank, int(words.from_bits(self.iterations ^ other.iterations))
