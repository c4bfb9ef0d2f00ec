"""Models from other tools: scikit-learn estimators, PMML files and our own JSON."""

from veilml.importers.loading import load_model

__all__ = ["load_model"]
