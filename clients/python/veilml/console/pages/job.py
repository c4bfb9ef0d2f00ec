"""One clustering job until its result: the terms, joining, its progress and its receipt."""

from functools import partial

from flask import Blueprint, jsonify, request, url_for

from veilml.clustering.client import ClusterClient, job_id_of
from veilml.clustering.status import Job
from veilml.clustering.wording import describe_terms
from veilml.console.context import (
    BOTH,
    Page,
    attachment,
    go,
    hub,
    posted,
    resume,
    show,
    stack,
    start,
    tell,
    workspace,
)
from veilml.console.forms import FieldError, Form, blame, fingerprint
from veilml.console.pages.clustering import both_servers
from veilml.console.servers import NO_ANSWER
from veilml.console.tasks import State, Task
from veilml.console.uploads import Upload
from veilml.console.workspace import Workspace
from veilml_common.jobs import terms_differ, terms_digest
from veilml_core.errors import VeilError

pages = Blueprint("job", __name__)


def _digest(job: Job) -> str:
    return terms_digest(job.terms.to_bytes()).hex()


def _stage(job: Job) -> str:
    """While this stays the same, the page need not be drawn again."""
    return f"{job.state if job.ended or job.state == 'open' else 'working'}-{len(job.rows)}"


@pages.route("/clustering/jobs/<job_id>", methods=BOTH)
def status(job_id: str) -> Page:
    space, (form, task) = workspace(), resume()
    if job_id in space.results:
        return go("results.result", key=job_id)
    client = both_servers()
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
        return go(".fetch", job_id=job.id)
    return show("job", form, task=task, digest=_digest(job), stage=_stage(job), **_about(job))


def _about(job: Job) -> dict[str, object]:
    receipt = hub().receipts.find(job.id, workspace().account)
    return {"job": job, "terms": describe_terms(job.terms), "has_receipt": bool(receipt)}


def _join(space: Workspace, client: ClusterClient, job: Job, upload: Upload, form: Form, task: Task) -> None:
    def approve(_: Job, cautions: list[str]) -> None:
        """An answer holds only for the cautions that were shown."""
        task.stop_if_asked()
        shown, form.values["cautions"] = form.text("cautions"), fingerprint(cautions)
        if cautions and not (form.text("anyway") and shown == form.text("cautions")):
            form.values["anyway"] = ""
            raise FieldError("anyway", "\n".join(cautions), "Nothing has been sent yet.")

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
    moved_on = url_for(".status", job_id=job.id) if _stage(job) != request.args.get("stage") else None
    return jsonify(text=f"Now: {job.describe()}. {job.problem}", done=0, total=0, go=moved_on)


@pages.get("/clustering/jobs/<job_id>/history")
def history(job_id: str) -> Page:
    return show("job_history", job_id=job_id, events=stack().audit(job_id_of(job_id)))


@pages.post("/clustering/jobs/<job_id>/cancel")
def cancel(job_id: str) -> Page:
    return go(".status", job_id=both_servers().cancel(job_id).id)


@pages.get("/clustering/jobs/<job_id>/result")
def fetch(job_id: str) -> Page:
    """The result is fetched once, in the background, and its pages then need no server."""
    space, (form, task) = workspace(), resume()
    if job_id in space.results:
        return go("results.result", key=job_id)
    client = both_servers()
    job = client.status(job_id)
    if job.state != "done":
        return go(".status", job_id=job.id)
    if task and task.state is not State.DONE:
        return show("job_fetch", form, task=task, **_about(job))
    return start(f"Result of job {job.id}", form, partial(_fetch, space, client, job))


def _fetch(space: Workspace, client: ClusterClient, job: Job, task: Task) -> None:
    task.begin("Putting the two shares of the result together")
    space.results[job.id] = client.result(job)


@pages.post("/clustering/jobs/<job_id>/delete")
def delete_result(job_id: str) -> Page:
    both_servers().delete_result(job_id)
    workspace().results.pop(job_id, None)
    tell("Both servers have deleted your result. The other owners keep theirs.")
    return go("clustering.jobs")


@pages.post("/clustering/jobs/<job_id>/receipt")
def receipt(job_id: str) -> Page:
    held = hub().receipts.require(job_id_of(job_id), workspace().account)
    return attachment(held.to_bytes(), f"{held.terms.id}.receipt")
