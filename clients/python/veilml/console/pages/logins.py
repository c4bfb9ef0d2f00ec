"""Registering, logging in and out, and switching between logins."""

from contextlib import ExitStack

from flask import Blueprint, redirect, request, url_for

from veilml.client import Client, connect
from veilml.connection import normal_address
from veilml.console.context import BOTH, Page, found, go, hub, posted, resume, show, tell, visit, workspace
from veilml.console.forms import Form, blame
from veilml.console.servers import LOGIN_ENDED, answering
from veilml.console.workspace import PendingSignOn, Workspace
from veilml_core.errors import InputError, Reason, VeilError

pages = Blueprint("logins", __name__)


@pages.get("/enter")
def enter() -> Page:
    tokens = workspace().wallet.all()
    if hub().samples and tokens:
        return go("classify.row", key_id=tokens[0].key_id)
    return go("catalogue.models")


@pages.route("/login", methods=BOTH)
def login() -> Page:
    return _sign_in(new=False)


@pages.route("/register", methods=BOTH)
def register() -> Page:
    return _sign_in(new=True)


def _sign_in(*, new: bool) -> Page:
    target, current = hub().target(), visit().workspace
    address, ca_file = target.address, target.ca_file
    if current:
        address, ca_file = current.address, str(current.client.connection.ca_file or "")
    form, _ = resume(address=address or "", ca_file=ca_file or "", name=request.args.get("name", ""))
    if posted():
        with form.attempt(), ExitStack() as on_failure:
            client = on_failure.enter_context(reach(form))
            page = log_in(client, form, new=new)
            on_failure.pop_all()
            return page
    return show("login", form, new=new, logins=list(hub().workspaces.values()))


def log_in(client: Client, form: Form, *, new: bool, second_of: Workspace | None = None) -> Page:
    """By password or single sign-on. `second_of` is the account whose second server this is, if any."""
    if form.text("sign_on"):
        with blame("address", Reason.UNREACHABLE):
            if not client.connection.describe().identity_provider:
                raise InputError("That server has no single sign-on.", "Use your password.")
        sign_on = client.start_sign_on(form.text("name"), form.text("invitation"))
        visit().sign_on = PendingSignOn(client, sign_on, second_of)
        return go("sign_on.code")
    _authenticate(client, form, new=new)
    destination = admit(client, second_of)
    if not second_of:
        workspace().note_password(form.values["password"])
    return redirect(destination, 303)


def admit(client: Client, second_of: Workspace | None) -> str:
    """Take up a new login, and give the address of the page that comes next."""
    if second_of and client.account != second_of.account:
        message = f"You are {second_of.account} at the first server, but {client.account} at the second."
        raise InputError(message, "Clustering needs one name at both.")
    if second_of:
        second_of.second = client
    else:
        visit().act_as(hub().adopt(client))
    return url_for(
        "logins.unsent" if workspace().unsent else "clustering.jobs" if second_of else "catalogue.models"
    )


@pages.get("/unsent")
def unsent() -> Page:
    space = workspace()
    form, space.unsent = space.unsent, None
    return show("unsent", unsent=form) if form else go("catalogue.models")


def reach(form: Form) -> Client:
    with blame("address"):
        address = normal_address(form.required("address", "the stack's address"))
    with blame("ca_file"):
        return connect(address, form.text("ca_file") or None)


def _authenticate(client: Client, form: Form, *, new: bool) -> None:
    name = form.required("name", "a name")
    password = form.new_password() if new else form.values.get("password", "")
    try:
        client.register(name, password, form.text("invitation")) if new else client.login(name, password)
    except VeilError as error:
        fields = {
            Reason.UNREACHABLE: "address",
            Reason.ACCOUNT_EXISTS: "name",
            Reason.WRONG_PASSWORD: "password",
            Reason.REGISTRATION_CLOSED: "invitation",
            Reason.BAD_INPUT: "password" if "password" in error.message else "name",
        }
        with blame(fields.get(error.reason, ""), error.reason):
            raise


@pages.post("/switch")
def switch() -> Page:
    visit().act_as(found(hub().workspaces.get(request.form.get("login", ""))))
    return go("catalogue.models")


@pages.post("/logout")
def logout() -> Page:
    space = workspace()
    space.tasks.close()  # while they can still clean up on the stack
    for client in space.clients:
        try:
            answering(client, "The server").logout()
        except VeilError as error:
            if error.reason not in LOGIN_ENDED:
                tell(f"The console has forgotten a login, but could not end it. {error.message}", "warn")
    tell("You are logged out. The console has dropped your files, results and added tokens.")
    hub().drop(space)
    visit().act_as(None)
    return go("logins.login")
