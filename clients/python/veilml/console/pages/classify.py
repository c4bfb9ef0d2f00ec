"""Classifying one row from a form, or all the rows of a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from flask import Blueprint

from veilml.console import labelling, row_form
from veilml.console.context import BOTH, Page, found, posted, resume, show, stack, start, workspace
from veilml.console.forms import FieldError, Form
from veilml.console.servers import NO_ANSWER
from veilml.console.tasks import Task
from veilml.console.wallet import OPENS_NOTHING, Held
from veilml.records import ModelDetails
from veilml_core.errors import InputError, VeilError

pages = Blueprint("classify", __name__)

TITLE_CHARACTERS = 48


@dataclass(frozen=True, repr=False)
class Subject:
    """The model that a page classifies with. `pinned` is the version that its address names, if any.

    With an `obstacle`, the details are those last seen, so that input and earlier results stay on the page.
    """

    held: Held
    details: ModelDetails
    pinned: int | None
    obstacle: VeilError | None = None

    @property
    def version(self) -> int:
        return self.details.info.version

    def change_since(self, version: int) -> str:
        if version > self.version:
            return f"The owner has deleted version {version}. You now use version {self.version}."
        return f"The owner has published version {self.version} since you opened this form."

    def check_ready(self, form: Form) -> None:
        if self.obstacle:
            raise self.obstacle
        if (opened := form.whole("version", most=2**32)) != self.version:
            raise InputError(self.change_since(opened), "Check your input, and send it again.")

    def page(self, template: str, form: Form, **values: Any) -> Page:
        was_deleted = not self.pinned and not self.obstacle and self.held.newest_seen > self.version
        news = self.change_since(self.held.newest_seen) if was_deleted else ""
        info, schema = self.details.info, self.details.schema
        return show(
            template, form, subject=self, held=self.held, info=info, schema=schema, news=news, **values
        )


def _subject(key_id: str, version: int | None) -> Subject:
    held = found(workspace().wallet.get(key_id))
    try:
        return Subject(held, held.details(stack(), version), version)
    except VeilError as error:
        details = held.last_seen(version)
        if not details or error.reason not in (*NO_ANSWER, *OPENS_NOTHING):
            raise
        if error.reason in NO_ANSWER:
            return Subject(held, details, version, error)
        message = f"The owner has deleted version {details.info.version} of {held.model}."
        hint = "The Classify page shows what your tokens still open."
        return Subject(held, details, version, VeilError(error.reason, message, hint))


def _start_paid(title: str, form: Form, subject: Subject, work: Callable[[Task], labelling.Answer]) -> Page:
    budgets, info = workspace().budgets, subject.details.info
    before = budgets.remaining(info)

    def paid(task: Task) -> labelling.Answer:
        answer = work(task)
        budgets.note(info, before - answer.counts.total())
        return answer

    return start(title, form, paid)


def _row_title(cells: dict[str, Any], model: str) -> str:
    values = ", ".join(str(cell) for cell in cells.values() if cell is not None)
    short = values if len(values) <= TITLE_CHARACTERS else f"{values[:TITLE_CHARACTERS]}…"
    return f"Classify {f'“{short}”' if short else 'an empty row'} with {model}"


@pages.route("/classify/<key_id>", methods=BOTH)
@pages.route("/classify/<key_id>/version/<int:version>", methods=BOTH)
def row(key_id: str, version: int | None = None) -> Page:
    subject, (form, task) = _subject(key_id, version), resume()
    schema = subject.details.opened_schema
    if schema is None:
        return subject.page("classify_sealed", form, task=None)
    if posted():
        with form.attempt():
            subject.check_ready(form)
            cells = row_form.read(form, schema)
            if all(cell is None for cell in cells.values()) and not form.text("empty"):
                raise FieldError("empty", "The form is empty, and classifying it would still cost a row.")
            if not form.errors:
                work = partial(labelling.label_row, workspace().client, subject.held, subject.version, cells)
                return _start_paid(_row_title(cells, subject.held.model), form, subject, work)
    return subject.page("classify_row", form, task=task, controls=row_form.controls(schema))


@pages.route("/classify/<key_id>/file", methods=BOTH)
@pages.route("/classify/<key_id>/version/<int:version>/file", methods=BOTH)
def file(key_id: str, version: int | None = None) -> Page:
    space, subject, (form, task) = workspace(), _subject(key_id, version), resume()
    if posted():
        with form.attempt():
            upload = space.uploads.take(form, "rows")
            subject.check_ready(form)
            work = partial(labelling.label_file, space, subject.held, subject.version, upload, form)
            return _start_paid(f"Classify {upload.name} with {subject.held.model}", form, subject, work)
    return subject.page("classify_file", form, task=task)
