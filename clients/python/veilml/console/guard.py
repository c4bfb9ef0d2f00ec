"""Who may use the console: a browser on this machine that has shown the launch secret.

A browser sends a loopback cookie to every port, so a cookie alone would reach any other local server.
The pages therefore live under a random path, the cookie is confined to that path, and both are needed.
"""

import secrets
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from flask import Flask, abort, after_this_request, g, redirect, request
from werkzeug import Response

if TYPE_CHECKING:
    from veilml.console.workspace import Hub, PendingSignOn, Workspace

HOST = "127.0.0.1"
PASS_COOKIE, VISIT_COOKIE = "veilml_pass", "veilml_visit"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be "null"
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _secret() -> str:
    return secrets.token_urlsafe(32)


def _same(given: str, wanted: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), wanted.encode())


@dataclass(repr=False)
class Visit:
    """One browser."""

    workspace: "Workspace | None"
    csrf: str = field(default_factory=_secret)
    notices: list[tuple[str, str]] = field(default_factory=list)
    sign_on: "PendingSignOn | None" = None

    def act_as(self, workspace: "Workspace | None") -> None:
        """Forms in other tabs go stale, so that none is sent as an account it was not meant for."""
        self.workspace, self.csrf = workspace, _secret()

    def take_notices(self) -> list[tuple[str, str]]:
        notices, self.notices = self.notices, []
        return notices


class Guard:
    def __init__(self, hub: "Hub", port: int) -> None:
        self.prefix = f"/{secrets.token_urlsafe(12)}"
        self._hub, self._port = hub, port
        self._hosts = {f"{host}:{port}".removesuffix(":80") for host in (HOST, "localhost")}
        self._secret, self._pass = _secret(), _secret()
        self._tickets: dict[str, bool] = {}
        self._visits: dict[str, Visit] = {}

    def link(self, *, once: bool = False) -> str:
        """With `once`, a link fit for a browser's command line, which other users of a machine can read."""
        key = _secret() if once else self._secret
        if once:
            self._tickets[key] = True
        return f"http://{HOST}:{self._port}/?key={key}"

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(self._add_headers)

    def _check(self) -> Response | None:
        if request.headers.get("Host", "").lower() not in self._hosts:
            abort(403, "The console answers only at its own loopback address.")
        reads, origin = request.method in ("GET", "HEAD"), f"http://{request.host}"
        if request.headers.get("Origin", origin if reads else None) != origin:
            abort(403, "The request came from another site.")
        if request.endpoint == "static":  # the page that refuses needs its style too
            return None
        if request.path == "/" and reads:
            return self._admit(request.args.get("key", ""))
        # Another local server can plant a cookie of the same name.
        admitted = any(_same(given, self._pass) for given in request.cookies.getlist(PASS_COOKIE))
        if not admitted or not _same(request.path[: len(self.prefix)], self.prefix):
            abort(403, "This browser has not shown the console's secret.")
        g.visit, g.hub = self._visit(), self._hub
        if not reads and not _same(request.form.get("csrf", ""), g.visit.csrf):
            abort(403, "That form is out of date, so nothing was done. Go back, reload it and try again.")
        return None

    def _admit(self, key: str) -> Response:
        if not (_same(key, self._secret) or self._tickets.pop(key, False)):
            abort(403, "This address lacks the console's secret.")
        return self._with_cookie(PASS_COOKIE, self._pass, redirect(f"{self.prefix}/enter", 303))

    def _visit(self) -> Visit:
        """It has a cookie of its own, so that opening the link again keeps a browser's login."""
        name = next(filter(self._visits.__contains__, request.cookies.getlist(VISIT_COOKIE)), None)
        if name is None:
            self._visits[name := _secret()] = Visit(self._hub.first)
            after_this_request(partial(self._with_cookie, VISIT_COOKIE, name))
        return self._visits[name]

    def _with_cookie(self, name: str, value: str, response: Response) -> Response:
        response.set_cookie(name, value, path=f"{self.prefix}/", httponly=True, samesite="Strict")
        return response

    def _add_headers(self, response: Response) -> Response:
        own_policy = response.headers.get("Content-Security-Policy")
        response.headers.update(HEADERS | {"Content-Security-Policy": own_policy} if own_policy else HEADERS)
        if request.endpoint == "static":
            response.headers["Cache-Control"] = "no-cache"
        return response
