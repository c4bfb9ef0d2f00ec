"""Naive Bayes models: their sources, their public schema and their integer encoding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilml.model.integer import Agreement, IntegerModel
    from veilml.model.loading import load_model
    from veilml.model.model import Model
    from veilml.model.schema import Schema

__all__ = ["Agreement", "IntegerModel", "Model", "Schema", "load_model"]

# A user who only classifies needs the schema alone, so each name is imported on first use.
_HOMES = {
    "Agreement": "integer",
    "IntegerModel": "integer",
    "Model": "model",
    "Schema": "schema",
    "load_model": "loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
