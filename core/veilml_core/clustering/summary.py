"""What every owner gets from k-means."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilml_core.products import Words
from veilml_core.ring import Bits, ring


@dataclass(frozen=True, repr=False)
class Summary:
    """One server's XOR share of it, or the summary itself. A blank cluster's centroid and size are zeros."""

    centroids: Words  # [cluster, column], on the grid
    blank: NDArray[np.bool_]
    iterations: int  # of the best run
    sizes: Words | None  # this and the next only where the terms show them
    inertia: int | None  # in squared steps of the grid

    @classmethod
    def from_bits(
        cls, centroids: Bits, blank: Bits, iterations: Bits, sizes: Bits | None, inertia: Bits | None
    ) -> "Summary":
        words = ring(64)
        return cls(
            words.from_bits(centroids),
            blank.astype(np.bool_),
            _number(iterations),
            None if sizes is None else words.from_bits(sizes),
            None if inertia is None else _number(inertia),
        )

    def open(self, other: "Summary") -> "Summary":
        """From the two servers' shares."""
        return Summary(
            self.centroids ^ other.centroids,
            self.blank ^ other.blank,
            self.iterations ^ other.iterations,
            None if self.sizes is None or other.sizes is None else self.sizes ^ other.sizes,
            None if self.inertia is None or other.inertia is None else self.inertia ^ other.inertia,
        )


def _number(bits: Bits) -> int:
    return sum(int(bit) << place for place, bit in enumerate(bits.ravel()))
