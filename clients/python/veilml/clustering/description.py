"""What an owner gets from a describe job, and the z-scores and fills that other jobs take from it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.rows import Floats
from veilml.clustering.status import Job
from veilml.tables.cells import shown
from veilml_common.jobs import Column, Terms
from veilml_core.errors import InputError


@dataclass(frozen=True, repr=False, eq=False)
class Description:
    """For each of the `columns`, over all owners' rows: the number of values, their mean and their deviation.

    A category's mean is its share of the rows. A blank column has a count of 0, and NaN for the others.
    """

    count_: NDArray[np.int64]
    mean_: Floats
    std_: Floats  # of the population, as in scikit-learn's StandardScaler
    job: Job

    def __repr__(self) -> str:
        return f"Description(job={self.job.id!r})"

    @classmethod
    def from_totals(cls, job: Job, totals: NDArray[np.object_]) -> Self:
        """The totals are Python integers, so that subtracting loses no digit of a small deviation."""
        grid = job.terms.grid
        means, deviations = np.full((2, job.terms.dimensions), np.nan)
        for place, (count, total, squares) in enumerate(totals.T):
            if count:
                means[place] = total / count
                deviations[place] = math.sqrt(max(0, count * squares - total**2)) / count
        return cls(totals[0].astype(np.int64), grid.lows + means * grid.steps, deviations * grid.steps, job)

    @property
    def columns(self) -> list[str]:
        return self.job.terms.coordinates

    @property
    def notes(self) -> list[str]:
        blank = {
            self.job.terms.column_of_each_coordinate[at].name: 0 for at in np.flatnonzero(self.count_ == 0)
        }
        return [f"The column {shown(name)} is blank, as it has too few values." for name in blank]

    def scale(self, terms: Terms) -> Terms:
        """The terms with each number weighted by one over its deviation, and a fill for every column."""
        return replace(terms, columns=tuple(map(self._scaled, terms.columns)))

    def _scaled(self, column: Column) -> Column:
        described = next((own for own in self.job.terms.columns if own.name == column.name), None)
        if described is None or described.categories != column.categories:
            problem = f"Job {self.job.id} does not describe the column {shown(column.name)}"
            raise InputError(f"{problem}, or gives it other categories.")
        places = [at for at, own in enumerate(self.job.terms.column_of_each_coordinate) if own is described]
        if not self.count_[places[0]]:
            raise InputError(
                f"The column {shown(column.name)} is blank in job {self.job.id}.", "Leave it out."
            )
        fill: float | str
        if column.categories:
            fill, deviation = column.categories[self.mean_[places].argmax()], 1.0
        else:
            fill = min(max(float(self.mean_[places[0]]), column.low), column.high)
            deviation = float(self.std_[places[0]]) or 1.0
        return replace(
            column, fill=fill if column.fill is None else column.fill, weight=column.weight / deviation
        )
