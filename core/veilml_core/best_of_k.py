"""Best of K by either of two routes that give the same answer.

Scores are additive shares [K - 1, rows], relative to the first candidate's; no two may differ by
2^(width - 1) or more. The highest wins, and the first on a tie. The result is XOR shares of the
winner's column of the public `tags` [bit, K], which for K = 3 have at most 16 bits.
"""

import math
from enum import StrEnum
from functools import partial

import numpy as np

from veilml_core import bit_lookup
from veilml_core.cost import Cost, Network
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import AND_SIZE
from veilml_core.ot.interface import OtCost
from veilml_core.ot.one_of_eight import LEVELS
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.party import Party
from veilml_core.ring import XOR, Bits, Elements, Ring
from veilml_core.shares import times_bit
from veilml_core.sign import is_negative, sign_cost, sign_runs

_MOST_DIGITS_AHEAD = 1 << 18
# Of three players, by the outcomes of the duels 0-1, 0-2 and 1-2. A bit is set where the later player wins.
_WINNER_OF_THREE = [0, 1, 0, 1, 0, 2, 2, 2]


class Route(StrEnum):
    GARBLED = "garbled"  # one round trip
    LOOKUPS = "lookups"  # more round trips, far less time and fewer bytes for each row


def best_of_k(party: Party, ring: Ring, scores: Elements, tags: Bits, route: Route) -> Bits:
    """XOR shares [bit, row] of the winner's tag. Neither side learns anything."""
    if not len(scores):
        return party.public(tags.repeat(scores.shape[1], axis=1))
    if route is Route.GARBLED:
        return party.compute(partial(argmax.argmax, tags=tags), argmax.input_bits(ring, scores))
    scores = argmax.with_first(scores)
    _expect(party, len(scores), ring.width, scores.shape[1])
    if len(scores) == 2:  # the tags are public, so the signs alone settle it
        second_wins = is_negative(party, ring, ring.subtract(scores[0], scores[1]))
        return party.public(tags[:, :1]) ^ (tags[:, :1] ^ tags[:, 1:]) * second_wins
    if len(scores) == 3:
        earlier, later, _ = argmax.duels(3)
        later_wins = is_negative(party, ring, ring.subtract(scores[earlier], scores[later]))
        return bit_lookup.of_shared_bits(party, later_wins, tags[:, _WINNER_OF_THREE])
    return _knockout(party, ring, scores, tags)


def work_ahead(party: Party, candidates: int, width: int, rows: int, earlier_ots: int) -> None:
    """Make the lookups' OTs early, with those of the step before, if the chooser need not send for them."""
    if party.keys.end(party.holds).is_silent:
        party.prepare(earlier_ots + selections(candidates) * rows)
        _expect(party, candidates, width, rows)
        party.one_of_eight.work_ahead(_MOST_DIGITS_AHEAD)


def selections(candidates: int) -> int:
    """For each row, by lookups. Each takes one OT in each direction."""
    return candidates - 1 if candidates > 3 else 0


def _expect(party: Party, candidates: int, width: int, rows: int) -> None:
    party.prepare_both_ways(selections(candidates) * rows)
    party.one_of_eight.expect(_lookups(candidates, width, rows) * rows)


def _lookups(candidates: int, width: int, rows: int) -> int:
    """For each row."""
    digits = sum(count * sign_runs(width, count * rows).digits for count in _duels(candidates))
    return digits + (candidates == 3)


def _duels(players: int) -> list[int]:
    """In each round."""
    if players == 3:
        return [3]
    rounds = []
    while players > 1:
        rounds.append(players // 2)
        players -= players // 2
    return rounds


def _knockout(party: Party, ring: Ring, scores: Elements, tags: Bits) -> Bits:
    """Neighbours meet in rounds. Each match's sign selects the winner's score and tag, on shares."""
    packed_tags = party.public(np.packbits(tags, axis=0)[:, :, None].repeat(scores.shape[1], axis=2))
    while (count := len(scores)) > 1:
        first, second, bye = slice(0, count - 1, 2), slice(1, None, 2), slice(count - count % 2, None)
        leads = ring.subtract(scores[first], scores[second])
        second_wins = is_negative(party, ring, leads)
        tag_changes = XOR, packed_tags[:, first] ^ packed_tags[:, second]
        if count == 2:  # the final's score is of no use
            (tag_swaps,), winners = times_bit(party, second_wins, tag_changes), scores[first]
        else:
            tag_swaps, lost_leads = times_bit(party, second_wins, tag_changes, (ring, leads[None]))
            winners = ring.subtract(scores[first], lost_leads[0])
        packed_tags = np.concatenate([packed_tags[:, first] ^ tag_swaps, packed_tags[:, bye]], axis=1)
        scores = np.concatenate([winners, scores[bye]])
    return np.unpackbits(packed_tags[:, 0], axis=0, count=len(tags))


def ots_per_row(candidates: int, width: int, route: Route) -> tuple[int, int]:
    """About how many correlated OTs the holding side sends, and the choosing side."""
    if route is Route.GARBLED:
        return argmax.input_numbers(candidates) * width, 0
    return LEVELS * _lookups(candidates, width, 1) + selections(candidates), selections(candidates)


def best_of_k_cost(candidates: int, width: int, rows: int, route: Route, ots: OtCost = SOFTSPOKEN) -> Cost:
    """For rows that go together, without any cost of starting the holder's OTs."""
    if route is Route.GARBLED:
        ands, layers = argmax.circuit_size(candidates, width)
        each_row = ots.each * ots_per_row(candidates, width, route)[0] + Cost(100e-9, AND_SIZE) * ands
        return Cost(40e-6 * layers, round_trips=1) + each_row * rows
    each_selection = ots.each + SOFTSPOKEN.each + Cost(100e-9, 2 * Ring(width).size)
    total = each_selection * (selections(candidates) * rows)
    for count in _duels(candidates):
        total += sign_cost(width, count * rows, ots) + Cost(0.4e-3, round_trips=1) * (candidates > 2)
    return total


def bytes_per_row(candidates: int, width: int, route: Route) -> int:
    return math.ceil(best_of_k_cost(candidates, width, 1, route).bytes)


def choose_route(candidates: int, width: int, rows: int, network: Network) -> Route:
    """The quicker route, from public sizes alone."""
    return min(Route, key=lambda route: network.seconds(best_of_k_cost(candidates, width, rows, route)))
