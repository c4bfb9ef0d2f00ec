"""Ward's tree over weighted points, in SciPy's form."""

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.rows import Floats


def ward_linkage(points: Floats, sizes: NDArray[np.int64]) -> Floats:
    """The top of the tree that SciPy's `linkage(method="ward")` gives if each point is repeated by its size.

    Row i joins two nodes into node len(points) + i, and has their numbers, the height and the number of
    points under it. A merge at height h adds h^2 / 2 to the inertia.
    """
    centres, weights = points.copy(), sizes.astype(np.float64)
    nodes, members = np.arange(len(points)), np.ones(len(points))
    alive = np.ones(len(points), bool)

    def costs_of(at: int) -> Floats:
        costs = ((centres - centres[at]) ** 2).sum(axis=1) / (1 / weights + 1 / weights[at])
        costs[~alive] = costs[at] = np.inf
        return costs

    costs = np.array([costs_of(at) for at in range(len(points))])
    linkage = np.empty((len(points) - 1, 4))
    for step in range(len(linkage)):
        kept, gone = pair = list(divmod(int(costs.argmin()), len(points)))
        linkage[step] = *sorted(nodes[pair]), np.sqrt(2 * costs[kept, gone]), members[pair].sum()
        centres[kept] = np.average(centres[pair], axis=0, weights=weights[pair])
        weights[kept], members[kept] = weights[pair].sum(), members[pair].sum()
        nodes[kept], alive[gone] = len(points) + step, False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return linkage


def cut_linkage(linkage: Floats, n_clusters: int) -> NDArray[np.intp]:
    """Each point's cluster, with the last `n_clusters - 1` merges undone."""
    points = len(linkage) + 1
    nodes = np.arange(points)
    for step, merged in enumerate(linkage[: points - n_clusters, :2]):
        nodes[np.isin(nodes, merged)] = points + step
    numbers = {node: number for number, node in enumerate(dict.fromkeys(nodes.tolist()))}
    return np.array([numbers[node] for node in nodes.tolist()])
