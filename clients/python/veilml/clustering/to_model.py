"""Nearest centroid as a linear model, which can be published to assign other people's rows privately."""

import numpy as np

from veilml.clustering.rows import Floats
from veilml.importers.linear import linear_model
from veilml.model import Model
from veilml_common.jobs import Terms
from veilml_core.errors import InputError


def nearest_centroid_model(terms: Terms, centres: Floats, clusters: list[int]) -> Model:
    """The nearest centroid c has the highest 2 x.c - |c|^2, where x and c are in the job's scale.

    Both are measured from the centroids' mean, which keeps the scores small.
    """
    if len(clusters) < 2:
        raise InputError("A model needs two clusters that are not blank.")
    grid, origin = terms.grid, centres.mean(axis=0)
    units = grid.scales * grid.longest
    scaled = (centres - origin) / units
    slopes = 2 * scaled / units  # [cluster, coordinate], for values in the columns' own units
    intercepts = -(scaled**2).sum(axis=1) - slopes @ origin

    numbers, categories, ranges = {}, {}, {}
    ends = np.cumsum([len(column.coordinates) for column in terms.columns])
    for column, own in zip(terms.columns, np.split(slopes.T, ends[:-1]), strict=True):
        if column.categories:
            categories[column.name] = dict(zip(column.categories, own, strict=True))
        elif column.low < column.high:  # a constant column tells no clusters apart
            numbers[column.name], ranges[column.name] = own[0], (column.low, column.high)
    used = [column for column in terms.columns if column.name in numbers or column.name in categories]
    fill = {column.name: column.fill for column in used if column.fill is not None}
    return linear_model(
        clusters,
        intercepts,
        numbers=numbers,
        categories=categories,
        ranges=ranges,
        fill=fill,
        label="cluster",
    )
