"""The one cost model by which routes are chosen. It sees public sizes and the link, and never any data."""

from dataclasses import dataclass

NEAR_SECONDS = 0.005


@dataclass(frozen=True)
class Cost:
    """What a piece of work takes of both sides together."""

    seconds: float = 0.0  # of processor time
    bytes: float = 0.0
    round_trips: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds, self.bytes + other.bytes, self.round_trips + other.round_trips
        )

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.seconds * times, self.bytes * times, self.round_trips * times)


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

    def seconds(self, cost: Cost) -> float:
        """How long the work takes over this link."""
        return cost.seconds + cost.bytes / self.bytes_per_second + cost.round_trips * self.turn_seconds
