"""Best of K by either of two routes that give the same answer.

Scores are additive shares [K - 1, rows], relative to the first candidate's; no two may differ by
2^(width - 1) or more. The highest wins, and the first on a tie. The result is XOR shares of the
winner's column of the public `tags` [bit, K].
"""

import math
from enum import StrEnum
from functools import partial

import numpy as np

from veilml_core.bit_lookup import WORD_SIZE
from veilml_core.cost import Cost, Network
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import AND_SIZE
from veilml_core.ot.interface import OtCost
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.party import Party
from veilml_core.ring import XOR, Bits, Elements, Ring
from veilml_core.shares import is_negative, sign_digits, sign_ots, times_bit


class Route(StrEnum):
    GARBLED = "garbled"  # one round trip
    LOOKUPS = "lookups"  # more round trips, far less time and fewer bytes for each row


def best_of_k(party: Party, ring: Ring, scores: Elements, tags: Bits, route: Route) -> Bits:
    """XOR shares [bit, row] of the winner's tag. Neither side learns anything."""
    if not len(scores):
        return party.public(tags.repeat(scores.shape[1], axis=1))
    if route is Route.GARBLED:
        return party.compute(partial(argmax.argmax, tags=tags), argmax.input_bits(ring, scores))
    return _knockout(party, ring, argmax.with_first(scores), tags)


def _knockout(party: Party, ring: Ring, scores: Elements, tags: Bits) -> Bits:
    """Neighbours meet in rounds. Each match's sign selects the winner's score and tag, on shares."""
    if len(scores) == 2:  # the tags are public, so the sign alone settles it
        second_wins = is_negative(party, ring, ring.subtract(scores[0], scores[1]))
        return party.public(tags[:, :1]) ^ (tags[:, :1] ^ tags[:, 1:]) * second_wins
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
    """OTs that the holding side sends, and that the choosing side sends."""
    if route is Route.GARBLED:
        return argmax.input_numbers(candidates) * width, 0
    selections = candidates - 1 if candidates > 2 else 0
    return (candidates - 1) * sign_ots(width) + selections, selections


def best_of_k_cost(candidates: int, width: int, rows: int, route: Route, ots: OtCost = SOFTSPOKEN) -> Cost:
    """For rows that go together, without any cost of starting the holder's OTs."""
    holders_ots, choosers_ots = ots_per_row(candidates, width, route)
    each_row = ots.each * holders_ots + SOFTSPOKEN.each * choosers_ots
    if route is Route.GARBLED:
        ands, layers = argmax.circuit_size(candidates, width)
        each_row += Cost(100e-9, AND_SIZE) * ands
        return Cost(40e-6 * layers, round_trips=1) + each_row * rows
    digits, levels = len(sign_digits(width)), (candidates - 1).bit_length()
    each_row += Cost(15e-9, 1 / 8) * holders_ots + Cost(bytes=WORD_SIZE * digits) * (candidates - 1)
    each_row += Cost(100e-9, 2 * Ring(width).size) * choosers_ots
    return Cost(0.3e-3, round_trips=1) * (levels * (digits + 1)) + each_row * rows


def bytes_per_row(candidates: int, width: int, route: Route) -> int:
    return math.ceil(best_of_k_cost(candidates, width, 1, route).bytes)


def choose_route(candidates: int, width: int, rows: int, network: Network) -> Route:
    """The quicker route, from public sizes alone."""
    return min(Route, key=lambda route: network.seconds(best_of_k_cost(candidates, width, rows, route)))
