"""Lloyd's algorithm on shares. All that the servers open is one bit an iteration: whether it has settled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from veilml_core.clustering import assigning, finishing
from veilml_core.clustering.assigning import Tallies
from veilml_core.clustering.circuits import to_bits
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.points import Points, to_points
from veilml_core.clustering.seeding import seed
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import Shards
from veilml_core.clustering.state import START, Checkpoint, Run
from veilml_core.clustering.summary import Summary
from veilml_core.clustering.updating import update
from veilml_core.products import Words
from veilml_core.ring import Bits, Elements, ring


class Lloyd:
    """One server's side. `start` holds additive shares [cluster, column]; without it, runs are seeded."""

    def __init__(self, peers: Peers, setting: Setting, shards: Shards, start: Words | None = None) -> None:
        self._peers, self._setting, self._shards, self._start = peers, setting, shards, start

    def steps(self, state: Checkpoint = START) -> Iterator[Checkpoint]:
        """A checkpoint after each seeding, iteration and finished run. Give the last one to `finish`."""
        while state.finished_runs < self._setting.n_init:
            if (run := state.run) is None:
                state = replace(state, run=self._begin_run())
            elif run.settled or run.iteration == self._setting.max_iter:
                state = self._end_run(state, run)
            else:
                state = replace(state, run=self._iterate(run))
            yield state

    def finish(self, state: Checkpoint) -> Summary:
        """Label the rows by the best run's centroids, and return this side's share of the summary."""
        assert state.best
        tallies, norms = self.label(state.best.centroids)
        return self._peers.run(finishing.summarize, self._setting, state.best, tallies, norms)

    def assign(self, centroids: Bits) -> Tallies:
        """One pass over all rows."""
        return Tallies.total(self._shards.map(partial(assigning.assign, self._points(centroids))))

    def label(self, centroids: Bits) -> tuple[Tallies, Elements]:
        """A pass that stores the labels, and also sums the rows' squared norms.

        That sum plus `finishing.cost` is the inertia.
        """
        results = self._shards.label(partial(assigning.label, self._points(centroids)))
        norms = np.stack([norm for _, norm in results])
        return Tallies.total([tallies for tallies, _ in results]), self._setting.inertia_ring.sum(norms, 0)

    def _points(self, centroids: Bits) -> Points:
        return self._peers.run(to_points, centroids)

    def _begin_run(self) -> Run:
        setting = self._setting
        if self._start is None:
            centroids = seed(self._peers, setting, self._shards)
        else:
            centroids = self._peers.run(to_bits, self._start, ring(setting.bits))
        return Run(0, False, centroids, np.zeros(setting.n_clusters, np.uint8))

    def _iterate(self, run: Run) -> Run:
        return self._peers.run(update, self._setting, run, self.assign(run.centroids))

    def _end_run(self, state: Checkpoint, run: Run) -> Checkpoint:
        peers, setting = self._peers, self._setting
        if setting.n_init > 1:
            cost = peers.run(finishing.cost, setting, run.centroids, self.assign(run.centroids))
        else:  # there is nothing to compare it with
            cost = np.zeros(1, setting.inertia_ring.dtype)
        best = finishing.close_run(run, cost, peers.first)
        if state.best:
            best = peers.run(finishing.keep_better, setting, state.best, best)
        return Checkpoint(state.finished_runs + 1, run.iteration, None, best)
