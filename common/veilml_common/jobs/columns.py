"""A job's columns, and the coordinates that they become."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from veilml_core.clustering.grid import Grid
from veilml_core.errors import InputError
from veilml_protos import clustering_pb2 as pb

MAX_NAME = 200


@dataclass(frozen=True)
class Column:
    """A number is one coordinate. Each of the `categories` is a coordinate that is 0 or 1."""

    name: str
    low: float = 0.0
    high: float = 1.0
    owner: str = ""  # empty where owners hold different rows
    categories: tuple[str, ...] = ()
    fill: float | str | None = None  # what a missing value counts as
    weight: float = 1.0

    def __post_init__(self) -> None:
        if not (self.weight > 0 and math.isfinite(self.weight)):
            raise InputError(f"The weight of the column {self.name!r} must be above 0, not {self.weight}.")
        if self.categories and not (are_names(self.categories) and (self.low, self.high) == (0, 1)):
            hint = f"Give each a name of its own, of 1 to {MAX_NAME} characters."
            raise InputError(f"The categories of the column {self.name!r} must differ.", hint)
        if self.fill is None:
            return
        if self.categories and self.fill not in self.categories:
            raise InputError(f"The fill of the column {self.name!r} is not one of its categories.")
        if not self.categories and (isinstance(self.fill, str) or not self.low <= self.fill <= self.high):
            raise InputError(f"The fill of the column {self.name!r} is not a number within its bounds.")

    @property
    def coordinates(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    def to_message(self) -> pb.JobColumn:
        message = pb.JobColumn(
            name=self.name,
            low=self.low,
            high=self.high,
            owner=self.owner,
            categories=self.categories,
            weight=self.weight,
        )
        if isinstance(self.fill, str):
            message.fill_category = self.fill
        elif self.fill is not None:
            message.fill_number = self.fill
        return message

    @classmethod
    def from_message(cls, message: pb.JobColumn) -> Self:
        fill_field = message.WhichOneof("fill")
        return cls(
            name=message.name,
            low=message.low,
            high=message.high,
            owner=message.owner,
            categories=tuple(message.categories),
            fill=getattr(message, fill_field) if fill_field else None,
            weight=message.weight if message.HasField("weight") else 1.0,
        )


def are_names(texts: Sequence[str]) -> bool:
    """Whether each has a fit length, and a person can tell it from the others."""
    folded = {text.strip().casefold() for text in texts}
    return len(folded) == len(texts) and all(0 < len(text) <= MAX_NAME for text in folded)


def for_each_coordinate(columns: Sequence[Column]) -> list[Column]:
    """The column that each coordinate comes from."""
    return [column for column in columns for _ in column.coordinates]


def grid_of(columns: Sequence[Column], bits: int | None, standardize: bool) -> Grid:
    """Without `bits`, the grid has as many as the columns need."""
    sources = for_each_coordinate(columns)
    bounds = tuple((column.low, column.high) for column in sources)
    weights = tuple(column.weight for column in sources)
    if bits is None:
        return Grid.fitting(bounds, standardize, weights)
    return Grid(bounds, bits, standardize, weights)
