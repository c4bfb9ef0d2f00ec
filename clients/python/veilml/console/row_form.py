"""A form for one row, made from a model's schema."""

from typing import Any

from veilml.console.forms import WHOLE_FORM, Form
from veilml.schema import Schema
from veilml.schema.choices import Category
from veilml.schema.disclosure import Field
from veilml.tables import open_table
from veilml.tables.cells import shown
from veilml_core.errors import InputError

MAX_FIELDS = 3000  # beyond that nobody types a row
MAX_CHOICES = 100


def fields(schema: Schema) -> list[tuple[str, Field, bool]]:
    """Each input's name in the form, its description, and whether it is a plain list of choices.

    Names and choices travel as positions, since a browser would alter some of their characters.
    """
    if len(schema.inputs) > MAX_FIELDS:
        return []
    open_ended = {f.column for f in schema.features if isinstance(f, Category) and f.other}
    return [
        (f"f{n}", field, 0 < len(field.categories) <= MAX_CHOICES and field.name not in open_ended)
        for n, field in enumerate(schema.inputs)
    ]


def read(form: Form, schema: Schema) -> dict[str, Any]:
    """The row, by column. Whatever the model would refuse is noted beside its field."""
    cells: dict[str, Any] = dict.fromkeys(schema.columns)
    names = {}
    for name, field, is_choice in fields(schema):
        choices = {str(n): value for n, value in enumerate(field.categories)} if is_choice else {}
        cells[field.name] = choices.get(form.text(name), form.text(name) or None)
        names[field.name] = name
    with open_table([cells], columns=schema.columns) as table:
        batch = next(table.batches(1))
        for feature in schema.features:
            try:
                feature.read(batch, "error")
            except InputError as error:
                places = {f"{batch.where(0)}, column {shown(c)}: ": names.get(c) for c in feature.columns}
                place = next(filter(error.message.startswith, places), "")
                hint = "Correct it, or leave it empty." if "--" in error.hint else error.hint
                problem = InputError(error.message.removeprefix(place), hint)
                form.errors[places.get(place) or WHOLE_FORM] = problem
    return cells
