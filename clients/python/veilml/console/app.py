"""The Flask application, and the server that carries it."""

import logging
import socket
from collections.abc import Callable
from typing import Any

import waitress
from flask import Flask, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from veilml.cli import output
from veilml.console import wording
from veilml.console.context import Page, go, tell
from veilml.console.guard import HOST, Guard
from veilml.console.pages import (
    accounts,
    activity,
    catalogue,
    classify,
    clustering,
    evaluate,
    job,
    publish,
    tokens,
)
from veilml.console.tasks import unexpected
from veilml.console.uploads import MAX_UPLOAD_BYTES
from veilml.console.workspace import Hub
from veilml_core.errors import InputError, Reason, VeilError

PAGES = (accounts, activity, catalogue, classify, clustering, evaluate, job, publish, tokens)
MAX_REQUEST_BYTES = MAX_UPLOAD_BYTES + (8 << 20)
_STATUSES = {"NOT_FOUND": 404, "PERMISSION_DENIED": 403, "UNAVAILABLE": 503, "INTERNAL": 500}
_TITLES = {403: "Not allowed", 404: "Not found", 413: "Too large", 503: "The stack does not answer"}


class Console:
    """Making one claims its port. `run` serves until Ctrl-C."""

    def __init__(self, hub: Hub, port: int = 0) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except OSError:
            raise InputError(f"Port {port} is not free.", "Stop what uses it, or choose another.") from None
        self.guard = Guard(hub, listener.getsockname()[1])
        logging.getLogger("waitress.queue").disabled = True
        self._server = waitress.create_server(
            create_app(self.guard),
            sockets=[listener],
            threads=8,
            max_request_body_size=MAX_REQUEST_BYTES,
            asyncore_use_poll=True,
            ident="veilml",
        )

    def run(self) -> None:
        self._server.run()


def create_app(guard: Guard) -> Flask:
    app = Flask(__package__)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=8 << 20, MAX_FORM_PARTS=5000)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    filters: dict[str, Callable[..., Any]] = {
        "count": output.count,
        "size": output.size,
        "duration": output.duration,
        "moment": output.moment,
        "grouped": "{:,}".format,
        "figure": "{:.10g}".format,
        "percent": _percent,
        "hint": wording.hint,
        "reworded": wording.reworded,
        "is_about_reading": wording.is_about_reading,
    }
    app.jinja_env.filters.update(filters)
    app.jinja_env.globals.update(enumerate=enumerate, max_upload_bytes=MAX_UPLOAD_BYTES)
    guard.protect(app)
    app.before_request(_notice_logout)
    for module in PAGES:
        app.register_blueprint(module.pages, url_prefix=guard.prefix)
    app.register_error_handler(Exception, _failed)
    return app


def _percent(share: float) -> str:
    """Only all is 100%."""
    return "100%" if share == 1 else f"{min(share, 0.9999):.2%}"


def _notice_logout() -> None:
    """Another browser may have ended this one's login."""
    if "visit" in g and g.visit.workspace and g.visit.workspace not in g.hub.workspaces.values():
        g.visit.act_as(None)


def _log_in_again() -> Page:
    space = g.visit.workspace
    if request.blueprint in ("clustering", "job") and space.second:
        space.second = None
        tell("Your login at one of the two servers has ended.", "warn")
        return go("clustering.second")
    tell("Your login has ended. Log in again: your tokens and results are still here.", "warn")
    return go("accounts.login")


def _failed(failure: Exception) -> Page:
    if isinstance(failure, HTTPException):
        status, message, hint = failure.code or 500, failure.description, ""
    else:
        error = failure if isinstance(failure, VeilError) else unexpected(failure)
        if error.reason in (Reason.NOT_LOGGED_IN, Reason.LOGIN_EXPIRED) and request.blueprint != "accounts":
            return _log_in_again()
        status, message, hint = _STATUSES.get(error.reason.status, 400), error.message, wording.hint(error)
    title = _TITLES.get(status, "That did not work")
    template = "error.html" if "visit" in g else "locked.html"  # a stranger must not learn the pages' path
    return render_template(template, title=title, message=message, hint=hint), status
