"""A seeded model and rows for it, the same in every process."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.model.features import Lookup
from veilml.model.model import Model
from veilml.schema.choices import Category

_POOL_ROWS = 10_000


@dataclass(frozen=True)
class Workload:
    model: Model
    rows: list[list[str]]
    labels: NDArray[Any]  # the integer model's, in the clear


@cache
def workload(classes: int = 5, features: int = 8, values: int = 4) -> Workload:
    """By default about the size of the nursery data's model."""
    random = np.random.default_rng(0)
    names = tuple(f"value-{number}" for number in range(values))
    lookups = [
        Lookup(Category(f"column-{number}", names), np.log(random.dirichlet(np.ones(values), classes).T))
        for number in range(features)
    ]
    model = Model([f"class-{number}" for number in range(classes)], np.zeros(classes), lookups)
    rows = np.array(names)[random.integers(values, size=(_POOL_ROWS, features))].tolist()
    return Workload(model, rows, model.encode().predict(rows))
