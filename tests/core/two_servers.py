"""Both servers of a clustering job in one process, with their shares in memory."""

from functools import partial

import numpy as np

from tests.core.two_parties import converse
from veilml_core.clustering.grid import split, with_norms
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import LocalShards
from veilml_core.cost import Network


class MemoryTable:
    def __init__(self, lines):
        self.lines, self.labels, self.reads = lines, np.zeros(lines.shape[1], np.uint8), 0

    def read(self, span):
        self.reads += 1
        return self.lines[:, span]

    def save_labels(self, span, labels):
        self.labels[span] = labels


def on_both(function, log=None):
    """Call function(side, peers) at both servers."""

    def side(index, link):
        return function(index, Peers(link, b"job", index == 0, Network()))

    return converse(partial(side, 0), partial(side, 1), log)


def tables_of(rows):
    return [MemoryTable(share) for share in split(with_norms(rows.T.astype(np.uint64)))]


def number(first, second):
    """The numbers whose bits [bit, ...] the two servers share."""
    return np.tensordot(1 << np.arange(len(first)), first ^ second, 1)


def opened(summaries, tables):
    summary, labels = summaries[0].open(summaries[1]), tables[0].labels ^ tables[1].labels
    return summary.centroids.astype(np.int64), labels, summary.iterations, summary.blank


def cluster(rows, clusters, start=None, log=None, shards=LocalShards, **parameters):
    """A whole job's centroids, labels, iterations and blank clusters."""
    setting = Setting(*rows.shape, clusters, **{"min_cluster_size": 1} | parameters)
    tables, starts = tables_of(rows), (None, None) if start is None else split(start.astype(np.uint64))

    def server(side, peers):
        lloyd = Lloyd(peers, setting, shards(peers, setting, tables[side]), starts[side])
        return lloyd.finish(list(lloyd.steps())[-1])

    return opened(on_both(server, log), tables)


def blobs(rng, rows, columns, clusters, bits=16, spread=0.05):
    centres = rng.random((clusters, columns))
    points = centres[rng.integers(clusters, size=rows)] + rng.normal(0, spread, (rows, columns))
    return np.rint(points.clip(0, 1) * ((1 << bits) - 1)).astype(np.int64)
