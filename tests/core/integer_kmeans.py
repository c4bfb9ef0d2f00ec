"""Lloyd's algorithm on plain integers: what the two servers must compute exactly."""

import numpy as np


def nearest(rows, centroids):
    blocks = np.array_split(rows, len(rows) // 100_000 + 1)
    return np.concatenate(
        [((block[:, None] - centroids) ** 2).sum(axis=2).argmin(axis=1) for block in blocks]
    )


def integer_kmeans(rows, start, max_iterations=300, tolerance=0):
    """Centroids, labels and iterations, for rows [row, column] on the grid."""
    rows, centroids = rows.astype(np.int64), start.astype(np.int64)
    iterations, settled = 0, False
    while iterations < max_iterations and not settled:
        labels, old = nearest(rows, centroids), centroids.copy()
        for cluster in np.unique(labels):
            members = rows[labels == cluster]
            centroids[cluster] = (2 * members.sum(axis=0) + len(members)) // (2 * len(members))
        iterations, settled = iterations + 1, np.abs(centroids - old).max() <= tolerance
    return centroids, nearest(rows, centroids), iterations
