"""How a caller lends the core its threads: slow, independent steps go through a mapper."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Mapper(Protocol):
    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]: ...


def serial_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]
