"""What a page knows of the request that it serves."""

import io
from collections.abc import Callable
from typing import Any, TypeVar

from flask import abort, g, redirect, render_template, request, send_file, url_for
from werkzeug import Response

from veilml.client import Client
from veilml.console.forms import Form
from veilml.console.guard import Visit
from veilml.console.servers import answering
from veilml.console.tasks import Task
from veilml.console.workspace import Hub, Workspace

T = TypeVar("T")
Page = Response | tuple[str, int]
BOTH = ["GET", "POST"]
BRIEF_SECONDS = 0.6  # work that ends sooner shows no progress bar


def visit() -> Visit:
    return g.visit


def hub() -> Hub:
    return g.hub


def workspace() -> Workspace:
    return visit().workspace or abort(go("logins.login"))


def stack() -> Client:
    """For a page that calls the stack itself, and must not hang if that is down."""
    return answering(workspace().client)


def go(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)


def tell(text: str, tone: str = "good") -> None:
    """Show a sentence at the top of the next page."""
    visit().notices.append((tone, text))


def show(template: str, form: Form | None = None, **values: Any) -> Page:
    status = 422 if form and form.errors and posted() else 200
    return render_template(f"{template}.html", form=form or Form(), **values), status


def attachment(content: bytes, name: str) -> Response:
    return send_file(io.BytesIO(content), "application/octet-stream", as_attachment=True, download_name=name)


def posted() -> bool:
    return request.method == "POST"


def found(thing: T | None) -> T:
    if thing is None:
        abort(404, "The console no longer has that. It keeps recent work only, and only while it runs.")
    return thing


def resume(**defaults: str) -> tuple[Form, Task | None]:
    """The form as it was just sent, or as it was when it started the task in this page's address.

    A new form has the `defaults`, and any ranges that the address carries over from the page before.
    """
    if posted():
        return Form(request.form), None
    if "task" not in request.args:
        form = Form(defaults)
        for name, values in request.args.lists():
            if name.startswith("range_"):
                form.values.setlist(name, values)
        return form, None
    task = found(workspace().tasks.get(request.args["task"]))
    task = found(task if task.path == request.path else None)
    return (Form(task.form.values), None) if "edit" in request.args else (task.form, task.snapshot())


def start(
    title: str, form: Form, work: Callable[[Task], object], *, then: str = "", path: str = ""
) -> Response:
    """Do `work` in the background, and come back to this page, which a reload then never repeats.

    `then` is an endpoint that takes over once the work has succeeded. `path` is another page to come back to.
    """
    task = Task(title, form, path or request.path, request.args.to_dict())
    task.next_url = url_for(then, task_id=task.id) if then else ""
    workspace().tasks.start(task, request.endpoint or "", work)
    task.wait(BRIEF_SECONDS)
    return redirect(task.url, 303)
