"""The page for a request that failed. What the person had entered is kept, to be sent again."""

from flask import g, render_template, request
from werkzeug.exceptions import HTTPException

from veilml.console import wording
from veilml.console.context import Page, go, posted, tell
from veilml.console.forms import Form, Unsent
from veilml.console.servers import LOGIN_ENDED, NO_ANSWER, login_has_ended
from veilml.console.tasks import unexpected
from veilml.console.workspace import Workspace
from veilml_core.errors import VeilError

_STATUSES = {"NOT_FOUND": 404, "PERMISSION_DENIED": 403, "UNAVAILABLE": 503, "INTERNAL": 500}
_TITLES = {403: "Not allowed", 404: "Not found", 413: "Too large", 503: "No answer"}


def failed(failure: Exception) -> Page:
    if isinstance(failure, HTTPException):
        return _error_page(failure.code or 500, failure.description or "")
    error = failure if isinstance(failure, VeilError) else unexpected(failure)
    space = g.visit.workspace if "visit" in g else None
    if space and error.reason in LOGIN_ENDED:
        return _log_in_again(space)
    status, text = _STATUSES.get(error.reason.status, 400), f"{error.message} {wording.hint(error)}"
    may_pass = bool(space) and error.reason in NO_ANSWER
    return _error_page(status, text, may_pass=may_pass, unsent=_unsent(space) if space and may_pass else None)


def _error_page(status: int, message: str, *, may_pass: bool = False, unsent: Unsent | None = None) -> Page:
    template = "error.html" if "visit" in g else "locked.html"  # a stranger must not learn the pages' path
    title = _TITLES.get(status, "That did not work")
    return render_template(template, title=title, message=message, may_pass=may_pass, unsent=unsent), status


def _unsent(space: Workspace) -> Unsent | None:
    """A form with a password or a token is not kept, since it would have to be written into a page."""
    if not posted() or "token" in request.files or any("password" in name for name in request.form):
        return None
    form = Form(request.form)
    del form.values["csrf"]
    for field in filter(request.files.get, request.files):
        space.uploads.take(form, field)
    return Unsent(request.full_path, form)


def _log_in_again(space: Workspace) -> Page:
    space.unsent = _unsent(space)
    if space.second and not login_has_ended(space.client):
        tell(f"Your login at the second server, {space.second.connection.address}, has ended.", "warn")
        space.second, space.second_has_ended = None, True
        return go("clustering.second")
    space.login_has_ended = True
    tell("Your login has ended. Log in again: your tokens and results are still here.", "warn")
    return go("logins.login", name=space.account)
