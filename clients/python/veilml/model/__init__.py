"""A model as its owner holds it, and its encoding as an integer table."""

from veilml.model.integer import Agreement, IntegerModel
from veilml.model.model import Model

__all__ = ["Agreement", "IntegerModel", "Model"]
