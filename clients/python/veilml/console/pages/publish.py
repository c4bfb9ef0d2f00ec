"""Publishing: choose a file, train or load, review, then encrypt and upload."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from flask import Blueprint, request

from veilml import publishing
from veilml.client import Client
from veilml.compatibility import breaking_change
from veilml.console import answers_form, table_form
from veilml.console.context import BOTH, Page, attachment, found, go, posted, resume, show, start, workspace
from veilml.console.drafts import Draft, draft_of
from veilml.console.forms import FieldError, Form, blame
from veilml.console.tasks import Stopped, Task
from veilml.console.uploads import Upload
from veilml.console.wallet import Held
from veilml.console.workspace import Workspace
from veilml.importers import load_model
from veilml.model import Model
from veilml.records import Listing, ModelInfo
from veilml_core.errors import Reason, VeilError

pages = Blueprint("publish", __name__)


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
            options = _model_options(form)
            if upload.is_model:
                if request.files.get("examples") or form.text("examples_kept"):
                    options["rows"] = space.uploads.take(form, "examples").path
                return start(f"Read {upload.name}", form, partial(_load, upload, options), then=".review")
            ranges = {name: values for name, values in form.values.lists() if name.startswith("range_")}
            return go(".table", upload_id=upload.id, **(ranges if options["ranges"] else {}))
    return show("publish", form, task=task)


def _model_options(form: Form) -> dict[str, Any]:
    """The keyword arguments for `load_model`."""
    return {
        "ranges": form.ranges(),
        "max_count": form.number("max_count"),
        "fractional": bool(form.text("fractional")) or None,
        "density_floor": form.number("density_floor"),
    }


def _load(upload: Upload, options: dict[str, Any], task: Task) -> Draft:
    task.begin("Reading and encoding the model")
    with blame("source"):
        return draft_of(upload.name, partial(load_model, upload.path, **options), task.edit_url)


@pages.route("/publish/table/<upload_id>", methods=BOTH)
def table(upload_id: str) -> Page:
    form, task = resume()
    upload = table_form.current_upload(upload_id, form)
    columns, unchanged = table_form.look(upload, form)
    if posted() and unchanged and not form.text("again") and not form.errors:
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
        return Draft(
            upload.name, model, publishing.preview(model, data.rows()), task.edit_url, data.notes, upload.id
        )


def _draft(task_id: str) -> Draft:
    result = found(workspace().tasks.get(task_id)).result
    return found(result if isinstance(result, Draft) else None)


@pages.route("/publish/review/<task_id>", methods=BOTH)
def review(task_id: str) -> Page:
    space, draft = workspace(), _draft(task_id)
    form, task = resume(name=re.sub(r"[^a-z0-9._]+", "-", Path(draft.source).stem.lower()).strip("-._")[:64])
    if posted():
        with form.attempt():
            name = form.required("name", "a name for the model")
            return start(f"Publish {name}", form, partial(_publish, space, draft, form), then=".done")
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


@pages.route("/publish/answers/<task_id>", methods=BOTH)
def answers(task_id: str) -> Page:
    draft, (form, task) = _draft(task_id), resume(of="1")
    if posted():
        with form.attempt():
            return start(
                f"Set the answers of {draft.source}", form, partial(_answer, draft, form), then=".review"
            )
    return show("publish_answers", form, task=task, draft=draft, draft_id=task_id)


def _answer(draft: Draft, form: Form, task: Task) -> Draft:
    task.begin("Encoding the model")
    plain = draft.plain_model
    model, words = answers_form.answering(plain, form), answers_form.in_words(plain, form)
    return replace(draft, model=model, preview=publishing.preview(model), without_bands=plain, answers=words)


def _earlier_version(client: Client, name: str) -> ModelInfo | None:
    try:
        return client.model(name).info
    except VeilError as error:
        if error.reason is not Reason.MODEL_NOT_FOUND:
            raise
        return None


def _reused_token(space: Workspace, earlier: ModelInfo, listing: Listing, form: Form) -> Held | None:
    """Ask before replacing a model. An answer holds only for the version that the question named."""
    asked_about, form.values["replaces"] = form.text("replaces"), f"{earlier.name} {earlier.version}"
    held = space.wallet.get(earlier.key_id)
    if asked_about != form.text("replaces") or not form.text("token"):
        message = f"You already have a model called {earlier.name}, at version {earlier.version}."
        if held and (change := breaking_change(space.client.connection, held.token, listing)):
            message, form.values["token"] = f"{message} {change}", "new"
        raise FieldError("token", message, "Choose how to replace it, or use another name.")
    if form.text("token") == "new":
        return None
    if held:
        return held
    message = "The console does not hold that model's token."
    raise FieldError("token", message, "Add it on the Classify page, or make a new one.")


def _publish(space: Workspace, draft: Draft, form: Form, task: Task) -> Published:
    client, description = space.client, form.text("description").replace("\r\n", "\n")
    if len(description) > publishing.MAX_DESCRIPTION:
        raise FieldError("description", f"Keep it to {publishing.MAX_DESCRIPTION:,} characters.")
    task.begin("Making the token")
    with blame("name", Reason.BAD_INPUT, Reason.FORBIDDEN):
        target, _ = publishing.prepare(client.connection, client.own_name(form.text("name")), None)
    earlier = _earlier_version(client, target.name)
    reused = _reused_token(space, earlier, Listing.of(draft.preview.schema), form) if earlier else None
    held = reused or space.wallet.make(target.owner, target.name)
    try:
        description = description or (earlier.description if earlier else "")
        info = _encrypt_and_upload(client, draft.model, held, description, task)
    except Stopped:
        if not reused:
            space.wallet.discard(held)
        raise
    task.outcome = f"Version {info.version}"
    return Published(info, held, earlier)


def _encrypt_and_upload(client: Client, model: Model, held: Held, description: str, task: Task) -> ModelInfo:
    def report(done: int, total: int) -> None:
        is_encrypting = 2 * done <= total
        task.progress("Encrypting" if is_encrypting else "Uploading", stops=is_encrypting)(done, total)

    name = held.token.name
    listed = False if task.form.text("unlisted") else None  # a new version never lists an unlisted model
    try:  # the question about replacing has already named any change that would break the token's holders
        info = publishing.publish(
            client.connection, model, name, description, held.token, report, listed=listed, breaking=True
        ).info
    except Stopped:
        raise Stopped("Nothing was published.") from None
    if task.is_stopping:  # cutting an upload short would leave in doubt whether it had arrived
        client.delete(name, info.version)
        raise Stopped("The upload had begun, so its version was deleted again. Nothing is published.")
    return info


@pages.get("/publish/done/<task_id>")
def done(task_id: str) -> Page:
    result = found(workspace().tasks.get(task_id)).result
    return show("publish_done", published=found(result if isinstance(result, Published) else None))
