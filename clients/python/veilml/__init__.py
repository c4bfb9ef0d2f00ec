"""Machine learning on data that the server cannot read."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilml.classifier import Classifier as Classifier
    from veilml.client import Client as Client
    from veilml.client import connect as connect
    from veilml.clustering.client import ClusterClient as ClusterClient
    from veilml.clustering.methods import Describe as Describe
    from veilml.clustering.methods import Hierarchy as Hierarchy
    from veilml.clustering.methods import KMeans as KMeans
    from veilml.clustering.result import load_result as load_result
    from veilml.evaluation import evaluate as evaluate
    from veilml.importers import linear_model as linear_model
    from veilml.importers import load_model as load_model
    from veilml.local.pair import local_pair as local_pair
    from veilml.local.stack import local_stack as local_stack
    from veilml.model import Model as Model
    from veilml.publishing import preview as preview
    from veilml.token import Token as Token
    from veilml.training import train as train
    from veilml_core.errors import InputError as InputError
    from veilml_core.errors import Reason as Reason
    from veilml_core.errors import VeilError as VeilError

# Each name loads on first use, so that the command line starts at once.
_HOMES = {
    "Classifier": "veilml.classifier",
    "Client": "veilml.client",
    "ClusterClient": "veilml.clustering.client",
    "Describe": "veilml.clustering.methods",
    "Hierarchy": "veilml.clustering.methods",
    "InputError": "veilml_core.errors",
    "KMeans": "veilml.clustering.methods",
    "Model": "veilml.model",
    "Reason": "veilml_core.errors",
    "Token": "veilml.token",
    "VeilError": "veilml_core.errors",
    "connect": "veilml.client",
    "evaluate": "veilml.evaluation",
    "linear_model": "veilml.importers",
    "load_model": "veilml.importers",
    "load_result": "veilml.clustering.result",
    "local_pair": "veilml.local.pair",
    "local_stack": "veilml.local.stack",
    "preview": "veilml.publishing",
    "train": "veilml.training",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # a type checker would take every misspelt name for an export

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("veilml")
        if name not in _HOMES:
            raise AttributeError(f"module 'veilml' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_HOMES[name]), name)
        return value
