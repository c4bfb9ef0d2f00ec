"""Cross-validation: plain beside encrypted accuracy."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from flask import Blueprint

from veilml.client import Client
from veilml.console import table_form
from veilml.console.context import BOTH, Page, found, go, posted, resume, show, start, workspace
from veilml.console.forms import blame
from veilml.console.tasks import Task
from veilml.console.uploads import Upload
from veilml.evaluation import Evaluation, evaluate
from veilml.tables import CsvWriter

pages = Blueprint("evaluate", __name__)


@dataclass(frozen=True, repr=False)
class Report:
    source: str
    label: str
    evaluation: Evaluation
    notes: list[str]


@pages.route("/evaluate", methods=BOTH)
def choose() -> Page:
    space, (form, _) = workspace(), resume()
    if posted():
        with form.attempt():
            return go(".table", upload_id=space.uploads.take(form, "source").id)
    return show("evaluate", form)


@pages.route("/evaluate/table/<upload_id>", methods=BOTH)
def table(upload_id: str) -> Page:
    space, (form, task) = workspace(), resume()
    form.values.setdefault("folds", "10")
    upload = table_form.current_upload(upload_id, form)
    columns, unchanged = table_form.look(upload, form)
    if posted() and unchanged and not form.text("again") and not form.errors:
        with form.attempt():
            training, folds = table_form.options(columns, form), form.whole("folds", 2, 1000)
            work = partial(_evaluate, space.client, upload, training, folds, space.folder)
            return start(f"Evaluate {upload.name}", form, work, then=".report")
    return show("evaluate_table", form, task=task, upload=upload, columns=columns)


def _evaluate(
    client: Client, upload: Upload, training: dict[str, Any], folds: int, folder: Path, task: Task
) -> Report:
    task.begin("Reading the table")
    data = table_form.read(upload, training)
    with blame("folds"):
        result = evaluate(data, folds=folds, client=client, progress=task.progress("Evaluating", "folds"))
    path = folder / f"{task.id}confusion.csv"
    with open(path, "w", encoding="utf-8-sig") as stream:
        writer = CsvWriter(stream, ["true class", *map(str, result.classes)])
        writer.write(result.classes, *zip(*result.confusion, strict=True))
    task.download, task.outcome = path, f"Accuracy {result.encrypted_accuracy:.2%}"
    return Report(upload.name, training["label"], result, data.notes)


@pages.get("/evaluate/report/<task_id>")
def report(task_id: str) -> Page:
    task = found(workspace().tasks.get(task_id))
    return show(
        "evaluate_report", task=task, report=found(task.result if isinstance(task.result, Report) else None)
    )
