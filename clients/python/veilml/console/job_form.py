"""The form that proposes a clustering job: from its fields to the SDK's arguments, and back."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from veilml.clustering.client import DEFAULT_DAYS
from veilml.clustering.methods import METHODS, Method
from veilml.clustering.proposal import Owners
from veilml.console.forms import FieldError, Form, typed_number, typed_range
from veilml_common.jobs import Column, Terms
from veilml_core.errors import VeilError

COLUMN_PARTS = ("column", "low", "high", "categories", "fill", "weight")
_OF_CLUSTERING = ("min_cluster_size", "max_iter", "n_init", "bits", "epsilon", "delta", "standardize")
_PARAMETERS = {
    "k-means": ("n_clusters", "tol", "show_sizes", *_OF_CLUSTERING),
    "hierarchy": ("leaves", *_OF_CLUSTERING),
    "describe": ("min_count",),
}
_FLAGS = ("standardize", "show_sizes")
_REALS = ("tol", "epsilon", "delta")
_FIELDS_BY_WORD = {
    "z-scores": "z_scores",
    "owner": "owners",
    "account": "owners",
    "bound": "ranges",
    "column": "ranges",
    "days": "days",
    "cluster size": "min_cluster_size",
    "min_count": "min_count",
    "leaves": "leaves",
    "clusters": "n_clusters",
    "iterations": "max_iter",
    "delta": "delta",
    "epsilon": "epsilon",
    "run": "n_init",
    "tol ": "tol",
    "bits": "bits",
}


def blank(account: str) -> dict[str, str]:
    """A parameter that is left empty takes the SDK's default."""
    return {"kind": "k-means", "n_clusters": "3", "days": str(DEFAULT_DAYS), "owners": f"{account}\n"}


def method(form: Form) -> Method:
    if (kind := form.text("kind")) not in _PARAMETERS:
        raise FieldError("kind", "Choose what the job should make.")
    given: dict[str, Any] = {}
    for name in filter(form.text, _PARAMETERS[kind]):
        given[name] = True if name in _FLAGS else form.number(name) if name in _REALS else form.whole(name)
    return METHODS[kind](**given)


def arguments(form: Form) -> dict[str, Any]:
    """The keyword arguments of `propose`."""
    columns: dict[str, dict[str, Any]] = {"bounds": {}, "categories": {}, "fill": {}, "weights": {}}
    rows = form.rows(COLUMN_PARTS)
    if not rows or len({name for name, *_ in rows} - {""}) < len(rows):
        raise FieldError("ranges", "Name each column once, with its bounds or its categories.")
    for name, low, high, categories, fill, weight in rows:
        if categories:
            columns["categories"][name] = _split(categories)
        if low or high or not categories:
            columns["bounds"][name] = typed_range(name, low, high, may_be_equal=True)
        if fill:
            columns["fill"][name] = fill if categories else _number(fill, f"What {name} is if missing")
        if weight:
            columns["weights"][name] = _number(weight, f"The weight of {name}")
    z_scores = form.text("z_scores") if form.text("kind") != "describe" else ""
    return {**columns, "owners": _owners(form), "z_scores": z_scores or None, "days": form.whole("days")}


def culprit(error: VeilError, form: Form) -> str:
    """The field that a refusal of the terms speaks of, if the form shows it."""
    shown = {"owners", "ranges", "days", "z_scores", *_PARAMETERS[form.text("kind")]}
    named = (field for word, field in _FIELDS_BY_WORD.items() if word in error.message.lower())
    return next(filter(shown.__contains__, named), "")


def copy_columns(form: Form, terms: Terms) -> None:
    for part, texts in zip(COLUMN_PARTS, zip(*map(_column_row, terms.columns), strict=True), strict=True):
        form.values.setlist(f"range_{part}", list(texts))
    form.values["owners"] = "\n".join(
        f"{owner}: {_joined([column.name for column in terms.columns_of(owner)])}"
        if terms.by_columns
        else owner
        for owner in terms.owners
    )


def copy_terms(form: Form, terms: Terms) -> None:
    copy_columns(form, terms)
    form.values["kind"], form.values["z_scores"] = terms.kind, terms.z_scores
    for name in _PARAMETERS[terms.kind]:
        form.values[name] = _text(getattr(terms, name) or None)


def _text(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _column_row(column: Column) -> tuple[str, ...]:
    low, high = (None, None) if column.categories else (column.low, column.high)
    weight = None if column.weight == 1 else column.weight
    return tuple(map(_text, (column.name, low, high, _joined(column.categories), column.fill, weight)))


def _split(text: str) -> list[str]:
    """A list with commas between its items, and quotes around an item that holds one."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), []) if item.strip()]


def _joined(items: Sequence[str]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="").writerow(items)
    return line.getvalue()


def _number(text: str, what: str) -> float:
    if (number := typed_number(text)) is None:
        raise FieldError("ranges", f"{what} must be a number.")
    return number


def _owners(form: Form) -> Owners:
    """Names; or lines like "alice: age, income" where the owners hold different columns."""
    text = form.required("owners", "the owners' account names")
    if ":" not in text:
        return text.replace(",", " ").split()
    held: dict[str, list[str]] = {}
    for owner, _, names in (line.partition(":") for line in text.splitlines() if line.strip()):
        held.setdefault(owner.strip(), []).extend(_split(names))
    return held
