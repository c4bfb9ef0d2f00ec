"""One's own rows and the centroids as points in a plane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.result import ClusterResult
from veilml.clustering.rows import Floats


class Projection(NamedTuple):
    rows: Floats  # [row, 2]
    labels: NDArray[Any]
    centres: Floats  # [cluster, 2], without the blank ones
    clusters: NDArray[Any]  # the centres' numbers
    axes: list[str]


def project(result: ClusterResult, rows: Floats, max_points: int) -> Projection:
    """`rows` come from `result.own_rows`. Over two columns, the plane is their principal components'."""
    every, positions = -(-len(rows) // max_points), result.job.terms.positions(result.owner)
    rows, labels, shown = rows[::every], result.labels_[::every], np.flatnonzero(~result.blank_)
    centres, axes = result.cluster_centers_[shown][:, positions], [c.name for c in result.own_columns]
    if len(axes) == 1:
        rows, centres = np.column_stack([rows, labels]), np.column_stack([centres, shown])
        axes.append("cluster")
    elif len(axes) > 2:
        steps, mean = result.job.terms.grid.steps[positions], rows.mean(axis=0)
        rows, centres = ((points - mean) * (steps.max() / steps) for points in (rows, centres))
        directions = np.linalg.eigh(rows.T @ rows)[1][:, :-3:-1]
        rows, centres = rows @ directions, centres @ directions
        axes = ["first principal component", "second principal component"]
    return Projection(rows, labels, centres, shown, axes)
