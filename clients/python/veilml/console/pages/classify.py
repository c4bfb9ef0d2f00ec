"""Classifying one row from a form, or all the rows of a file."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from flask import Blueprint

from veilml.client import Client
from veilml.console import row_form
from veilml.console.context import BOTH, Page, found, posted, resume, show, start, workspace
from veilml.console.forms import Form, blame
from veilml.console.tasks import Task
from veilml.console.uploads import Upload
from veilml.console.wallet import Held
from veilml.records import ModelInfo
from veilml.session import Traffic
from veilml.tables import CsvWriter
from veilml.tables.cells import as_text
from veilml_core.errors import InputError, Reason, VeilError

pages = Blueprint("classify", __name__)

SHOWN_ROWS = 8
_COUNTERS = ("sessions", "rows", "calls", "messages", "bytes_sent", "bytes_received")


@dataclass(repr=False)
class Answer:
    traffic: Traffic
    seconds: float = 0.0
    counts: Counter[Any] = field(default_factory=Counter)
    header: list[str] = field(default_factory=list)
    first_rows: list[tuple[Any, ...]] = field(default_factory=list)


def _start_paid(title: str, form: Form, info: ModelInfo, work: Callable[[Task], Answer]) -> Page:
    budgets = workspace().budgets
    before = budgets.remaining(info)

    def paid(task: Task) -> Answer:
        answer = work(task)
        budgets.note(info, before - answer.counts.total())
        return answer

    return start(title, form, paid)


@pages.route("/classify/<key_id>", methods=BOTH)
def row(key_id: str) -> Page:
    space = workspace()
    held = found(space.wallet.get(key_id))
    details, (form, task) = held.details(space.client), resume()
    schema, version = details.opened_schema, details.info.version
    if schema is None:
        return show("classify_sealed", held=held, info=details.info, schema=details.listing)
    if posted():
        with form.attempt():
            if form.text("version") != str(version):
                form.values.clear()  # its fields may now mean other things
                raise InputError(f"The owner has published version {version} since you opened this form.")
            cells = row_form.read(form, schema)
            if not form.errors:
                work = partial(_classify_row, space.client, held, version, cells)
                return _start_paid(f"Classify a row with {held.model}", form, details.info, work)
    fields = row_form.fields(schema)
    return show("classify_row", form, task=task, held=held, info=details.info, schema=schema, fields=fields)


def _classify_row(client: Client, held: Held, version: int, cells: dict[str, Any], task: Task) -> Answer:
    task.begin("Decrypting the blinded model")
    with held.lock:
        classifier = held.classifier(client, version)
        before, started = replace(classifier.traffic), time.perf_counter()
        if classifier.version != version:
            raise VeilError(Reason.VERSION_CONFLICT, "The model has just changed.", "Reload this page.")
        labels = classifier.predict([cells]).tolist()
        seconds, after = time.perf_counter() - started, classifier.traffic
        spent = {name: getattr(after, name) - getattr(before, name) for name in _COUNTERS}
        return Answer(replace(after, **spent), seconds, Counter(labels))


@pages.route("/classify/<key_id>/file", methods=BOTH)
def file(key_id: str) -> Page:
    space = workspace()
    held = found(space.wallet.get(key_id))
    details, (form, task) = held.details(space.client), resume()
    if posted():
        with form.attempt():
            upload = space.uploads.take(form, "rows")
            work = partial(_classify_file, space.client, held, upload, space.folder, form)
            return _start_paid(f"Classify {upload.name} with {held.model}", form, details.info, work)
    return show("classify_file", form, task=task, held=held, info=details.info, schema=details.schema)


def _classify_file(
    client: Client, held: Held, upload: Upload, folder: Path, form: Form, task: Task
) -> Answer:
    task.begin("Decrypting the blinded model")
    started, path = time.perf_counter(), folder / f"{task.id}{upload.path.stem[:40]}-labels.csv"
    with client.classifier(held.token) as classifier:
        schema, answer = classifier.schema, Answer(classifier.traffic)
        task.begin("Checking every row")
        with (
            blame("rows"),
            upload.table(columns=schema.columns, **form.reading()) as table,
            open(path, "w", encoding="utf-8-sig") as stream,  # the mark makes Excel read it as UTF-8
        ):
            copied, label = [] if form.text("labels_only") else list(table.names), schema.label
            while label.casefold() in map(str.casefold, copied):
                label = f"predicted_{label}"
            answer.header = [*copied, label]
            writer = CsvWriter(stream, answer.header)
            unknown = "missing" if form.text("lenient") else "error"
            progress = task.progress("Classifying", "rows", stops=False)  # a batch's labels are paid for
            for batch, labels in classifier.predict_batches(table, unknown=unknown, progress=progress):
                columns = [*(_texts(batch.column_at(n)) for n in range(len(copied))), labels.tolist()]
                writer.write(*columns)
                answer.counts.update(columns[-1])
                answer.first_rows = answer.first_rows or list(
                    zip(*(c[:SHOWN_ROWS] for c in columns), strict=True)
                )
                task.download = path
                if task.done < task.total:
                    task.stop_if_asked()
            if not answer.counts:
                raise InputError(f"There are no rows in {upload.name}.")
    answer.seconds = time.perf_counter() - started
    return answer


def _texts(column: Any) -> list[str]:
    """By position, since columns that the model ignores may share a name."""
    try:
        return list(map(str.strip, column))
    except TypeError:
        return list(map(as_text, column))
