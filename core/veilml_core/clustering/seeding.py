"""Greedy k-means++ on shares (Arthur and Vassilvitskii, 2007). No server learns which rows it picks.

A row's weight is its squared distance to the nearest seed so far. For each new seed, a few candidates are
drawn in proportion to the weights, and the one that leaves the least total weight is kept.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from veilml_core.best_of_k import Route, best_of_k
from veilml_core.channel import even_spans
from veilml_core.clustering.circuits import to_bits
from veilml_core.clustering.drawing import draw_rows, random_below, running_sums
from veilml_core.clustering.highest import CHUNK_OTS
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.points import WORDS, Points, to_points
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import Shard, Shards
from veilml_core.conversions import widen
from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import XOR, Bits, Elements, ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative


@dataclass(frozen=True, repr=False)
class _Seeds:
    """Shares of the seeds so far."""

    points: tuple[Points, ...] = ()  # one in each
    last_winner: Bits | None = None  # one-hot: which of the last candidates was kept


def seed(peers: Peers, setting: Setting, shards: Shards) -> Bits:
    """XOR shares [bit, cluster, column] of the first centroids. Neither side learns anything."""
    wide, seeds = setting.inertia_ring, _Seeds()
    # Before the first seed, every row weighs 1.
    shard_weights = wide.from_ints([(span.stop - span.start) * peers.first for span in shards.spans])
    centroids: list[Bits] = []
    while len(centroids) < setting.n_clusters:
        trials = setting.seeding_trials if centroids else 1
        starts = running_sums(wide, shard_weights)
        thresholds = peers.run(random_below, wide, starts[-1:], trials)
        drawn = shards.map(partial(_draw, seeds, wide.subtract(thresholds, starts[:-1, None])))
        bits = peers.run(to_bits, np.sum(drawn, axis=0), ring(setting.bits))
        candidates = peers.run(to_points, bits)
        weights = np.stack(shards.map(partial(_try, seeds, candidates)))
        winner, centroid, point, shard_weights = peers.run(_keep_best, setting, bits, candidates, weights)
        seeds = _Seeds((*seeds.points, point), winner)
        centroids.append(centroid)
    return np.stack(centroids, axis=1)


def _draw(seeds: _Seeds, thresholds: Elements, party: Party, shard: Shard) -> Words:
    """[trial, column]: the row that each of this shard's thresholds falls on, or zeros."""
    setting = shard.setting
    wide, weights = setting.inertia_ring, _weights(party, shard, seeds)
    if weights is None:
        widened = wide.from_ints([party.holds]).repeat(len(shard.norms))
    else:
        widened = widen(party, weights, ring(setting.distance_width), wide)
    return draw_rows(party, setting, shard.columns, widened, thresholds[shard.index])


def _try(seeds: _Seeds, candidates: Points, party: Party, shard: Shard) -> Elements:
    """[trial]: the shard's total weight, were that candidate the next seed."""
    setting = shard.setting
    lines = _least_distances(party, shard, candidates, _weights(party, shard, seeds))
    shard.seeds_seen, shard.seed_distances = len(seeds.points) + 1, lines
    wide = setting.inertia_ring
    return wide.sum(widen(party, lines, ring(setting.distance_width), wide), 1)


def _keep_best(
    party: Party, setting: Setting, bits: Bits, candidates: Points, weights: Elements
) -> tuple[Bits, Bits, Points, Elements]:
    """The winning trial as one-hot flags, its candidate in both forms, and its weights [shard]."""
    wide, totals = setting.inertia_ring, setting.inertia_ring.sum(weights, 0)
    savings = wide.subtract(totals[:1], totals[1:])[:, None]
    winner = best_of_k(party, wide, savings, np.eye(len(totals), dtype=np.uint8), Route.GARBLED)[:, 0]
    vectors = [
        (XOR, bits.swapaxes(1, 2).reshape(-1, len(winner))),
        (WORDS, np.vstack([candidates.coordinates.T, candidates.norms])),
        (wide, weights),
    ]
    kept = times_bit(party, winner, *vectors)
    centroid, point, shard_weights = (own.sum(part, 1) for (own, _), part in zip(vectors, kept, strict=True))
    return winner, centroid.reshape(len(bits), -1) & 1, Points(point[None, :-1], point[-1:]), shard_weights


def _weights(party: Party, shard: Shard, seeds: _Seeds) -> Words | None:
    """Each row's squared distance to its nearest seed, if there is a seed."""
    if seeds.last_winner is None:
        return None
    lines = shard.seed_distances if shard.seeds_seen == len(seeds.points) else None
    if lines is None:  # the shard was not in memory for the last pass
        for point in seeds.points:
            lines = _least_distances(party, shard, point, None if lines is None else lines[0])
        assert lines is not None
    elif len(lines) > 1:
        distances = ring(shard.setting.distance_width)
        (kept,) = times_bit(party, seeds.last_winner, (distances, lines.T))
        lines = distances.sum(kept, 1)[None]
    shard.seeds_seen, shard.seed_distances = len(seeds.points), lines
    return lines[0]


def _least_distances(party: Party, shard: Shard, points: Points, nearest: Words | None) -> Words:
    """[point, row]: the lesser of `nearest` and the row's squared distance to the point."""
    distances = ring(shard.setting.distance_width)
    products = shard.products.dot(party, points.coordinates)
    lines = (shard.norms + points.norms[:, None] - 2 * products).astype(distances.dtype, copy=False)
    if nearest is not None:
        for span in even_spans(len(nearest), CHUNK_OTS // (len(lines) * distances.width)):
            changes = lines[:, span] - nearest[span]
            is_closer = is_negative(party, distances, changes)
            lines[:, span] = nearest[span] + times_bit(party, is_closer, (distances, changes[None]))[0][0]
    return lines
