"""Which of each row's scores is the highest, as one-hot flags, by the route that suits the shard's size."""

from functools import partial

import numpy as np

from veilml_core.best_of_k import Route, best_of_k, best_of_k_cost, bytes_per_row, choose_route, ots_per_row
from veilml_core.channel import even_spans
from veilml_core.clustering.circuits import Pair, compute, xored
from veilml_core.cost import Cost, Network
from veilml_core.garbling.argmax import duels, winners_of_duels, with_first
from veilml_core.garbling.gates import AND_SIZE, Gates, Wires
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.party import Party
from veilml_core.ring import Bits, Elements, Ring
from veilml_core.sign import is_negative, sign_cost

CHUNK_OTS = 1 << 22  # bounds the memory of one call
_BYTES_LIKE_AN_OT = 4  # a garbled row takes some four times its bytes on the wire in memory


def highest(party: Party, ring: Ring, scores: Elements, route: Route | None, network: Network) -> Bits:
    """XOR shares [candidate, row] of whether the candidate wins. Neither side learns anything.

    Scores are as `best_of_k` takes them: additive shares relative to the first, which wins a tie.
    """
    candidates, rows = len(scores) + 1, scores.shape[1]
    if route is None:
        route = choose_route(candidates, ring.width, rows, network)
        cost = best_of_k_cost(candidates, ring.width, rows, route)
        if network.seconds(round_robin_cost(candidates, ring.width, rows)) < network.seconds(cost):
            return round_robin(party, ring, scores)
    ots = max(
        sum(ots_per_row(candidates, ring.width, route)),
        bytes_per_row(candidates, ring.width, route) // _BYTES_LIKE_AN_OT if route is Route.GARBLED else 0,
    )
    one_hot, chunks = np.eye(candidates, dtype=np.uint8), even_spans(rows, max(4, CHUNK_OTS // ots))
    return np.hstack([best_of_k(party, ring, scores[:, span], one_hot, route) for span in chunks])


def round_robin(party: Party, ring: Ring, scores: Elements) -> Bits:
    """Every pair duels at once. For few rows, more signs cost less than a knockout's round trips."""
    scores = with_first(scores)
    first, second, _ = duels(len(scores))
    leads = ring.subtract(scores[first], scores[second])
    second_wins = is_negative(party, ring, leads)
    return compute(party, partial(_unbeaten, len(scores)), second_wins)[0]


def round_robin_cost(candidates: int, width: int, rows: int) -> Cost:
    signs = sign_cost(width, rows * candidates * (candidates - 1) // 2, SOFTSPOKEN)
    gates = Cost(200e-9, AND_SIZE) * (rows * candidates * (candidates - 2))
    return signs + gates + Cost(0.6e-3, round_trips=1)


def _unbeaten(candidates: int, gates: Gates, second_wins: Pair) -> list[Wires]:
    return [winners_of_duels(gates, xored(second_wins), candidates)]
