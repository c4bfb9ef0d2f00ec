"""The end of a hierarchy's k-means: small leaves give their rows to their neighbours, unseen.

A leaf is taken out by parking it on another leaf's centroid. Ties go to the first centroid, so one of the two
then has all their rows, and the other has none and is blank.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from veilml_core.best_of_k import best_of_k, choose_route
from veilml_core.clustering import finishing, updating
from veilml_core.clustering.circuits import Pair, added, below, compute, xored
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.points import WORDS, to_points
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.state import Checkpoint
from veilml_core.clustering.summary import Summary
from veilml_core.conversions import widen
from veilml_core.cost import Network
from veilml_core.garbling.arithmetic import select
from veilml_core.garbling.gates import Gates, Wires
from veilml_core.party import Party
from veilml_core.products import Factors, Words
from veilml_core.ring import Bits, ring
from veilml_core.shares import times_bit


class LeavesLloyd(Lloyd):
    """Its result has no leaf under the minimum size but empty ones, and each centroid is its leaf's mean."""

    def finish(self, state: Checkpoint) -> Summary:
        assert state.best
        peers, setting, centroids = self._peers, self._setting, state.best.centroids
        counts = self.assign(centroids).counts
        centroids = peers.run(park, centroids, peers.run(absorbed, setting, peers.network, centroids, counts))
        # An absorbed leaf's rows need not all go to one neighbour, so some leaves may still be small. Parking
        # those moves no other centroid, so the others can only gain rows.
        still_small = peers.run(_is_small, setting, self.assign(centroids).counts)
        centroids = peers.run(park, centroids, still_small)
        tallies, norms = self.label(centroids)
        means, empty = peers.run(updating.means, setting, centroids, tallies)
        leaves = replace(state.best, centroids=means, small=empty)
        return peers.run(finishing.summarize, setting, leaves, tallies, norms)


def absorbed(party: Party, setting: Setting, network: Network, centroids: Bits, counts: Words) -> Bits:
    """XOR shares of which leaves to take out. Neither side learns anything.

    Each small leaf in turn hands its count to the nearest leaf that is still in. So several small neighbours
    make one leaf together, where taking all of them out at once would scatter their rows over distant ones.
    """
    leaves, out = setting.n_clusters, []
    distances = _distances(party, setting, centroids)
    scores_ring, far = ring(setting.distance_width + 1), 1 << setting.distance_width - 1
    route = setting.route or choose_route(leaves - 1, scores_ring.width, 1, network)
    counts, penalties = widen(party, counts, ring(setting.sum_width), WORDS), np.zeros(leaves, np.uint64)
    for leaf in range(leaves):
        out.append(is_small := _is_small(party, setting, counts[leaf : leaf + 1]))
        if_small = np.stack([counts[leaf : leaf + 1], party.public(np.array([far], np.uint64))])
        handed_over, penalty = times_bit(party, is_small, (WORDS, if_small))[0]
        penalties[leaf] = penalty[0]

        others = np.arange(leaves) != leaf
        costs = (distances[leaf] + penalties)[others]
        scores = (costs[:1] - costs[1:]).astype(scores_ring.dtype)[:, None]
        nearest = best_of_k(party, scores_ring, scores, np.eye(leaves - 1, dtype=np.uint8), route)[:, 0]
        counts[others] += times_bit(party, nearest, (WORDS, handed_over[None]))[0][0]
    return np.concatenate(out)


def park(party: Party, centroids: Bits, out: Bits) -> Bits:
    """Moves each centroid that is `out` onto the first that is not. Neither side learns anything."""
    return compute(party, _park, centroids, out)[0]


def _park(gates: Gates, centroid_shares: Pair, out_shares: Pair) -> list[Wires]:
    centroids, out = xored(centroid_shares), xored(out_shares)
    first_in = centroids[:, -1]
    for leaf in reversed(range(len(out) - 1)):
        first_in = select(gates, out[leaf], centroids[:, leaf], first_in)
    return [select(gates, out[:, None], centroids, first_in[:, None].repeat(len(out), axis=1))]


def _is_small(party: Party, setting: Setting, counts: Words) -> Bits:
    return compute(party, partial(_below_minimum, setting), ring(setting.count_width).to_bits(counts))[0]


def _below_minimum(setting: Setting, gates: Gates, counts: Pair) -> list[Wires]:
    return [below(gates, added(gates, counts), setting.min_cluster_size)]


def _distances(party: Party, setting: Setting, centroids: Bits) -> Words:
    """[leaf, leaf]: additive shares of the squared distances."""
    points = to_points(party, centroids)
    factors = Factors(party, points.coordinates, setting.bits, setting.base)
    products = factors.multiply(party, points.coordinates.T[None], WORDS.width)
    return points.norms[:, None] + points.norms - 2 * products
