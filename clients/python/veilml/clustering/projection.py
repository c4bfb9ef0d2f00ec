"""One's own rows and the centroids as points in a plane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.rows import Floats
from veilml_common.jobs import Terms


class Projection(NamedTuple):
    rows: Floats  # [row, 2]
    labels: NDArray[Any]
    centres: Floats  # [cluster, 2], without the blank ones
    clusters: NDArray[Any]  # the centres' numbers
    axes: list[str]


def project(terms: Terms, owner: str, centres: Floats, rows: Floats, labels: NDArray[Any]) -> Projection:
    """`rows` have the owner's coordinates. Over two, the plane is that of their principal components."""
    positions, shown = terms.positions(owner), np.flatnonzero(~np.isnan(centres[:, 0]))
    centres, axes = centres[shown][:, positions], [terms.coordinates[place] for place in positions]
    if len(axes) == 1:
        rows, centres = np.column_stack([rows, labels]), np.column_stack([centres, shown])
        axes.append("cluster")
    elif len(axes) > 2:
        scales, mean = terms.grid.scales[positions], rows.mean(axis=0)
        rows, centres = ((points - mean) / scales for points in (rows, centres))
        directions = np.linalg.eigh(rows.T @ rows)[1][:, :-3:-1]
        rows, centres = rows @ directions, centres @ directions
        axes = ["first principal component", "second principal component"]
    return Projection(rows, labels, centres, shown, axes)
