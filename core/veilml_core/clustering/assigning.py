"""The first half of an iteration: assign a shard's rows to their nearest centroids, and tally them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilml_core.clustering.highest import highest
from veilml_core.clustering.points import WORDS, Points
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import Labels, Shard
from veilml_core.conversions import widen
from veilml_core.party import Party
from veilml_core.products import Words
from veilml_core.ring import Bits, Elements, ring


@dataclass(frozen=True, repr=False)
class Tallies:
    """Additive shares modulo 2^sum_width. `widen` makes them wider, since their top bits are clear."""

    sums: Words  # [cluster, column]
    counts: Words

    @classmethod
    def total(cls, parts: Sequence["Tallies"]) -> "Tallies":
        return cls(np.sum([part.sums for part in parts], 0), np.sum([part.counts for part in parts], 0))


def assign(centroids: Points, party: Party, shard: Shard) -> Tallies:
    """Shares of each cluster's sum and count in this shard. A tie goes to the first centroid.

    Neither side learns anything: the messages' sizes depend only on the setting and the number of rows.
    """
    return _tally(party, shard, _nearest(party, shard, centroids))


def label(centroids: Points, party: Party, shard: Shard) -> tuple[tuple[Tallies, Elements], Labels]:
    """Like `assign`, with shares of the sum of the rows' squared norms, and of each row's label."""
    flags = _nearest(party, shard, centroids)
    labels = np.bitwise_xor.reduce(flags * np.arange(len(flags), dtype=np.uint8)[:, None])
    return (_tally(party, shard, flags), _total_norm(party, shard.setting, shard.norms)), labels


def _nearest(party: Party, shard: Shard, centroids: Points) -> Bits:
    """XOR shares [cluster, row] of whether the cluster's centroid is the row's nearest."""
    setting, rows, clusters = shard.setting, len(shard.norms), len(centroids.norms)
    if clusters == 1:
        return party.public(np.ones((1, rows), np.uint8))

    # |x - c_0|^2 - |x - c|^2 = 2 x.(c - c_0) - (|c|^2 - |c_0|^2), which is highest for the nearest c.
    products = shard.products.dot(party, centroids.coordinates[1:] - centroids.coordinates[0])
    norm_gaps = centroids.norms[1:] - centroids.norms[0]
    distances = ring(setting.distance_width)
    scores = (2 * products - norm_gaps[:, None]).astype(distances.dtype, copy=False)

    return highest(party, distances, scores, setting.route, shard.network)


def _tally(party: Party, shard: Shard, flags: Bits) -> Tallies:
    everything = np.append(shard.columns.sum(axis=1), party.public(np.array([flags.shape[1]], np.uint64)))
    tallies = np.zeros((len(flags), len(everything)), np.uint64)
    if len(flags) > 1:
        tallies[:-1] = shard.products.sums(party, flags[:-1])
    tallies[-1] = everything - tallies.sum(axis=0)  # the last cluster has what the others leave
    return Tallies(tallies[:, :-1], tallies[:, -1])


def _total_norm(party: Party, setting: Setting, norms: Words) -> Elements:
    """[1], in the inertia's ring."""
    target = setting.inertia_ring
    if target.width <= WORDS.width:
        return norms.sum(keepdims=True).astype(target.dtype)
    rows_to_a_word = 1 << WORDS.width - setting.distance_width
    parts = np.add.reduceat(norms, np.arange(0, len(norms), rows_to_a_word))
    return target.sum(widen(party, parts, WORDS, target)[None], 1)
