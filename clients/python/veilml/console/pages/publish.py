"""Publishing: choose a file, train or load, review, then encrypt and upload."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from flask import Blueprint

from veilml import publishing
from veilml.console import table_form
from veilml.console.context import BOTH, Page, attachment, found, go, posted, resume, show, start, workspace
from veilml.console.forms import FieldError, Form, blame
from veilml.console.tasks import Task
from veilml.console.uploads import Upload
from veilml.console.wallet import Held
from veilml.console.workspace import Workspace
from veilml.importers import load_model
from veilml.model import Model
from veilml.records import ModelInfo
from veilml_core.errors import Reason, VeilError

pages = Blueprint("publish", __name__)

MODEL_SUFFIXES = (".json", ".pmml", ".xml", ".pkl", ".pickle", ".joblib")  # pickles get their own refusal


@dataclass(frozen=True, repr=False)
class Draft:
    upload: Upload
    model: Model
    preview: publishing.Preview
    edit_url: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Published:
    info: ModelInfo
    held: Held
    earlier: ModelInfo | None


@pages.route("/publish", methods=BOTH)
def choose() -> Page:
    space, (form, task) = workspace(), resume()
    if posted():
        with form.attempt():
            upload = space.uploads.take(form, "source")
            if not upload.name.lower().endswith(MODEL_SUFFIXES):
                return go(".table", upload_id=upload.id)
            return start(f"Read {upload.name}", form, partial(_load, upload, form.ranges()), then=".review")
    return show("publish", form, task=task)


def _load(upload: Upload, ranges: dict[str, tuple[float, float]], task: Task) -> Draft:
    task.begin("Reading and encoding the model")
    with blame("source"):
        model = load_model(upload.path, ranges=ranges)
        return Draft(upload, model, publishing.preview(model), task.edit_url)


@pages.route("/publish/table/<upload_id>", methods=BOTH)
def table(upload_id: str) -> Page:
    upload, (form, task) = found(workspace().uploads.get(upload_id)), resume()
    columns, unchanged = table_form.look(upload, form)
    if posted() and unchanged and not form.text("again"):
        with form.attempt():
            work = partial(_train, upload, table_form.options(columns, form))
            return start(f"Train on {upload.name}", form, work, then=".review")
    return show("publish_table", form, task=task, upload=upload, columns=columns)


def _train(upload: Upload, training: dict[str, Any], task: Task) -> Draft:
    task.begin("Reading the table")
    data = table_form.read(upload, training)
    task.begin("Training and encoding")
    with blame("roles"):
        model = data.fit()
        return Draft(upload, model, publishing.preview(model, data.rows()), task.edit_url, data.notes)


def _draft(task_id: str) -> Draft:
    result = found(workspace().tasks.get(task_id)).result
    return found(result if isinstance(result, Draft) else None)


@pages.route("/publish/review/<task_id>", methods=BOTH)
def review(task_id: str) -> Page:
    space, draft = workspace(), _draft(task_id)
    form, task = resume(name=re.sub(r"[^a-z0-9._]+", "-", draft.upload.path.stem.lower()).strip("-._")[:64])
    if posted():
        with form.attempt():
            name = form.required("name", "a name for the model")
            return start(f"Publish {name}", form, partial(_publish, space, draft.model, form), then=".done")
    limit = publishing.MAX_DESCRIPTION
    return show("publish_review", form, task=task, draft=draft, draft_id=task_id, limit=limit)


@pages.get("/publish/review/<task_id>/schema")
def schema(task_id: str) -> Page:
    return attachment(_draft(task_id).preview.schema.to_json(), "schema.json")


@pages.route("/publish/check/<task_id>", methods=BOTH)
def check(task_id: str) -> Page:
    draft, (form, task) = _draft(task_id), resume()
    if posted():
        with form.attempt():
            rows = workspace().uploads.take(form, "rows")
            return start(f"Check on {rows.name}", form, partial(_check, draft, rows, form), then=".review")
    return show("publish_check", form, task=task, draft=draft, draft_id=task_id)


def _check(draft: Draft, rows: Upload, form: Form, task: Task) -> Draft:
    task.begin("Comparing labels")
    with blame("rows"), rows.open() as file:
        unknown, predictions = (
            "missing" if form.text("lenient") else "error",
            form.text("predictions") or None,
        )
        preview = publishing.preview(
            draft.model, file, predictions=predictions, unknown=unknown, **form.reading()
        )
    if not preview.agreement.rows:
        raise FieldError("rows", f"There are no rows in {rows.name}.")
    return replace(draft, preview=preview)


def _publish(space: Workspace, model: Model, form: Form, task: Task) -> Published:
    client, description = space.client, form.text("description").replace("\r\n", "\n")
    if len(description) > publishing.MAX_DESCRIPTION:
        raise FieldError("description", f"Keep it to {publishing.MAX_DESCRIPTION:,} characters.")
    task.begin("Making the token")
    with blame("name", Reason.BAD_INPUT, Reason.FORBIDDEN):
        target, _ = publishing.prepare(client.connection, client.own_name(form.text("name")), None)
    try:
        earlier = client.model(target.name).info
    except VeilError as error:
        if error.reason is not Reason.MODEL_NOT_FOUND:
            raise
        earlier = None
    held = space.wallet.get(earlier.key_id) if earlier else None
    if earlier and not form.text("token"):
        message = f"You already have a model called {earlier.name}, at version {earlier.version}."
        raise FieldError("token", message, "Choose how to replace it, or use another name.")
    if earlier and form.text("token") == "same" and not held:
        message = "The console does not hold that model's token."
        raise FieldError("token", message, "Add it on the Classify page, or make a new one.")
    if not held or form.text("token") == "new":
        held = space.wallet.make(target.owner, target.name)
    progress = task.progress("Encrypting and uploading", stops=False)
    published = publishing.publish(client.connection, model, target.name, description, held.token, progress)
    return Published(published.info, held, earlier)


@pages.get("/publish/done/<task_id>")
def done(task_id: str) -> Page:
    result = found(workspace().tasks.get(task_id)).result
    return show("publish_done", published=found(result if isinstance(result, Published) else None))
