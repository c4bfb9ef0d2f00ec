"""One server's shares between iterations and at the end, and their stored forms."""

import io
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilml_core.clustering.setting import MAX_ITER
from veilml_core.errors import Reason, VeilError
from veilml_core.products import Words
from veilml_core.ring import Bits, Elements, ring

FORMAT_VERSION = 1
ITERATION_RING = ring(MAX_ITER.bit_length())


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
class Run:
    """A run under way. Both sides know its first two fields, and hold XOR shares of the others."""

    iteration: int
    settled: bool
    centroids: Bits  # [bit, cluster, column]
    small: Bits  # whether each centroid came from too few rows


@dataclass(frozen=True, repr=False)
class FinishedRun:
    """Shares throughout, so that neither side can tell which run it is."""

    centroids: Bits
    small: Bits
    iterations: Bits
    cost: Elements  # [1], additive: the inertia less the rows' squared norms


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """Two servers' checkpoints fit together only if they come from the same step of the same attempt."""

    finished_runs: int
    last_iterations: int  # of the run that finished last
    run: Run | None  # none between runs
    best: FinishedRun | None


START = Checkpoint(0, 0, None, None)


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
