"""The garbled route of best of K: shared scores in, the winner's tag out.

Scores are [K - 1, rows], relative to the first, and no two differ by 2^(width - 1) or more. The highest
wins, and the first on a tie. Tags are public bits [bit, K], such as each candidate's index.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from veilml_core.garbling.arithmetic import add, all_set, carry, less, select
from veilml_core.garbling.gates import Gates, Plain, Wires
from veilml_core.ot.lookup import index_bits, levels
from veilml_core.ring import Bits, Elements, Ring

# Up to here every pair duels at once, in a third of a knockout's depth.
MOST_FOR_DUELS = 6


def index_tags(candidates: int) -> Bits:
    return index_bits(np.arange(candidates), levels(candidates))


def input_numbers(candidates: int) -> int:
    """How many shared numbers a row feeds into the circuit."""
    return candidates * (candidates - 1) // 2 if candidates <= MOST_FOR_DUELS else candidates - 1


@cache
def duels(candidates: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The pairs i < j in order, and [rival, candidate]: where each candidate's wins lie in the outcomes."""
    first, second = np.triu_indices(candidates, 1)
    wins = np.argsort(np.concatenate([first, second]), kind="stable").reshape(candidates, candidates - 1).T
    return first, second, wins


def with_first(scores: Elements) -> Elements:
    return np.concatenate([np.zeros((1, scores.shape[1]), scores.dtype), scores])


def input_bits(ring: Ring, scores: Elements) -> Bits:
    """What either party feeds in, from its share of the scores: [width, number, rows]."""
    if len(scores) >= MOST_FOR_DUELS:
        return ring.to_bits(scores)
    first, second, _ = duels(len(scores) + 1)
    scores = with_first(scores)
    return ring.to_bits(ring.subtract(scores[first], scores[second]))


def argmax(gates: Gates, garblers: Wires, evaluators: Wires, tags: Bits) -> Wires:
    """The winner's tag [bit, rows], from both parties' `input_bits`."""
    if tags.shape[1] == 1:
        return gates.known(tags.repeat(garblers.shape[2], axis=1))
    circuit = _by_duels if tags.shape[1] <= MOST_FOR_DUELS else _by_knockout
    return circuit(gates, garblers, evaluators, tags)


def winners_of_duels(gates: Gates, second_wins: Wires, candidates: int) -> Wires:
    """[candidate, rows]: whether it has won all its duels, from the outcome of each pair of `duels`."""
    outcomes = np.concatenate([gates.not_(second_wins), second_wins])
    return all_set(gates, outcomes.take(duels(candidates)[2], axis=0))


def _by_duels(gates: Gates, left: Wires, right: Wires, tags: Bits) -> Wires:
    second_wins = carry(gates, left[:-1], right[:-1]) ^ left[-1] ^ right[-1]
    winners = winners_of_duels(gates, second_wins, tags.shape[1])
    return np.bitwise_xor.reduce(winners * tags[:, :, None, None], axis=1)


def _by_knockout(gates: Gates, left: Wires, right: Wires, tags: Bits) -> Wires:
    width, _, rows, _ = left.shape
    players = np.zeros((width + len(tags), tags.shape[1], *left.shape[2:]), left.dtype)
    players[:width, 1:] = add(gates, left[:-1], right[:-1])
    players[width - 1, 1:] ^= left[-1] ^ right[-1]
    players[width - 1] = gates.not_(players[width - 1])  # signed order becomes unsigned order
    players[width:] = gates.known(tags[:, :, None].repeat(rows, axis=2))
    while (count := players.shape[1]) > 1:
        first, second = players[:, : count - 1 : 2], players[:, 1::2]
        second_wins = less(gates, first[:width], second[:width])
        kept = slice(0 if count > 2 else width, None)  # the final's score is of no use
        winners = select(gates, second_wins, first[kept], second[kept])
        players = np.concatenate([winners, players[:, -1:]], axis=1) if count % 2 else winners
    return players[:, 0]


@lru_cache(maxsize=256)
def circuit_size(candidates: int, width: int) -> tuple[int, int]:
    """AND gates for a row, and layers, with the index as the tag."""
    gates, inputs = Plain(), np.zeros((width, input_numbers(candidates), 1, 1), np.uint8)
    argmax(gates, inputs, inputs, index_tags(candidates))
    return gates.ands, gates.layers
