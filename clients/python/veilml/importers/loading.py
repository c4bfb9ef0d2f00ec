"""One way in for every source of models."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from veilml.model import json_format
from veilml.model.features import Feature, Gaussian, Linear, Poisson
from veilml.model.model import Model
from veilml.paths import path_in_errors
from veilml.schema import grids
from veilml.schema.quantities import Counts, Text
from veilml_core.errors import InputError, Reason

MAX_JSON_BYTES = 256 << 20
MAX_PMML_BYTES = 64 << 20
_PICKLE_STARTS = (
    b"\x80",
    b"ccopy_reg",
    b"\x78\x01",
    b"\x78\x5e",
    b"\x78\x9c",
    b"\x78\xda",
)  # and joblib's zlib


def load_model(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    max_count: float | None = None,
    fractional: bool | None = None,
    density_floor: float | None = None,
) -> Model:
    """Read a JSON or PMML file, or convert a fitted scikit-learn estimator or Pipeline.

    `columns` names the inputs of an estimator that was fitted without names. `ranges` declares the public
    range of Gaussian and Poisson columns. `max_count` and `fractional` say what counts may be.
    `density_floor` replaces PMML's threshold under densities; 0 turns it off.
    """
    if density_floor is not None and not 0 <= density_floor < 1:
        raise InputError("density_floor must be at least 0 and under 1.")
    is_pmml = False  # its reader sets the floor itself, in the units of each derived field
    if not isinstance(source, Model | str | os.PathLike):
        from veilml.importers.scikit.estimators import from_estimator

        model = from_estimator(source, columns)
    elif columns is not None:
        raise InputError("columns names the inputs of an estimator; this model has its own names.")
    elif isinstance(source, Model):
        model = source
    else:
        data, is_pmml = _read(source)
        if is_pmml:
            from veilml.importers.pmml.reader import parse

            model = parse(data, os.path.basename(source), density_floor)
        else:
            model = json_format.parse(data, os.path.basename(source))
    if not ranges and max_count is None and fractional is None and density_floor is None:
        return model
    features = _with_ranges(model.features, ranges or {})
    for n, feature in enumerate(features):
        if isinstance(feature, Linear):
            features[n] = _with_counts(feature, max_count, fractional)
        elif isinstance(feature, Gaussian | Poisson) and density_floor is not None and not is_pmml:
            features[n] = replace(feature, floor=density_floor)
    return Model(
        model.classes,
        model.log_priors,
        features,
        columns=model.columns,
        label=model.label,
        reference=model.reference,
    )


def _with_counts(feature: Linear, max_count: float | None, fractional: bool | None) -> Linear:
    block = feature.input
    if isinstance(block, Counts):
        limit = block.limit if max_count is None else max_count
        block = Counts(block.columns, limit, block.fractional if fractional is None else bool(fractional))
    elif isinstance(block, Text) and max_count is not None:
        block = replace(block, limit=int(max_count))
    return replace(feature, input=block)


def _with_ranges(features: Sequence[Feature], ranges: Mapping[str, tuple[float, float]]) -> list[Feature]:
    changed, left = list(features), dict(ranges)
    for n, feature in enumerate(features):
        if isinstance(feature, Gaussian | Poisson) and feature.source.is_column:
            name = feature.columns[0]
            if name in ranges:
                try:
                    low, high = map(float, ranges[name])
                except (TypeError, ValueError):
                    raise InputError(f"The range of {name!r} must be two numbers, low and high.") from None
                grids.check_range(low, high, name)
                changed[n] = replace(feature, range=(low, high))
                left.pop(name, None)
    if left:
        raise InputError(
            f"A range is declared for {next(iter(left))!r}, which is no Gaussian or Poisson column here.",
            "Check the name. Counts take max_count.",
        )
    return changed


def _read(path: str | os.PathLike[str]) -> tuple[bytes, bool]:
    """The file's bytes, and whether they are XML."""
    name = os.path.basename(path)
    try:
        with open(path, "rb") as file:
            start = file.read(1024)
            if start.startswith(_PICKLE_STARTS) or name.lower().endswith((".pkl", ".pickle", ".joblib")):
                raise InputError(
                    f"{name} is a pickle, and loading one can run any code, so veilml never does.",
                    'If you trust it, load it yourself and run veilml.load_model(estimator).save("m.json").',
                )
            opening = start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1]  # past any byte-order mark
            is_xml = opening == b"<"
            limit = MAX_PMML_BYTES if is_xml else MAX_JSON_BYTES
            size = os.fstat(file.fileno()).st_size or (limit if start else 0)  # a pipe has no size
            if size > limit or len(data := start + file.read(size)) > limit:
                raise InputError(f"{name} is larger than {limit >> 20} MiB.", reason=Reason.TOO_LARGE)
    except OSError as error:
        raise InputError(
            f"Cannot read {path_in_errors(path)}: {error.strerror}.", "Check the path."
        ) from None
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    if opening not in b"{[<" and not name.lower().endswith(".json"):
        raise InputError(
            f"{name} is neither JSON nor PMML.", "To make a model of a table, run `veilml train`."
        )
    return data, is_xml
