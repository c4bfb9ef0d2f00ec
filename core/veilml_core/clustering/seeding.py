"""Greedy k-means++ on shares (Arthur and Vassilvitskii, 2007). No server learns which rows it picks."""

import math
from functools import partial

import numpy as np

from veilml_core.best_of_k import Route, best_of_k
from veilml_core.clustering import circuits
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.setting import Setting
from veilml_core.party import Party
from veilml_core.products import Factors, Words
from veilml_core.ring import Bits, ring
from veilml_core.shares import is_negative, sign_cost, times_bit, to_additive
from veilml_core.symmetric import random_bits

_WORDS = ring(64)
_FRACTION_BITS = 32


def seed(peers: Peers, setting: Setting, rows: Words) -> Words:
    """Shares of the starting centroids [cluster, column], from shares of the rows with their norms."""
    even_weight = 1 << setting.distance_width - 2
    nearest = np.full(setting.rows, even_weight if peers.first else 0, np.uint64)
    centroids: list[Words] = []
    while len(centroids) < setting.clusters:
        trials = 2 + int(math.log(setting.clusters)) if centroids else 1
        candidates = _draw(peers, setting, rows, nearest, trials)
        distances = _distances(peers, setting, rows, candidates, nearest if centroids else None)
        flags, best = peers.run(partial(_best_trial, setting, candidates, distances.sum(axis=1)))
        centroids.append(best)
        if len(centroids) < setting.clusters:
            parts = peers.over_rows(partial(_chosen_line, flags, distances), setting.rows, 2 * trials)
            nearest = np.concatenate(list(parts))
    return np.array(centroids)


def _draw(peers: Peers, setting: Setting, rows: Words, weights: Words, trials: int) -> Words:
    """[column + 1, trial]: rows drawn in proportion to their weights, or the last row if all are 0."""
    wide, running = ring(setting.inertia_width), np.cumsum(weights)
    # The steps to the next row, summed from the first row past a threshold, add up to that row.
    steps = -np.diff(rows, axis=1, append=rows[:, -1:])

    def thresholds(party: Party) -> Words:
        randomness = random_bits(min(_FRACTION_BITS, wide.width), trials)
        total = wide.to_bits(running[-1:])[:, 0]
        return to_additive(party, circuits.compute(party, circuits.random_fractions, total, randomness)[0])

    def chunk(limits: Words, party: Party, span: slice) -> Words:
        count = trials * (span.stop - span.start)
        party.reserve(count * (sign_cost(wide.width)[0] + 1), count)
        past = is_negative(party, wide, limits[:, None] - running[span])
        return times_bit(party, past, (_WORDS, steps[:, None, span]))[0].sum(axis=2)

    task = partial(chunk, peers.run(thresholds))
    return sum(
        peers.over_rows(task, setting.rows, trials * sign_cost(wide.width)[0], trials * len(rows)),
        rows[:, -1:],
    )


def _distances(
    peers: Peers, setting: Setting, rows: Words, candidates: Words, nearest: Words | None
) -> Words:
    """[trial, row]: each row's least squared distance, were that trial's candidate added."""
    narrow, trials = ring(setting.distance_width), candidates.shape[1]
    factors = peers.run(partial(Factors, shares=candidates[:-1].T, bits=setting.bits, base=setting.base))

    def chunk(party: Party, span: slice) -> Words:
        products = factors.multiply(party, rows[None, :-1, span], setting.inertia_width - 1)
        distances = rows[-1, span] + candidates[-1, :, None] - 2 * products
        if nearest is None:
            return distances
        party.reserve(distances.size * (sign_cost(narrow.width)[0] + 1), distances.size)
        gains = distances - nearest[span]
        closer = is_negative(party, narrow, gains.astype(narrow.dtype))
        return nearest[span] + times_bit(party, closer, (_WORDS, gains[None]))[0][0]

    ots = trials * sign_cost(narrow.width)[0]
    return np.hstack(list(peers.over_rows(chunk, setting.rows, ots, trials * setting.columns)))


def _best_trial(setting: Setting, candidates: Words, inertias: Words, party: Party) -> tuple[Bits, Words]:
    wide, one_hot = ring(setting.inertia_width), np.eye(len(inertias), dtype=np.uint8)
    scores = (inertias[:1] - inertias[1:])[:, None].astype(wide.dtype)
    flags = best_of_k(party, wide, scores, one_hot, Route.GARBLED)[:, 0]
    return flags, times_bit(party, flags, (_WORDS, candidates[:-1]))[0].sum(axis=1)


def _chosen_line(flags: Bits, lines: Words, party: Party, span: slice) -> Words:
    part = lines[:, span]
    return times_bit(party, flags[:, None].repeat(part.shape[1], axis=1), (_WORDS, part[None]))[0][0].sum(
        axis=0
    )
