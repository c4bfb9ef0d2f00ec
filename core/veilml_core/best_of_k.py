"""Best of K by either of two routes that give the same answer.

Scores are additive shares [K - 1, rows], relative to the first candidate's; no two may differ by
2^(width - 1) or more. The highest wins, and the first on a tie. The result is XOR shares of the
winner's column of the public `tags` [bit, K].
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from veilml_core.garbling import argmax
from veilml_core.garbling.gates import AND_SIZE
from veilml_core.party import Party
from veilml_core.ring import XOR, Bits, Elements, Ring
from veilml_core.shares import is_negative, sign_cost, times_bit

NEAR_SECONDS = 0.005


class Route(StrEnum):
    GARBLED = "garbled"  # one round trip
    LOOKUPS = "lookups"  # more round trips, far less time and fewer bytes for each row


def best_of_k(party: Party, ring: Ring, scores: Elements, tags: Bits, route: Route) -> Bits:
    if not len(scores):
        return party.public(tags.repeat(scores.shape[1], axis=1))
    if route is Route.GARBLED:
        return party.compute(partial(argmax.argmax, tags=tags), argmax.input_bits(ring, scores))
    return _knockout(party, ring, argmax.with_first(scores), tags)


def _knockout(party: Party, ring: Ring, scores: Elements, tags: Bits) -> Bits:
    if len(scores) == 2:  # the tags are public, so the sign alone settles it
        second_wins = is_negative(party, ring, ring.subtract(scores[0], scores[1]))
        return party.public(tags[:, :1]) ^ (tags[:, :1] ^ tags[:, 1:]) * second_wins
    labels = party.public(np.packbits(tags, axis=0)[:, :, None].repeat(scores.shape[1], axis=2))
    while (count := len(scores)) > 1:
        first, second, odd = slice(0, count - 1, 2), slice(1, None, 2), slice(count - count % 2, None)
        leads = ring.subtract(scores[first], scores[second])
        second_wins = is_negative(party, ring, leads)
        changes = [(XOR, labels[:, first] ^ labels[:, second]), (ring, leads[None])]
        swaps, *gains = times_bit(party, second_wins, *changes[: 1 if count == 2 else 2])
        labels = np.concatenate([labels[:, first] ^ swaps, labels[:, odd]], axis=1)
        winners = ring.subtract(scores[first], gains[0][0]) if gains else scores[first]
        scores = np.concatenate([winners, scores[odd]])
    return np.unpackbits(labels[:, 0], axis=0, count=len(tags))


def ots_per_row(candidates: int, width: int, route: Route) -> tuple[int, int]:
    """OTs that the holding side sends, and that the choosing side sends."""
    if route is Route.GARBLED:
        return argmax.input_numbers(candidates) * width, 0
    selections = candidates - 1 if candidates > 2 else 0
    return (candidates - 1) * sign_cost(width)[0] + selections, selections


def lookup_round_trips(candidates: int, width: int) -> int:
    return (candidates - 1).bit_length() * (sign_cost(width)[1] + 1) + 1


@dataclass(frozen=True)
class Network:
    """A link as far as the choice of route needs it."""

    round_trip: float = 0.0  # seconds

    @property
    def turn_seconds(self) -> float:
        # Nearby, the measurement is mostly noise, which must not flip the route.
        return self.round_trip if self.round_trip > NEAR_SECONDS else 0.8e-3

    @property
    def bytes_per_second(self) -> float:
        # Bandwidth cannot be measured for free, so a distant peer is taken to be behind 100 Mbit/s.
        return 12.5e6 if self.round_trip > NEAR_SECONDS else 250e6


def bytes_per_row(candidates: int, width: int, route: Route) -> int:
    ots = sum(ots_per_row(candidates, width, route))
    if route is Route.GARBLED:
        return 40 * ots + AND_SIZE * argmax.circuit_size(candidates, width)[0]
    return 8 * ots + (candidates - 1) * (8 * sign_cost(width)[1] + width // 4)


def choose_route(candidates: int, width: int, rows: int, network: Network, earlier_ots: int = 0) -> Route:
    """The quicker route by a rough model, from public sizes alone. Costs are in seconds, for both sides.

    `earlier_ots` make a row's scores. In calls the sides take turns at them, and in a stream they overlap.
    """
    ands, layers = argmax.circuit_size(candidates, width)

    def cost(route: Route, round_trips: int, fixed: float, each: float) -> float:
        each += 70e-9 * sum(ots_per_row(candidates, width, route))
        each += bytes_per_row(candidates, width, route) / network.bytes_per_second
        return fixed + round_trips * network.turn_seconds + rows * each

    garbled = cost(Route.GARBLED, 1, 40e-6 * layers, 100e-9 * ands + 30e-9 * earlier_ots)
    lookups = cost(Route.LOOKUPS, lookup_round_trips(candidates, width), 2e-3, 0)
    return Route.GARBLED if garbled <= lookups else Route.LOOKUPS
