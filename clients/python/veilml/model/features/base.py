"""What every kind of feature does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from veilml import tables
from veilml.model.contributions import Contribution
from veilml.model.logs import Part, finite_part
from veilml.schema.document import Document, Floats
from veilml.schema.inputs import Entries, Field, Input

Span = tuple[float, float]
FINEST = 3  # the last level of a resolution


class Whole(IntEnum):
    """Which of the columns that held only whole numbers in training take only whole numbers."""

    NONE = 0
    WITH_SPIKES = 1  # those in which some class never varied
    ALL = 2


@dataclass(frozen=True)
class Resolution:
    """How finely one attempt at encoding turns values into integers. All features share it."""

    level: int = 0
    furthest: float = 0.0  # the largest `reach` of any feature
    whole: Whole = Whole.NONE
    softening: float = 1.0  # a factor on the curvature of each spike


@dataclass(frozen=True)
class Declared:
    """What an owner says of a model's inputs. None leaves a setting as it is."""

    ranges: Mapping[str, Span] = field(default_factory=dict)
    max_count: float | None = None
    fractional: bool | None = None
    density_floor: float | None = None


class Feature(ABC):
    max_error = 2.0**-12  # nats; about one row in 10,000 is this close to a tie in a very mixed population

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @abstractmethod
    def fields(self) -> list[Field]: ...

    @property
    def cells(self) -> int:
        """The memory that one row's values take, in numbers."""
        return 4

    @property
    def words(self) -> int:
        """The terms of a text that it has lines for."""
        return 0

    @abstractmethod
    def arrays(self) -> list[tuple[Floats | None, tuple[int, ...]]]:
        """Each array of parameters, with its shape but for the last axis, which is the classes."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """A low count of the independent parameters that decide between two classes."""

    @abstractmethod
    def read(self, batch: "tables.Batch", unknown: str) -> Any:
        """The rows' values, as `scores` takes them."""

    @abstractmethod
    def scores(self, values: Any, part: Part) -> Floats:
        """[rows, classes]. A term that all classes of a row share may be left out."""

    @abstractmethod
    def draw(self, classes: Entries, random: Generator) -> Any:
        """Made-up values for rows of these classes."""

    @abstractmethod
    def encoded(self, resolution: Resolution) -> tuple[Input, Contribution]:
        """The schema's input, and the table's lines that go with it."""

    def admitted(self, values: Any, public: Any) -> tuple[Any, Any]:
        """The nearest values that the input `public` takes: as this feature reads them, and as it does."""
        return values, values

    @property
    def reach(self) -> float:
        """A distance from zero that the feature's range must cover, if other features may borrow it."""
        return 0.0

    @property
    def spikes(self) -> Floats:
        """The curvatures of classes that only ever had one value, in a column of whole numbers."""
        return np.empty(0)

    @property
    def ranged_column(self) -> str | None:
        """The column whose range the owner can declare, if there is one."""
        return None

    def with_declared(self, declared: Declared) -> Self:
        return self

    def covering(self, values: Any) -> Self:
        """The same feature, with limits that admit these values, which it has read."""
        return self

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """With its "kind". A key whose value is None is left out of the file."""

    @classmethod
    @abstractmethod
    def from_json(cls, kind: str, document: Document, classes: int) -> Self: ...


def draw_lines(logs: Floats, classes: Entries, count: int, random: Generator) -> Entries:
    """`count` line numbers for each row, by the weights of its class."""
    weights = np.cumsum(np.exp(logs - finite_part(logs.max(axis=0))) + 1e-300, axis=0)
    ladder = (weights / weights[-1] + np.arange(logs.shape[1])).T.ravel()
    found = np.searchsorted(ladder, classes[:, None] + random.random((len(classes), count)), side="right")
    return found % len(logs)


def distinct_lines(logs: Floats) -> int:
    """Lines that favour the classes alike count once."""
    finite = finite_part(logs)
    return len(np.unique((finite - finite[:, :1]).round(9), axis=0))
