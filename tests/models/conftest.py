import itertools
import json
from importlib.resources import files

import jsonschema
import pytest

_names = itertools.count()


@pytest.fixture(scope="session")
def encrypted(stack):
    """Publishes a model, and gives another account's classifier for it."""
    owner, user = stack.register("modeller"), stack.register("model-user")

    def publish(model):
        name = f"model-{next(_names)}"
        token = owner.publish(model, name=name)
        owner.grant(name, "model-user", rows=100_000)
        return user.classifier(token)

    return publish


@pytest.fixture(params=["float", "integer", "encrypted"])
def path(request):
    """Turns a model into something with `predict`, once for each way to run a model."""
    if request.param == "encrypted":
        return request.getfixturevalue("encrypted")
    return lambda model: model if request.param == "float" else model.encode()


@pytest.fixture
def stride(request):
    """The costliest models send every 16th row through the services, and all rows down the other paths."""
    return 16 if request.node.callspec.params["path"] == "encrypted" else 1


@pytest.fixture(scope="session")
def specification():
    """Checks a model file against the JSON Schema that ships with the package."""
    schema = json.loads(files("veilml.model").joinpath("model.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    return lambda path: validator.validate(json.loads(path.read_text()))
