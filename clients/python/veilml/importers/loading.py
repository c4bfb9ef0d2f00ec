"""One way in for every source of models."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from veilml.model import Model, json_format
from veilml.model.features import Declared
from veilml.paths import path_in_errors
from veilml.schema import grids
from veilml.tables.formats import other_format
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
    rows: Any = None,
    unknown: str = "error",
) -> Model:
    """Read a JSON or PMML file, or convert a fitted scikit-learn estimator or Pipeline.

    `columns` names the inputs of an estimator that was fitted without names. `ranges` declares the range
    of numeric columns, and `rows` are examples that the other ranges must cover, with room to spare.
    `max_count` says how large counts may be, and `fractional` that they and other numbers need not be whole.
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
            model = Model(**json_format.parse(data, os.path.basename(source)))
    if rows is not None:
        model = _covering(model, rows, unknown)
    if not ranges and max_count is None and fractional is None and density_floor is None:
        return model
    spans = {name: grids.declared_range(span, name) for name, span in (ranges or {}).items()}
    ranged = {feature.ranged_column for feature in model.features}
    if stray := [name for name in spans if name not in ranged]:
        raise InputError(
            f"A range is declared for {stray[0]!r}, which this model does not take as a plain number.",
            "Check the name. Counts take max_count; categories, bins and derived fields take no range.",
        )
    declared = Declared(spans, max_count, fractional, None if is_pmml else density_floor)
    return model.changed(features=[feature.with_declared(declared) for feature in model.features])


def _covering(model: Model, rows: Any, unknown: str) -> Model:
    features = list(model.features)
    for batch in model.batches(rows):
        pairs = zip(features, model.read(batch, unknown), strict=True)
        features = [feature.covering(values) for feature, values in pairs]
    return model.changed(features=features)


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
        what = (
            f"{other}, not JSON or PMML" if (other := other_format(data[:4096])) else "neither JSON nor PMML"
        )
        hint = (
            "To make a model of a table, run `veilml train`. In Python, load_model takes a fitted estimator."
        )
        raise InputError(f"{name} is {what}.", hint)
    return data, is_xml
