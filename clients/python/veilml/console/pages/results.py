"""What an owner does with a job's result: read it, cut it, draw it, download it, and assign new rows."""

import io
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from flask import Blueprint, request

from veilml.clustering.description import Description
from veilml.clustering.result import ClusterResult, HierarchyResult
from veilml.clustering.wording import describe_terms
from veilml.console import pictures
from veilml.console.context import BOTH, Page, attachment, found, hub, posted, resume, show, start, workspace
from veilml.console.drafts import Draft, draft_of
from veilml.console.forms import FieldError, Form, blame
from veilml.console.labelling import LabelledFile
from veilml.console.tasks import Task
from veilml.console.uploads import Upload
from veilml.console.workspace import Workspace
from veilml.formatting import count
from veilml.tables import CsvWriter, Table

pages = Blueprint("results", __name__)

HEADING = "cluster"


def _whole(key: str) -> Any:
    return found(workspace().results.get(key))


def _cut_at(whole: ClusterResult) -> int | None:
    """A hierarchy's number of clusters: the nearest to that asked for, or the suggested one."""
    if not isinstance(whole, HierarchyResult):
        return None
    asked = request.values.get("cut", whole.suggested_k or 3, int)
    return min(max(1, asked), len(whole.sizes_))


def _clusters(key: str) -> ClusterResult:
    whole = _whole(key)
    found(whole if isinstance(whole, ClusterResult) else None)
    return whole.cut(cut) if (cut := _cut_at(whole)) else whole


def _joined(key: str) -> tuple[Upload, dict[str, Any]] | None:
    """The file that joined and how to read it, if the console still has it."""
    joined = workspace().joined.get(key)
    return joined if joined and workspace().uploads.get(joined[0].id) else None


def _about(key: str) -> dict[str, Any]:
    whole = _whole(key)
    job = whole.job
    return {
        "key": key,
        "job": job,
        "terms": describe_terms(job.terms),
        "is_saved": key != job.id,
        "has_receipt": key == job.id and bool(hub().receipts.find(job.id, workspace().account)),
        "cut": _cut_at(whole),
    }


@pages.route("/clustering/results/<key>", methods=BOTH)
def result(key: str) -> Page:
    space, whole, (form, task) = workspace(), _whole(key), resume()
    if isinstance(whole, Description):
        return show("result_description", description=whole, **_about(key))
    clusters = _clusters(key)
    if posted():
        with form.attempt():
            work = partial(
                _adopt_rows, space, key, clusters, space.uploads.take(form, "rows"), form.reading()
            )
            return start(f"Plot of job {whole.job.id}", form, work)
    decimals = np.ceil(-np.log10(clusters.terms.grid.steps)).astype(int).tolist()  # what each grid resolves
    values = {"whole": whole, "clusters": clusters, "decimals": decimals, "has_rows": bool(_joined(key))}
    return show("result", form, task=task, **values, **_about(key))


def _adopt_rows(
    space: Workspace, key: str, clusters: ClusterResult, upload: Upload, reading: dict[str, Any], task: Task
) -> None:
    task.begin("Checking that these are the rows that joined")
    with blame("rows"), upload.table(columns=_names(clusters.own_columns), **reading) as table:
        clusters.check_rows(table)
    space.joined[key] = upload, reading


def _names(columns: Any) -> list[str]:
    return [column.name for column in columns]


@pages.get("/clustering/results/<key>/rows.svg")
def plot(key: str) -> Page:
    clusters, (upload, reading) = _clusters(key), found(_joined(key))
    with upload.open() as file:
        return pictures.response(partial(clusters.plot, file, **reading))


@pages.get("/clustering/results/<key>/tree.svg")
def tree(key: str) -> Page:
    whole = _whole(key)
    return pictures.response(partial(whole.plot_tree, n_clusters=found(_cut_at(whole))), scale=1.0)


def _csv(name: str, write: Callable[[IO[str]], object]) -> Page:
    write(text := io.StringIO())
    return attachment(text.getvalue().encode("utf-8-sig"), name)


@pages.get("/clustering/results/<key>/labels.csv")
def labels(key: str) -> Page:
    clusters = _clusters(key)
    codes = found(clusters.label_codes)
    return _csv("labels.csv", lambda text: CsvWriter(text, [HEADING]).write(codes, gaps=clusters.gaps))


@pages.get("/clustering/results/<key>/rows.csv")
def labelled_rows(key: str) -> Page:
    clusters, (upload, reading) = _clusters(key), found(_joined(key))

    def write(table: Table, text: IO[str]) -> None:
        codes, output = found(clusters.label_codes), LabelledFile(text, table, HEADING)
        for batch in table.batches():
            output.write(batch, codes[output.rows : output.rows + len(batch)])

    with upload.table(columns=_names(clusters.own_columns), **reading) as table:
        return _csv(f"{upload.path.stem[:40]}-clusters.csv", partial(write, table))


@pages.get("/clustering/results/<key>/centroids.csv")
def centroids(key: str) -> Page:
    clusters = _clusters(key)
    header, columns = (
        [HEADING, *clusters.columns],
        [range(len(clusters.blank_)), *clusters.cluster_centers_.T],
    )
    if clusters.sizes_ is not None:
        header, columns = [*header, "rows of all owners"], [*columns, clusters.sizes_]
    return _csv("centroids.csv", lambda text: CsvWriter(text, header).write(*columns))


@pages.get("/clustering/results/<key>/description.csv")
def description(key: str) -> Page:
    whole = _whole(key)
    found(whole if isinstance(whole, Description) else None)
    header, columns = (
        ["column", "count", "mean", "deviation"],
        [whole.columns, whole.count_, whole.mean_, whole.std_],
    )
    return _csv("description.csv", lambda text: CsvWriter(text, header).write(*columns))


@pages.get("/clustering/results/<key>/result.json")
def save(key: str) -> Page:
    """A hierarchy is saved whole, so that it can be cut again."""
    _clusters(key)
    whole, path = _whole(key), workspace().folder / "result.json"
    whole.save(path)
    return attachment(path.read_bytes(), f"{whole.job.id}.json")


@pages.post("/clustering/results/<key>/publish")
def publish(key: str) -> Page:
    clusters, back = _clusters(key), request.path.removesuffix("/publish")

    def convert(task: Task) -> Draft:
        task.begin("Making and encoding the model")
        return draft_of(f"clusters-{clusters.job.id[:6]}", clusters.to_model, back)

    title = f"Model of job {clusters.job.id}"
    return start(title, Form(request.form), convert, then="publish.review", path=back)


@pages.route("/clustering/results/<key>/assign", methods=BOTH)
def assign(key: str) -> Page:
    space, clusters, (form, task) = workspace(), _clusters(key), resume()
    if posted():
        with form.attempt():
            upload = space.uploads.take(form, "rows")
            work = partial(_assign, clusters, upload, form.reading(), space.folder)
            return start(f"Assign {upload.name} to clusters", form, work)
    return show("result_assign", form, task=task, columns=_names(clusters.terms.columns), **_about(key))


def _assign(
    clusters: ClusterResult, upload: Upload, reading: dict[str, Any], folder: Path, task: Task
) -> Counter[Any]:
    path = folder / f"{task.id}{upload.path.stem[:40]}-clusters.csv"
    with (
        blame("rows"),
        upload.table(columns=_names(clusters.terms.columns), **reading) as table,
        open(path, "w", encoding="utf-8-sig") as stream,
    ):
        output = LabelledFile(stream, table, HEADING)
        for batch, labels in clusters.predict_batches(table):
            task.begin("Assigning")
            output.write(batch, labels)
    if not output.rows:
        raise FieldError("rows", f"There are no rows in {upload.name}.")
    task.download, task.outcome = path, count(output.rows, "row")
    return output.counts
