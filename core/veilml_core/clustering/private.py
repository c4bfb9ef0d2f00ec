"""Differentially private k-means: one run, of a fixed length, in which the servers open nothing.

All that follows the noise is computed from noisy tallies alone, so it costs no privacy. An iteration that is
repeated after a restart takes fresh noise, but what it gave the first time was never opened to anyone.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.clustering.assigning import Tallies
from veilml_core.clustering.circuits import Pair, added, compute, xored
from veilml_core.clustering.leaves import park
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.noise import Noise
from veilml_core.clustering.points import WORDS
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import ITERATION_RING, START, Checkpoint, Run
from veilml_core.clustering.summary import Summary
from veilml_core.conversions import widen
from veilml_core.garbling.arithmetic import add, all_set, divide, less, select
from veilml_core.garbling.arithmetic import widen as pad
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.party import Party
from veilml_core.ring import Bits, ring

_SPLIT_STEP = 0.1  # how far from a large cluster's centroid a small one restarts, at most, in each range
_POINTS_FOR_A_START = 50  # for each cluster
_ITERATIONS_FOR_A_START = 8


class PrivateLloyd(Lloyd):
    def steps(self, state: Checkpoint = START) -> Iterator[Checkpoint]:
        """All iterations but the last, whose noisy counts `finish` needs."""
        setting = self._setting
        if (run := state.run) is None:
            start = ring(setting.bits).to_bits(spread_start(setting).astype(np.uint32))
            own = start if self._peers.first else np.zeros_like(start)
            run = Run(0, False, own, np.zeros(setting.n_clusters, np.uint8))
            yield replace(state, run=run)
        while run.iteration < setting.max_iter - 1:
            run, _ = self._peers.run(noisy_update, setting, run, self.assign(run.centroids))
            yield replace(state, run=run)

    def finish(self, state: Checkpoint) -> Summary:
        assert state.run
        peers, setting = self._peers, self._setting
        run, counts = peers.run(noisy_update, setting, state.run, self.assign(state.run.centroids))
        if setting.gives_labels:
            self.label(peers.run(park, run.centroids, run.small) if setting.merge_small else run.centroids)
        centroids, sizes = peers.run(compute, _blank, run.centroids, counts, run.small)
        iterations = ITERATION_RING.to_bits(np.array([run.iteration if peers.first else 0], np.uint32))
        return Summary.from_bits(
            centroids, run.small, iterations, sizes if setting.show_sizes else None, None
        )


def spread_start(setting: Setting) -> NDArray[np.int64]:
    """[cluster, column]: centroids that divide the bounds evenly, by k-means on uniform points."""
    assert setting.privacy
    shape = _POINTS_FOR_A_START * setting.n_clusters, setting.columns
    points = np.random.default_rng().random(shape) * setting.privacy.extents
    centroids = points[: setting.n_clusters].copy()
    for _ in range(_ITERATIONS_FOR_A_START):
        nearest = (2 * points @ centroids.T - (centroids**2).sum(axis=1)).argmax(axis=1)
        for cluster in np.unique(nearest):
            centroids[cluster] = points[nearest == cluster].mean(axis=0)
    return centroids.astype(np.int64)


def noisy_update(party: Party, setting: Setting, run: Run, tallies: Tallies) -> tuple[Run, Bits]:
    """The run one iteration on, and XOR shares of the noisy counts. Neither side learns anything.

    Each side adds the whole noise to its own shares, so an owner who is told one side's gains nothing.
    """
    assert setting.privacy
    iteration = run.iteration + 1
    noise = Noise.of_iteration(setting.privacy, iteration, setting.max_iter)
    exact = widen(party, np.hstack([tallies.sums, tallies.counts[:, None]]), ring(setting.sum_width), WORDS)
    noisy = exact + np.column_stack(noise.draw(setting.n_clusters)).astype(np.uint64)
    sums, counts = noisy[:, :-1], noisy[:, -1:]
    totals = WORDS.to_bits(np.hstack([2 * sums + counts, counts]))  # for rounding, as in `updating`

    # Noise swamps the mean of a cluster whose count is not well above the noise of both servers.
    meaningful = min(2 * math.sqrt(2) * noise.count_deviation, setting.rows / setting.n_clusters / 2)
    least_count = max(setting.min_cluster_size, int(meaningful))
    offsets = None if iteration == setting.max_iter else _split_offsets(setting)
    circuit = partial(_noisy_move, setting, least_count, offsets)
    centroids, small, noisy_counts = compute(party, circuit, totals, run.centroids)
    return Run(iteration, False, centroids, small), noisy_counts


def _split_offsets(setting: Setting) -> NDArray[np.int64]:
    """[cluster, column]. Only the garbler's count, as with every public value of a circuit."""
    assert setting.privacy
    directions = np.random.default_rng().uniform(-1, 1, (setting.n_clusters, setting.columns))
    return (directions * setting.privacy.extents * _SPLIT_STEP / math.sqrt(setting.columns)).astype(np.int64)


def _noisy_move(
    setting: Setting,
    least_count: int,
    offsets: NDArray[np.int64] | None,
    gates: Gates,
    totals: Pair,
    old: Pair,
) -> list[Wires]:
    """The centroids, which clusters are small, and the counts. Totals are signed; means may be off the grid.

    With `offsets`, each small cluster restarts beside the largest, and so splits it in the next iteration.
    """
    bits = added(gates, totals)
    count_width = setting.count_width + 2
    counts = bits[:count_width, :, -1]
    in_range = all_set(gates, gates.not_(bits[count_width:, :, -1]))  # neither negative nor absurd
    least = _public(gates, min(least_count, (1 << count_width) - 1), counts)
    usable = gates.and_(in_range, gates.not_(less(gates, counts, least)))
    means = _clipped_quotients(setting, gates, bits[1:, :, :-1], counts)
    centroids = select(gates, usable[:, None], xored(old), means)
    if offsets is not None:
        largest = _of_largest(gates, gates.and_(usable, counts), centroids)
        wide = pad(largest[:, None].repeat(setting.n_clusters, axis=1), setting.bits + 2)
        beside = add(gates, wide, _public(gates, offsets, wide))[:-1]
        restarted = _clip(setting, gates, beside[:-2], negative=beside[-1], too_large=beside[-2])
        centroids = select(gates, usable[:, None], restarted, centroids)
    return [centroids, gates.not_(usable), counts]


def _clipped_quotients(setting: Setting, gates: Gates, dividends: Wires, counts: Wires) -> Wires:
    divisors = counts[:, :, None].repeat(setting.columns, axis=2)
    above_the_grid = dividends[setting.bits : -1]
    too_large = gates.not_(less(gates, above_the_grid, pad(divisors, len(above_the_grid))))
    quotients = divide(gates, dividends[: setting.bits + len(counts)], divisors)
    return _clip(setting, gates, quotients, negative=dividends[-1], too_large=too_large)


def _clip(setting: Setting, gates: Gates, points: Wires, *, negative: Wires, too_large: Wires) -> Wires:
    """Into the bounds. The flags mark numbers that their bits do not hold, and `negative` overrules."""
    assert setting.privacy
    extents = _public(gates, setting.privacy.extents, points)
    within = gates.and_(gates.not_(too_large), less(gates, points, extents))
    return gates.and_(gates.not_(negative), select(gates, within, extents, points))


def _of_largest(gates: Gates, counts: Wires, centroids: Wires) -> Wires:
    """[bit, column]: the centroid of the cluster with the highest count, by a knockout."""
    while (half := counts.shape[1] // 2) > 0:
        first, second, odd = slice(half), slice(half, 2 * half), slice(2 * half, None)
        second_wins = less(gates, counts[:, first], counts[:, second])
        best_counts = select(gates, second_wins, counts[:, first], counts[:, second])
        best_centroids = select(gates, second_wins[:, None], centroids[:, first], centroids[:, second])
        counts = np.concatenate([best_counts, counts[:, odd]], axis=1)
        centroids = np.concatenate([best_centroids, centroids[:, odd]], axis=1)
    return centroids[:, 0]


def _public(gates: Gates, values: Any, like: Wires) -> Wires:
    """Wires for public integers, in two's complement, with the width and shape of `like`."""
    words = np.broadcast_to(np.asarray(values, np.int64), like.shape[1:-1]).astype(np.uint64)
    return gates.known(WORDS.to_bits(words)[: len(like)])


def _blank(gates: Gates, centroids: Pair, counts: Pair, small: Pair) -> list[Wires]:
    shown = gates.not_(xored(small))
    return [gates.and_(shown[:, None], xored(centroids)), gates.and_(shown, xored(counts))]
