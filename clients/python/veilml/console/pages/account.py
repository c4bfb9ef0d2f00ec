"""One's own account: API keys, logins, the password, and deleting it."""

from flask import Blueprint, request

from veilml.account import KEY_DAYS
from veilml.console.context import BOTH, Page, go, hub, posted, resume, show, stack, tell, visit, workspace
from veilml.console.forms import FieldError, Form, blame
from veilml_core.errors import Reason

pages = Blueprint("account", __name__)

SHOWN_EVENTS = 50
SCOPES = {
    "classify": "Classify with the models that you may use",
    "publish": "Publish and delete your models",
    "grant": "Grant and revoke access to your models",
    "cluster": "Take part in clustering jobs",
}


@pages.route("/account/keys", methods=BOTH)
def keys() -> Page:
    client, (form, _), made = stack(), resume(days=str(KEY_DAYS), scope_classify="on"), None
    if posted():
        with form.attempt(), blame("name", Reason.KEY_EXISTS, Reason.BAD_INPUT):
            name, days = form.required("name", "a name for the key"), form.whole("days", most=3650)
            if not (scopes := [scope for scope in SCOPES if form.text(f"scope_{scope}")]):
                raise FieldError("scopes", "Tick at least one.")
            made = client.create_key(name, scopes, days)  # shown in this answer alone, and kept nowhere
            del form.values["name"]
    return show("account_keys", form, made=made, keys=client.keys(), scopes=SCOPES)


@pages.post("/account/keys/revoke")
def revoke_key() -> Page:
    stack().revoke_key(name := request.form.get("name", ""))
    tell(f"The key {name} is revoked. Whatever uses it is refused from now on.")
    return go(".keys")


@pages.get("/account/logins")
def logins() -> Page:
    client = stack()
    return show(
        "account_logins", logins=client.logins(), events=client.audit(limit=SHOWN_EVENTS, account=True)
    )


@pages.post("/account/logins/end")
def end_logins() -> Page:
    if login_id := request.form.get("login"):
        stack().end_login(login_id)
        tell("That login has ended.")
    else:
        stack().end_other_logins()
        tell("Every other login has ended.")
    return go(".logins")


@pages.route("/account/password", methods=BOTH)
def password() -> Page:
    client, (form, _) = stack(), resume()
    if posted():
        with form.attempt(), blame("old_password", Reason.WRONG_PASSWORD), blame("password"):
            client.change_password(form.values.get("old_password", ""), new := form.new_password())
            workspace().note_password(new)
            tell("Your password is changed, and every other login has ended. API keys still work.")
            return go(".password")
    return show("account_password", form, has_password=client.has_password())


@pages.post("/account/delete")
def delete() -> Page:
    space, client, form = workspace(), stack(), Form(request.form)
    with form.attempt(), blame("last_password", Reason.WRONG_PASSWORD):
        if form.text("account").lower() != space.account:
            raise FieldError("account", f"Type {space.account} to confirm.")
        client.delete_account(form.values.get("last_password", ""))
        hub().drop(space)
        visit().act_as(None)
        tell(f"The account {space.account} is deleted, with its models, grants and keys.")
        return go("logins.login")
    return show("account_password", form, has_password=client.has_password())
