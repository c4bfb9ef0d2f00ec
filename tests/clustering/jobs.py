"""Ways to run a job, and to look into a server."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import veilml
from tests.core.integer_kmeans import integer_kmeans
from veilml import VeilError
from veilml_common.transport.status import translated

SQUARE = {"x": (0, 10), "y": (0, 10)}


def points(rows, seed=0):
    return np.random.default_rng(seed).random((rows, 2)) * 10


def bounds_of(rows):
    return {f"x{place}": (own.min(), own.max()) for place, own in enumerate(rows.T)}


def propose(owners, clusters=2, bounds=SQUARE, **method):
    model = veilml.KMeans(clusters, **{"n_init": 1} | method)  # the default of ten runs would slow every test
    return owners[0].propose(model, bounds, [owner.account for owner in owners])


def start(owners, rows, clusters=2, bounds=SQUARE, **method):
    job = propose(owners, clusters, bounds, **method)
    for owner, own in zip(owners, np.array_split(rows, len(owners)), strict=True):
        owner.join(job, own)
    return job


def finish(owners, job):
    """The first owner's result, and all rows' labels."""
    results = [owner.result(job, timeout=200) for owner in owners]
    for other in results[1:]:
        assert np.array_equal(other.cluster_centers_, results[0].cluster_centers_, equal_nan=True)
    return results[0], np.concatenate([result.labels_ for result in results])


def assert_exact(result, labels, rows, first):
    terms = result.job.terms
    on_grid = terms.grid.encode(rows).T, terms.grid.encode(first).T
    centroids, expected, iterations = integer_kmeans(
        *on_grid, terms.max_iter, int(terms.tol * terms.grid.top)
    )
    assert np.array_equal(result.cluster_centers_, terms.grid.decode(centroids))
    assert np.array_equal(labels, expected) and result.n_iter_ == iterations


def upload(server, header, *chunks):
    """A share as the test spells it, past the SDK's checks."""
    data = [np.asarray(chunk, "<u8").tobytes() for chunk in chunks]
    return server.upload(header, lambda: data, sum(map(len, data)))


def reason(action):
    with pytest.raises(VeilError) as caught, translated():
        action()
    return caught.value.reason


def sql(stack, query, *values):
    with closing(sqlite3.connect(stack.database_file, timeout=30)) as database, database:
        return database.execute(query, values).fetchall()


def stored_share(stack, job):
    query = "SELECT data FROM chunks JOIN job_members m USING (blob_id) WHERE job_id = ? ORDER BY m.position"
    return b"".join(data for (data,) in sql(stack, query, job.id))
