"""A form for one row, made from a model's schema."""

from dataclasses import dataclass
from typing import Any

from veilml.console.forms import Form, fingerprint
from veilml.schema import Schema
from veilml.schema.inputs import Field
from veilml.tables import CellError, open_table
from veilml.tables.cells import shown, typed
from veilml.tables.dates import as_iso
from veilml_core.errors import InputError

MAX_FIELDS = 3000  # beyond that nobody types a row
MAX_CHOICES = 100


@dataclass(frozen=True, repr=False)
class Control:
    """One field of the form. `choices` is empty unless it is a plain list to choose from.

    Columns and choices travel as fingerprints. A browser would alter some of their characters, and a
    position would mean something else in the model's next version.
    """

    name: str
    field: Field
    choices: dict[str, Any]


def controls(schema: Schema) -> list[Control]:
    if len(schema.inputs) > MAX_FIELDS:
        return []

    def control(field: Field) -> Control:
        is_list = len(field.categories) <= MAX_CHOICES and not field.open_ended
        choices = {fingerprint(value): value for value in field.categories} if is_list else {}
        return Control(f"cell-{fingerprint(field.name)}", field, choices)

    return list(map(control, schema.inputs))


def allowed(field: Field) -> str:
    """What a number's field takes, in words."""
    if not field.range:
        return "A date, such as 2024-01-31" if field.date else "A number"
    return " to ".join(as_iso(end) if field.date else f"{end:.10g}" for end in field.range)


def read(form: Form, schema: Schema) -> dict[str, Any]:
    """The row, by column. Whatever the model would refuse is noted beside its field."""
    cells: dict[str, Any] = dict.fromkeys(schema.columns)
    names = {}
    for control in controls(schema):
        text, column = form.text(control.name), control.field.name
        cells[column], names[column] = control.choices.get(text, text or None), control.name
        if control.field.kind == "number" and isinstance(typed(text), bool):
            hint = "Enter a number. For a flag, that is 1 or 0."
            form.errors[control.name] = InputError(f"{shown(text)} is not a number.", hint)
    with open_table([cells], columns=schema.columns) as table:
        batch = next(table.batches(1))
        for feature in schema.features:
            try:
                feature.read(batch, "error")
            except CellError as error:
                form.errors.setdefault(names[error.column], InputError(error.problem, _hint(error)))
    return cells


def _hint(error: CellError) -> str:
    """This form has none of the options for reading a file."""
    if "--date-order" in error.hint:
        return "Write the year first, as in 2024-01-31."
    if "--decimal" in error.hint:
        return "Write it with no mark between thousands."
    return "Correct it, or leave it empty." if "--" in error.hint else error.hint
