"""The kinds of feature. Each pairs an input of the schema with secret scores for each class."""

from veilml.model.features.base import Declared, Feature, Resolution
from veilml.model.features.blocks import Linear, LinearCounts, LinearFlags, LinearText
from veilml.model.features.densities import Density, Gaussian, Poisson
from veilml.model.features.lookup import Lookup
from veilml.model.features.slope import Slope
from veilml.model.logs import log

__all__ = [
    "Declared",
    "Density",
    "Feature",
    "Gaussian",
    "Linear",
    "LinearCounts",
    "LinearFlags",
    "LinearText",
    "Lookup",
    "Poisson",
    "Resolution",
    "Slope",
    "log",
]
