"""The form that says how to learn from a table: how to read it, its label, and each column's role."""

from dataclasses import dataclass
from typing import Any

from veilml.console.context import found, posted, workspace
from veilml.console.forms import FieldError, Form, blame, fingerprint, typed_number
from veilml.console.uploads import Upload
from veilml.training import TrainingData, read_training_data
from veilml.training.data import KINDS

SHOWN_VALUES = 4
ROLES = ("categorical", "text", "ignore")


@dataclass(frozen=True, repr=False)
class Columns:
    names: tuple[str, ...] = ()
    samples: tuple[list[str], ...] = ()

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.names)


def current_upload(upload_id: str, form: Form) -> Upload:
    """The file in the page's address, or the one that has replaced it."""
    uploads = workspace().uploads
    form.values.setdefault("source_kept", upload_id)
    if posted():
        with form.attempt():
            uploads.take(form, "source")
    return found(uploads.get(form.text("source_kept")))


def look(upload: Upload, form: Form) -> tuple[Columns, bool]:
    """The table's columns, and whether they are the ones that the form's choices were made for."""
    columns = Columns()
    with form.attempt(), blame("reading"), upload.table(**form.reading()) as table:
        batch = next(table.batches(SHOWN_VALUES), None)
        if batch is None:
            raise FieldError("reading", f"There are no rows in {upload.name}.")
        columns = Columns(table.names, tuple(map(batch.copied_at, range(len(table.names)))))
    if form.text("columns") == columns.fingerprint:
        return columns, bool(columns.names)
    for name in [name for name in form.values if name.startswith("role")]:
        del form.values[name]
    form.values["label"] = str(len(columns.names) - 1)
    return columns, False


def _priors(form: Form) -> dict[str, float] | str | None:
    """The word "equal", or lines like "spam = 10%"."""
    if form.text("priors").lower() in ("", "equal"):
        return form.text("priors").lower() or None
    priors = {}
    for name, _, text in (line.rpartition("=") for line in form.lines("priors")):
        if not name.strip() or (share := typed_number(text.strip())) is None:
            raise FieldError(
                "priors", "Write a line such as “spam = 10%” for each class, or the word “equal”."
            )
        priors[name.strip()] = share
    return priors


def options(columns: Columns, form: Form) -> dict[str, Any]:
    """The keyword arguments for `read_training_data`."""
    label = form.whole("label", 0, len(columns.names) - 1)
    roles = {name: form.text(f"role{n}") for n, name in enumerate(columns.names) if n != label}
    return {
        "label": columns.names[label],
        **{role: [name for name in roles if roles[name] == role] for role in ROLES},
        "kind": form.text("kind") or KINDS[0],
        "priors": _priors(form),
        "min_word_rows": form.whole("min_word_rows") if form.text("min_word_rows") else None,
        "max_words": form.whole("max_words") if form.text("max_words") else None,
        "as_category": [text.strip() for text in form.text("as_category").split(",") if text.strip()],
        "ranges": form.ranges(),
        **form.reading(),
    }


def read(upload: Upload, training: dict[str, Any]) -> TrainingData:
    with blame("roles"), upload.open() as file:
        return read_training_data(file, **training)
