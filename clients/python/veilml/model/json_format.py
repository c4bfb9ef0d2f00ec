"""Our own model file. docs/model-format.md describes it, and model.schema.json specifies it."""

import json
import os
from typing import Any

from veilml.model.bands import Bands, Calibration
from veilml.model.features import (
    Feature,
    Gaussian,
    LinearCounts,
    LinearFlags,
    LinearText,
    Lookup,
    Poisson,
    Slope,
)
from veilml.model.logs import logs_to_json, read_logs
from veilml.model.scoring import LOG_ODDS, FloatModel
from veilml.schema.derivations import DerivedList, read_derivations
from veilml.schema.document import Document
from veilml_common.files import write_atomically
from veilml_core.errors import InputError

FORMAT = "veilml-model"
VERSION = 2
KINDS: dict[str, type[Feature]] = {
    "category": Lookup,
    "bins": Lookup,
    "gaussian": Gaussian,
    "poisson": Poisson,
    "linear": Slope,
    "counts": LinearCounts,
    "flags": LinearFlags,
    "text": LinearText,
    "hashed": LinearText,
}


def parse(data: bytes, name: str) -> dict[str, Any]:
    """The arguments of a model's constructor."""
    document = Document.parse(data, name, FORMAT, VERSION)
    document.raw("$schema", None)
    classes = document.values("classes")
    read_derivations(document)
    arguments = {
        "classes": classes,
        "log_priors": read_logs(document, "priors", len(classes)),
        "features": [_feature(item, len(classes)) for item in document.objects("features")],
        "columns": document.texts("columns", []),
        "label": document.take("label", str, "class"),
        "calibration": _part(document, "calibration", Calibration) or LOG_ODDS,
        "decision": _part(document, "bands", Bands),
    }
    if not document.take("probabilistic", bool, True):
        arguments["calibration"] = None
    document.finish()
    return arguments


def _feature(item: Document, classes: int) -> Feature:
    kind = item.option("kind", KINDS)
    feature = KINDS[kind].from_json(kind, item, classes)
    item.finish()
    return feature


def _part(document: Document, key: str, kind: type[Calibration | Bands]) -> Calibration | Bands | None:
    if key not in document:
        return None
    item = document.child(key)
    part = kind.from_json(item)
    item.finish()
    return part


def _without_unset(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def dumps(model: FloatModel) -> str:
    """One line for each feature, so that people can read and compare files."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "label": model.label,
        "classes": model.scored_classes,
        "log_priors": logs_to_json(model.log_priors),
        "columns": model.columns,
        "probabilistic": None if model.calibration else False,
        "calibration": model.calibration.to_json() if model.calibration not in (None, LOG_ODDS) else None,
        "bands": model.decision.to_json() if model.decision else None,
    }
    entries = [f'"{key}": {json.dumps(value)}' for key, value in _without_unset(head).items()]
    derived = DerivedList()
    features = [derived.dumps(_without_unset(feature.to_json())) for feature in model.features]
    for key, lines in (("derived", derived.items), ("features", features)):
        if lines:
            entries.append(f'"{key}": [\n    ' + ",\n    ".join(lines) + "\n  ]")
    return "{\n  " + ",\n  ".join(entries) + "\n}\n"


def save(model: FloatModel, path: str | os.PathLike[str]) -> None:
    """The file is a secret, so only its owner may read it. It is replaced whole or not at all."""
    try:
        write_atomically(path, dumps(model).encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Choose another path.") from None
