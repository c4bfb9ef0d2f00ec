"""Models from elsewhere: scikit-learn estimators, PMML files, our own JSON, and plain weights."""

from veilml.importers.linear import linear_model
from veilml.importers.loading import load_model

__all__ = ["linear_model", "load_model"]
