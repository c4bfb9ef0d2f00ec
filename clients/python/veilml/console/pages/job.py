"""One clustering job: its terms, joining, its progress and its result."""

import io
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from flask import Blueprint, jsonify, request, url_for

from veilml.clustering.client import ClusterClient
from veilml.clustering.result import ClusterResult
from veilml.clustering.status import Job
from veilml.clustering.wording import describe_terms
from veilml.console import pictures
from veilml.console.context import BOTH, Page, attachment, found, go, posted, resume, show, start, workspace
from veilml.console.forms import FieldError, Form, blame
from veilml.console.pages.clustering import both_servers
from veilml.console.servers import NO_ANSWER
from veilml.console.tasks import State, Task
from veilml.console.uploads import Upload
from veilml.console.workspace import Workspace
from veilml.tables import CsvWriter
from veilml_common.jobs import terms_differ, terms_digest
from veilml_core.errors import VeilError

pages = Blueprint("job", __name__)


@dataclass(frozen=True, repr=False)
class Outcome:
    result: ClusterResult
    sizes: list[int]  # of one's own rows alone
    picture: bytes | None

    @property
    def decimals(self) -> list[int]:
        """For each column, as many as its grid resolves."""
        return np.ceil(-np.log10(self.result.job.terms.grid.steps)).astype(int).tolist()


def _digest(job: Job) -> str:
    return terms_digest(job.terms.to_bytes()).hex()


def _stand(job: Job) -> str:
    """While this stays the same, the page need not be drawn again."""
    return f"{job.state if job.ended or job.state == 'open' else 'working'}-{len(job.rows)}"


@pages.route("/clustering/jobs/<job_id>", methods=BOTH)
def status(job_id: str) -> Page:
    space, client, (form, task) = workspace(), both_servers(), resume()
    job = client.status(job_id)
    if posted():
        with form.attempt():
            upload = space.uploads.take(form, "rows")
            if form.text("terms") != _digest(job):
                raise terms_differ()
            if not form.text("agree"):
                raise FieldError("agree", "Read the terms, and tick this if you accept them.")
            return start(f"Join job {job.id}", form, partial(_join, space, client, job, upload, form))
    if job.state == "done" and space.account in job.rows and not form.errors:
        return go(".result", job_id=job.id)
    terms = describe_terms(job.terms)
    return show("job", form, task=task, job=job, terms=terms, digest=_digest(job), stand=_stand(job))


def _join(space: Workspace, client: ClusterClient, job: Job, upload: Upload, form: Form, task: Task) -> None:
    def approve(_: Job, cautions: list[str]) -> None:
        task.stop_if_asked()
        if cautions and not form.text("anyway"):
            raise FieldError("anyway", " ".join(cautions), "Nothing was sent.")

    task.begin("Checking every row")
    ids = form.required("ids", "the column of row ids") if job.terms.by_columns else None
    progress = task.progress("Sending the shares", stops=False)
    with blame("rows"), upload.open() as file:
        client.join(job, file, ids=ids, approve=approve, progress=progress, **form.reading())
    space.joined[job.id] = upload, form.reading()


@pages.get("/clustering/jobs/<job_id>/progress")
def progress(job_id: str) -> Page:
    try:
        job = both_servers().status(job_id)
    except VeilError as error:
        if error.reason not in NO_ANSWER:
            raise
        return jsonify(text=f"{error.message} The job waits for it.", done=0, total=0, go=None)
    moved_on = url_for(".status", job_id=job.id) if _stand(job) != request.args.get("stand") else None
    return jsonify(text=f"Now: {job.describe()}. {job.problem}", done=0, total=0, go=moved_on)


@pages.post("/clustering/jobs/<job_id>/cancel")
def cancel(job_id: str) -> Page:
    return go(".status", job_id=both_servers().cancel(job_id).id)


@pages.route("/clustering/jobs/<job_id>/result", methods=BOTH)
def result(job_id: str) -> Page:
    space, client, (form, task) = workspace(), both_servers(), resume()
    job = client.status(job_id)
    if job.state != "done":
        return go(".status", job_id=job.id)
    title = f"Result of job {job.id}"
    if posted():
        with form.attempt():
            rows = space.uploads.take(form, "rows"), form.reading()
            return start(title, form, partial(_fetch, client, job, rows))
    elif not task:
        earlier = [t for t in space.tasks.all() if t.path == request.path and t.state is not State.FAILED]
        if earlier:
            return go(".result", job_id=job.id, task=earlier[0].id)
        joined = space.joined.get(job.id)
        kept = joined if joined and space.uploads.get(joined[0].id) else None
        return start(title, form, partial(_fetch, client, job, kept))
    return show("job_result", form, task=task, job=job, terms=describe_terms(job.terms))


def _fetch(
    client: ClusterClient, job: Job, rows: tuple[Upload, dict[str, Any]] | None, task: Task
) -> Outcome:
    task.begin("Putting the two shares of the result together")
    result = client.result(job)
    sizes = result.own_sizes.tolist()
    task.begin("Drawing")
    picture = None
    with task.form.attempt():  # a mistake in the file costs the plot, and not the result
        picture = _picture(result, *rows) if rows else None
    return Outcome(result, sizes, picture)


def _picture(result: ClusterResult, upload: Upload, reading: dict[str, Any]) -> bytes:
    with blame("rows"), upload.open() as file:
        return pictures.as_svg(partial(result.plot, file, **reading))


def _outcome(task_id: str) -> Outcome:
    outcome = found(workspace().tasks.get(task_id)).result
    return found(outcome if isinstance(outcome, Outcome) else None)


@pages.get("/clustering/results/<task_id>/plot.svg")
def plot(task_id: str) -> Page:
    return pictures.response(found(_outcome(task_id).picture))


@pages.get("/clustering/results/<task_id>/<any(labels, centroids):part>.csv")
def download(task_id: str, part: str) -> Page:
    result, text = _outcome(task_id).result, io.StringIO()
    if part == "labels" and result.labels_ is not None:
        CsvWriter(text, ["cluster"]).write(result.labels_)
    else:
        writer = CsvWriter(text, ["cluster", *result.columns])
        writer.write(range(len(result.blank_)), *result.cluster_centers_.T)
    return attachment(text.getvalue().encode("utf-8-sig"), f"{part}.csv")
