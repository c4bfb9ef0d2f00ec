"""From the spellings in a column to its categories."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from veilml.tables import Cell
from veilml.tables.cells import MISSING, as_text, listed, shown, tidy, without_stop
from veilml.training.columns import CategoryColumn, Indices
from veilml_core.errors import InputError

_LETTERS = re.compile(r"[^\W\d_]+")
_WHOLE_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(?:\.0+)?")
_SHORT_ANSWERS = frozenset({"y", "n", "t", "f", "m", "no", "ok"})
_MOST_CASES = 16


def _same_word(first: str, second: str) -> bool:
    """Letter case is only style in a word (Red, RED), but it has meaning in a code (C_M, C_m)."""
    if without_stop(first) == without_stop(second) or first.casefold() in _SHORT_ANSWERS:
        return True
    for runs in zip(_LETTERS.findall(first), _LETTERS.findall(second), strict=False):
        styled = all(run.islower() or run.isupper() or run.istitle() for run in runs)
        if runs[0] != runs[1] and len(runs[0]) >= (3 if styled else 4):
            return True
    return False


def _merge_spellings(name: str, cells: list[Any], notes: list[str]) -> dict[Any, Any]:
    """Each cell's category. The cells come commonest first, so the commonest spelling stands for the rest."""
    groups: dict[str, list[str]] = {}
    categories, merged = {}, {}
    for cell in cells:
        text = tidy(as_text(cell))
        group = groups.setdefault(without_stop(text).casefold(), [])
        category = next((known for known in group[:_MOST_CASES] if _same_word(known, text)), text)
        if category != text:
            merged[text] = category
        elif text not in group[:_MOST_CASES]:
            group.append(text)
        categories[cell] = category
    if merged:
        spelling, category = next(iter(merged.items()))
        notes.append(
            f"In column {shown(name)}, spellings of one word count as one: "
            f"{shown(spelling)} is {shown(category)}."
        )
    if apart := next((group for group in groups.values() if len(group) > 1), None):
        notes.append(
            f"In column {shown(name)}, codes that differ in letter case stay apart: {listed(apart)}."
        )
    return categories


def categorise(
    name: str, cells: Sequence[Cell], codes: Indices, *, kept: frozenset[str], untyped: bool, notes: list[str]
) -> CategoryColumn:
    """`kept` are spellings of "missing" that are categories. In an `untyped` source, "7" is an integer."""
    counts = np.bincount(codes, minlength=len(cells))
    used = [cells[index] for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    present = [cell for cell in used if cell is not None and (cell not in MISSING or cell in kept)]
    categories: dict[Any, Any] = dict(zip(present, present, strict=True))
    if any(isinstance(cell, str) for cell in present):
        categories = _merge_spellings(name, present, notes)
        if untyped and all(map(_WHOLE_NUMBER.fullmatch, categories.values())):
            categories = {cell: int(text.partition(".")[0]) for cell, text in categories.items()}
    if np.inf in categories or -np.inf in categories:
        raise InputError(f"Column {shown(name)} holds an infinite number, which cannot be a category.")
    values = tuple(sorted(set(categories.values())))
    places = {value: place for place, value in enumerate(values)}
    recoded = np.array([places[categories[cell]] if cell in categories else -1 for cell in cells], np.intp)
    return CategoryColumn(name, values, recoded[codes])
