"""Lloyd's algorithm on shares. All that the servers open is one bit an iteration: whether it has settled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilml_core.best_of_k import best_of_k, bytes_per_row, choose_route, ots_per_row
from veilml_core.clustering import circuits
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.seeding import seed
from veilml_core.clustering.setting import MAX_ITERATIONS, Setting
from veilml_core.clustering.state import Checkpoint, Summary
from veilml_core.party import Party
from veilml_core.products import Factors, Words
from veilml_core.ring import XOR, Bits, ring
from veilml_core.shares import is_negative, times_bit, to_additive

_BYTES_LIKE_AN_OT = 32  # in memory, for sizing the chunks of the garbled route
_NO_BITS = np.empty(0, np.uint8)
_ITERATION_RING = ring(MAX_ITERATIONS.bit_length())
START = Checkpoint(0, 0, 0, False, _NO_BITS, _NO_BITS, _NO_BITS, np.zeros(1, np.uint64))


class Lloyd:
    """One server's side. Shares: `rows` [column + 1, row], the norms last; `start` [cluster, column]."""

    def __init__(self, peers: Peers, setting: Setting, rows: Words, start: Words | None = None) -> None:
        self._peers, self._setting, self._rows, self._start = peers, setting, rows, start
        sizes = setting.clusters, setting.distance_width, setting.rows
        self._route = setting.route or choose_route(*sizes, peers.network)

    def steps(self, state: Checkpoint = START) -> Iterator[Checkpoint]:
        """A checkpoint after each seeding, iteration and finished run. Give the last one to `finish`."""
        while state.run < self._setting.runs:
            if not state.centroids.size:
                state = self._begin(state)
            elif state.settled or state.iteration == self._setting.max_iterations:
                state = self._keep_best(state)
            else:
                state = self._iterate(state)
            state = replace(state, step=state.step + 1)
            yield state

    def finish(self, state: Checkpoint) -> tuple[Summary, NDArray[np.uint8]]:
        """The summary, and XOR shares of every row's label."""
        setting = self._setting
        ends = np.cumsum([setting.bits * setting.clusters * setting.columns, setting.clusters])
        centroids, small, iterations = np.split(state.best, ends)
        centroids = centroids.reshape(setting.bits, setting.clusters, setting.columns)
        counts, labels = self._assign(centroids, self._rows[:0], setting.count_width)
        inputs = ring(setting.count_width).to_bits(counts[:, 0]), centroids, small
        shown, blank = self._peers.run(
            lambda party: circuits.compute(party, partial(circuits.blank_small, setting), *inputs)
        )
        return Summary(shown, blank, iterations), labels

    def _begin(self, state: Checkpoint) -> Checkpoint:
        start = seed(self._peers, self._setting, self._rows) if self._start is None else self._start
        shares = ring(64).to_bits(start)[: self._setting.bits]
        (centroids,) = self._peers.run(lambda party: circuits.compute(party, circuits.added, shares))
        return replace(state, centroids=centroids, iteration=0, settled=False)

    def _iterate(self, state: Checkpoint) -> Checkpoint:
        setting = self._setting
        tallies, _ = self._assign(state.centroids, self._rows[:-1], setting.sum_width)
        tallies[:, :-1] += tallies[:, :-1] + tallies[:, -1:]

        def move(party: Party) -> Checkpoint:
            inputs = ring(setting.sum_width).to_bits(tallies), state.centroids
            centroids, small, settled = circuits.compute(party, partial(circuits.move, setting), *inputs)
            stop = bool(party.open(settled)[0])
            return replace(
                state, iteration=state.iteration + 1, settled=stop, centroids=centroids, small=small
            )

        return self._peers.run(move)

    def _assign(self, centroids: Bits, summed: Words, width: int) -> tuple[Words, NDArray[np.uint8]]:
        """Shares of each cluster's sums of the `summed` lines, then its count; and of each row's label."""
        setting, distances, sums = self._setting, ring(self._setting.distance_width), ring(width)
        clusters, one_hot = setting.clusters, np.eye(setting.clusters, dtype=np.uint8)
        lines = np.vstack(
            [summed, np.full(setting.rows, self._peers.first, np.uint64)], dtype=sums.dtype, casting="unsafe"
        )
        holders, choosers = (
            ots + clusters - 1 for ots in ots_per_row(clusters, distances.width, self._route)
        )

        def prepare(party: Party) -> tuple[Factors, Words]:
            party.reserve(*[centroids.size * 5 // 2] * 2)  # enough for the factors too
            shares = to_additive(party, centroids)
            factors = Factors(party, shares, setting.bits, setting.base)
            return factors, factors.multiply(party, shares[..., None], distances.width)

        def chunk(party: Party, span: slice) -> tuple[Words, NDArray[np.uint8]]:
            count = span.stop - span.start
            scores = 2 * factors.multiply(party, self._rows[None, :-1, span], distances.width - 1) - norms
            party.reserve(holders * count, choosers * count)
            flags = best_of_k(
                party, distances, (scores[1:] - scores[0]).astype(distances.dtype), one_hot, self._route
            )
            labels = np.bitwise_xor.reduce(flags * np.arange(clusters, dtype=np.uint8)[:, None])
            # The last cluster has what the others leave.
            tallies = np.zeros((len(lines), clusters), sums.dtype)
            if clusters > 1:
                tallies[:, :-1] = sums.sum(times_bit(party, flags[:-1], (sums, lines[:, None, span]))[0], 2)
            tallies[:, -1] = sums.sum(lines[:, span], 1) - sums.sum(tallies, 1)
            return tallies, labels

        factors, norms = self._peers.run(prepare)
        weight = max(holders, bytes_per_row(clusters, distances.width, self._route) // _BYTES_LIKE_AN_OT)
        results = self._peers.over_rows(chunk, setting.rows, weight, clusters * setting.columns)
        tallies, labels = zip(*results, strict=True)
        return sums.sum(np.array(tallies), 0).T, np.concatenate(labels)

    def _keep_best(self, state: Checkpoint) -> Checkpoint:
        """End a run. Neither server learns its inertia, nor whether it is the best so far."""
        iterations = _ITERATION_RING.to_bits(np.array([state.iteration * self._peers.first], np.uint32))
        result = np.concatenate([state.centroids, state.small, iterations], axis=None)
        cost = self._cost(state.centroids) if self._setting.runs > 1 else state.best_cost

        def keep(party: Party) -> tuple[Bits, Words]:
            wide, gain = ring(self._setting.inertia_width), cost - state.best_cost
            better = is_negative(party, wide, gain.astype(wide.dtype))
            change, gained = times_bit(
                party, better, (XOR, (result ^ state.best)[:, None]), (ring(64), gain[None])
            )
            return state.best ^ change[:, 0] & 1, state.best_cost + gained[0]

        best, best_cost = self._peers.run(keep) if state.run else (result, cost)
        return replace(state, run=state.run + 1, centroids=_NO_BITS, best=best, best_cost=best_cost)

    def _cost(self, centroids: Bits) -> Words:
        """The inertia less the rows' squared norms: c(count * c - 2 * sum) over all coordinates."""
        setting = self._setting
        tallies, _ = self._assign(centroids, self._rows[:-1], 64)

        def cost(party: Party) -> Words:
            factors = Factors(party, to_additive(party, centroids).reshape(-1, 1), setting.bits, setting.base)
            scaled = factors.multiply(party, tallies[:, -1].repeat(setting.columns).reshape(-1, 1, 1), 64)
            return factors.multiply(party, (scaled - 2 * tallies[:, :-1].reshape(-1, 1))[..., None], 64).sum(
                axis=0
            )

        return self._peers.run(cost)
