"""Our own model file. docs/models.md describes it, and model.schema.json specifies it."""

import json
import os
from typing import Any

import numpy as np

from veilml.model.features import Feature, Gaussian, Linear, Lookup, Poisson, log
from veilml.model.model import Model
from veilml.schema.choices import Bins, Category, Source
from veilml.schema.document import Document, Floats
from veilml.schema.quantities import Counts, Flags, Text
from veilml_common.files import write_atomically
from veilml_core.errors import InputError

FORMAT = "veilml-model"
VERSION = 1
_LOOKUPS: dict[str, Any] = {"category": Category, "bins": Bins}
_BLOCKS: dict[str, Any] = {"counts": Counts, "flags": Flags, "text": Text}


def parse(data: bytes, name: str) -> Model:
    document = Document.parse(data, name, FORMAT, VERSION)
    document.raw("$schema", None)
    classes = document.values("classes")
    model = Model(
        classes,
        _logs(document, "priors", len(classes)),
        [_feature(item, len(classes)) for item in document.objects("features")],
        columns=document.texts("columns", []),
        label=document.take("label", str, "class"),
    )
    document.finish()
    return model


def _logs(document: Document, key: str, *shape: int) -> Floats:
    """Probabilities are given as they are, or as natural logarithms under "log_" and the same key."""
    if f"log_{key}" in document:
        if key in document:
            raise document.error(key, f'and "log_{key}" are both given')
        return document.array(f"log_{key}", *shape, null=-np.inf)
    probabilities = document.array(key, *shape)
    if (probabilities < 0).any():
        raise document.error(key, "must not be negative")
    return log(probabilities)


def _optional_logs(document: Document, key: str, *shape: int) -> Floats | None:
    return _logs(document, key, *shape) if key in document or f"log_{key}" in document else None


def _feature(item: Document, classes: int) -> Feature:
    kind = item.take("kind", str)
    feature: Feature
    if kind in _LOOKUPS:
        choice = _LOOKUPS[kind].from_json(item)
        logs = _logs(item, "probabilities", choice.entries - 1, classes)
        feature = Lookup(choice, logs, _optional_logs(item, "if_missing", classes))
    elif kind in _BLOCKS:
        block = _BLOCKS[kind].from_json(item)
        logs = _logs(item, "probabilities", len(block), classes)
        feature = Linear(block, logs, _optional_logs(item, "if_absent", len(block), classes))
    elif kind in ("gaussian", "poisson"):
        source, mean, floor = Source.from_json(item), item.array("mean", classes), item.number("floor", 0)
        if floor < 0:
            raise item.error("floor", "must not be negative")
        rest = item.span("range") if "range" in item else None, floor
        missing = _optional_logs(item, "if_missing", classes)
        if kind == "gaussian":
            feature = Gaussian(source, mean, item.array("variance", classes), *rest, missing)
        else:
            feature = Poisson(source, mean, *rest, missing)
    else:
        raise item.error("kind", f"must be one of gaussian, poisson, {', '.join([*_LOOKUPS, *_BLOCKS])}")
    item.finish()
    return feature


def _listed(logs: Floats | None) -> Any:
    return None if logs is None else np.where(logs == -np.inf, np.array(None), logs).tolist()


def _feature_json(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, Lookup | Linear):
        item = {"kind": feature.input.kind, **feature.input.to_json()}
        item["log_probabilities"] = _listed(feature.logs)
    else:
        item = {"kind": type(feature).__name__.lower(), **feature.source.to_json()}
        item["mean"] = feature.mean.tolist()
        item["variance"] = feature.variance.tolist() if isinstance(feature, Gaussian) else None
        item["range"] = feature.range
        item["floor"] = feature.floor or None
    if isinstance(feature, Linear):
        item["log_if_absent"] = _listed(feature.absent)
    else:
        item["log_if_missing"] = _listed(feature.missing)
    return {key: value for key, value in item.items() if value is not None}


def dumps(model: Model) -> str:
    """One line for each feature, so that people can read and compare files."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "label": model.label,
        "classes": model.classes,
        "log_priors": _listed(model.log_priors),
        "columns": model.columns,
    }
    lines = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in head.items())
    features = ",\n".join(f"    {json.dumps(_feature_json(feature))}" for feature in model.features)
    return f'{{\n{lines}  "features": [\n{features}\n  ]\n}}\n'


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """The file is a secret, so only its owner may read it. It is replaced whole or not at all."""
    try:
        write_atomically(path, dumps(model).encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Choose another path.") from None
