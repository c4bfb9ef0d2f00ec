"""The Flask application, and the server that carries it."""

import logging
import re
import socket
from collections.abc import Callable
from typing import Any

import waitress
from flask import Flask, g
from jinja2 import StrictUndefined
from markupsafe import Markup

from veilml import formatting
from veilml.console import row_form, wording
from veilml.console.failures import failed
from veilml.console.guard import HOST, Guard
from veilml.console.pages import (
    account,
    activity,
    catalogue,
    classify,
    clustering,
    evaluate,
    job,
    logins,
    publish,
    results,
    sign_on,
    tokens,
    usage,
)
from veilml.console.uploads import MAX_UPLOAD_BYTES
from veilml.console.workspace import Hub
from veilml_core.errors import InputError

PAGES = (
    account,
    activity,
    catalogue,
    classify,
    clustering,
    evaluate,
    job,
    logins,
    publish,
    results,
    sign_on,
    tokens,
    usage,
)
MAX_REQUEST_BYTES = MAX_UPLOAD_BYTES + (8 << 20)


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
        "count": formatting.count,
        "size": formatting.size,
        "duration": formatting.duration,
        "moment": formatting.moment,
        "grouped": "{:,}".format,
        "figure": "{:.10g}".format,
        "allowed": row_form.allowed,
        "rough": _rough,
        "percent": _percent,
        "breakable": _breakable,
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
    app.register_error_handler(Exception, failed)
    return app


def _percent(share: float) -> str:
    """Only all is 100%."""
    return "100%" if share == 1 else f"{min(share, 0.9999):.2%}"


def _rough(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _breakable(name: str) -> Markup:
    """A long name may wrap where its words join, as in mean_concave_points."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./])|(?<=[a-z])(?=[A-Z])", name))


def _notice_logout() -> None:
    """Another browser may have ended this one's login."""
    if "visit" in g and g.visit.workspace and g.visit.workspace not in g.hub.workspaces.values():
        g.visit.act_as(None)
