"""What every kind of input does. An input is the half of a feature that the user's machine runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.schema.document import Document, Value
from veilml_core.shape import SparseNumbers

Entries = NDArray[np.intp]
Unsigned = NDArray[np.uint32]
NORMS = ("l1", "l2", "max")


@dataclass(frozen=True)
class Field:
    """One column, as a form asks for it."""

    name: str
    kind: str  # "category", "number" or "text"
    categories: tuple[Value, ...] = ()
    range: tuple[float, float] | None = None
    open_ended: bool = False  # a category that is not listed is no error
    date: bool = False  # the number is written as a date, and the range counts days since 1970

    @property
    def detail(self) -> int:
        """Of several inputs that read one column, the one that says the most describes it."""
        if self.kind == "number":
            return 2 if self.range else 1
        return 3 if self.categories or self.kind == "text" else 0


def given(**keys: Any) -> dict[str, Any]:
    """The optional JSON keys that are set."""
    return {key: value for key, value in keys.items() if value}


class Input(ABC):
    kind: ClassVar[str]

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, batch: "tables.Batch", unknown: str) -> Any:
        """The rows' values. A cell that the model cannot take raises an error that names it."""

    @abstractmethod
    def fields(self) -> list[Field]: ...

    @abstractmethod
    def disclosure(self) -> str:
        """In words, what the schema tells a token's holder about this input."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, document: Document) -> Self: ...


class Choice(Input):
    """An input that picks one of `entries` lines of the table. Entry 0 stands for a missing value."""

    @property
    @abstractmethod
    def entries(self) -> int: ...


class Block(Input):
    """An input of many numbers, each of which multiplies one line of the table."""

    is_sparse: ClassVar[bool] = False

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def largest(self) -> int:
        """No encoded number is larger."""

    @property
    def step(self) -> float:
        """The value that an encoded 1 stands for."""
        return 1.0

    @property
    def length_bound(self) -> int:
        """A bound that the encoder enforces on the Euclidean length of a row's numbers, or 0 for none."""
        return 0

    @abstractmethod
    def numbers(self, values: Any) -> Unsigned | SparseNumbers:
        """What `read` gave, as the protocol's integers."""
