"""Work in the background: its list, its progress and its files."""

from flask import Blueprint, jsonify, redirect, send_file

from veilml.console.context import Page, found, hub, show, workspace
from veilml.console.tasks import KEPT, State

pages = Blueprint("activity", __name__)

POLL_SECONDS = 0.3


@pages.get("/activity")
def tasks() -> Page:
    tasks = workspace().tasks
    return show("activity", tasks=[task.snapshot() for task in tasks.all()], dropped=tasks.dropped, kept=KEPT)


@pages.get("/activity/<task_id>")
def progress(task_id: str) -> Page:
    task = found(workspace().tasks.get(task_id))
    task.wait(POLL_SECONDS)  # so that the page moves on the moment the work ends
    task = task.snapshot()
    moved_on = task.url if task.state is not State.RUNNING else None
    return jsonify(text=task.summary, done=task.done, total=task.total, go=moved_on)


@pages.post("/activity/<task_id>/stop")
def stop(task_id: str) -> Page:
    task = found(workspace().tasks.get(task_id))
    task.stop()
    task.wait(2)
    return redirect(task.url, 303)


@pages.get("/activity/<task_id>/download")
def download(task_id: str) -> Page:
    path = found(found(workspace().tasks.get(task_id)).download)
    return send_file(path, "text/csv", as_attachment=True, download_name=path.name.removeprefix(task_id))


@pages.get("/samples/<name>")
def sample(name: str) -> Page:
    return send_file(found(hub().samples.get(name)), "text/csv", as_attachment=True)
