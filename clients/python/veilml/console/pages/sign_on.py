"""Single sign-on: the person takes a code to the identity provider, while this page waits for the outcome."""

from flask import Blueprint, jsonify, url_for

from veilml.console import wording
from veilml.console.context import Page, found, go, show, tell, visit
from veilml.console.pages.logins import admit
from veilml.console.servers import NO_ANSWER
from veilml_core.errors import Reason, VeilError

pages = Blueprint("sign_on", __name__)

WAITING = "Waiting for you to approve it there…"


@pages.get("/sign-on")
def code() -> Page:
    if not (pending := visit().sign_on):
        return go("logins.login")
    return show(
        "sign_on", sign_on=pending.sign_on, address=pending.client.connection.address, waiting=WAITING
    )


@pages.get("/sign-on/progress")
def progress() -> Page:
    pending, text, moved_on = found(visit().sign_on), WAITING, None
    try:
        if pending.client.poll_sign_on(pending.sign_on):
            moved_on = admit(pending.client, pending.second_of)
    except VeilError as error:
        text = f"{error.message} {wording.hint(error)}"
        if error.reason not in (*NO_ANSWER, Reason.BUSY):
            tell(text, "bad")
            pending.client.close()
            moved_on = url_for("clustering.second" if pending.second_of else "logins.login")
    if moved_on:
        visit().sign_on = None
    return jsonify(text=text, done=0, total=0, go=moved_on)
