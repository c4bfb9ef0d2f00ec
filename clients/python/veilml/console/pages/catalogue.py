"""The catalogue, one model, and what its owner does with it: grants, usage and deletion."""

from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, abort, request

from veilml.client import MAX_GRANT_ROWS, Client
from veilml.console.context import BOTH, Page, attachment, go, posted, resume, show, stack, tell, workspace
from veilml.console.forms import Form, blame
from veilml.formatting import count
from veilml.records import Grant, ModelDetails, ModelInfo
from veilml.usage import end_of
from veilml_core.errors import InputError, Reason

pages = Blueprint("catalogue", __name__)

PAGE_SIZE = 48
SHOWN_EVENTS = 50
_NOTHING_TO_TOP_UP = (Reason.NOT_GRANTED, Reason.GRANT_REVOKED, Reason.GRANT_EXPIRED)


@pages.get("/")
def models() -> Page:
    form, space = Form(request.args), workspace()
    matches = []
    with form.attempt(), blame("search"):
        matches = stack().models(form.text("search"), space.account if form.text("mine") else "")
    if "" in form.errors:
        raise form.errors[""]
    first = max(0, request.args.get("first", 0, int))
    if first and first >= len(matches):
        last_page = max(0, len(matches) - 1) // PAGE_SIZE * PAGE_SIZE
        return go(".models", search=form.text("search"), mine=form.text("mine"), first=last_page)
    following = first + PAGE_SIZE
    return show(
        "catalogue",
        form,
        models=matches[first:following],
        earlier=max(0, first - PAGE_SIZE) if first else None,
        later=following if following < len(matches) else None,
        with_token={held.model for held in space.wallet.all()},
    )


def _details(owner: str, name: str) -> ModelDetails:
    """With the schema, if the console holds the version's token."""
    space = workspace()
    details = stack().model(f"{owner}/{name}", request.args.get("version", None, int))
    held = space.wallet.get(details.info.key_id)
    if held and held.model == details.info.full_name:
        return held.details(space.client, details.info.version)
    return details


def about(details: ModelDetails) -> dict[str, Any]:
    """What every page of a model shows. Its button classifies with this version, or else another."""
    wallet, versions = workspace().wallet, details.versions
    return {
        "info": details.info,
        "versions": versions,
        "held": wallet.get(details.info.key_id),
        "usable": wallet.newest_for([details.info, *versions]),
    }


@pages.get("/models/<owner>/<name>")
def model(owner: str, name: str) -> Page:
    details = _details(owner, name)
    return show("model", listing=details.listing, schema=details.opened_schema, **about(details))


@pages.get("/models/<owner>/<name>/schema")
def schema(owner: str, name: str) -> Page:
    if not (schema_json := _details(owner, name).schema_json):
        abort(404, "The schema is sealed. Opening it takes a grant and the model's token.")
    return attachment(schema_json, "schema.json")


@pages.route("/models/<owner>/<name>/access", methods=BOTH)
def access(owner: str, name: str) -> Page:
    space, (form, _) = workspace(), resume(rows="1000")
    client, name = stack(), space.client.own_name(f"{owner}/{name}")
    if posted():
        with form.attempt(), blame("user", Reason.ACCOUNT_NOT_FOUND, *_NOTHING_TO_TOP_UP), blame("user"):
            grant = _grant(client, name, form)
            rows = count(grant.remaining_rows, "row")
            tell(f"{grant.user} may now classify {rows}. They also need the token, from you.")
            return go(".access", owner=owner, name=name)
    events = client.audit(name, SHOWN_EVENTS)
    return show("access", form, grants=client.grants(name), events=events, **about(client.model(name)))


def _grant(client: Client, name: str, form: Form) -> Grant:
    user, rows = form.required("user", "the user's account name"), form.whole("rows", most=MAX_GRANT_ROWS)
    expires = form.text("expires") or None
    with blame("expires"):
        if expires and end_of(expires) <= datetime.now(UTC):
            raise InputError("That day is over.")
    if form.text("kind") == "top_up":
        return client.top_up(name, user, rows, expires=expires)
    return client.grant(name, user, rows, expires=expires, monthly=form.text("kind") == "monthly")


@pages.post("/models/<owner>/<name>/listing")
def listing(owner: str, name: str) -> Page:
    info = stack().set_listed(f"{owner}/{name}", bool(request.form.get("listed")))
    tell(f"{'Every account now sees' if info.listed else 'Only its grantees now see'} {info.full_name}.")
    return go(".access", owner=owner, name=name)


@pages.post("/models/<owner>/<name>/revoke")
def revoke(owner: str, name: str) -> Page:
    grant = stack().revoke(f"{owner}/{name}", request.form.get("user", ""))
    tell(f"The grant of {grant.user} is revoked. No further row will be served.")
    return go(".access", owner=owner, name=name)


@pages.post("/models/<owner>/<name>/delete")
def delete(owner: str, name: str) -> Page:
    """One version, or without one the whole model."""
    wallet, client, full_name, form = workspace().wallet, stack(), f"{owner}/{name}", Form(request.form)
    versions = client.model(full_name).versions
    deleted = client.delete(full_name, form.whole("version") if form.text("version") else None)
    remaining = [info for info in versions if info.version not in deleted]
    for key_id in {info.key_id for info in versions} - {info.key_id for info in remaining}:
        if held := wallet.get(key_id):
            wallet.forget(held)
    if not remaining:
        tell(f"Deleted {full_name}. Its grants have ended, and its tokens open nothing.")
        return go(".models")
    [gone] = [info for info in versions if info.version in deleted]
    tell(f"Deleted version {gone.version} of {full_name}. {deletion_effect(gone, versions)}")
    return go(".access", owner=owner, name=name)


@pages.app_template_global()
def deletion_effect(gone: ModelInfo, versions: list[ModelInfo]) -> str:
    """What deleting one of a model's versions does to its users."""
    others = [info for info in versions if info.version != gone.version]
    newest = max((info.version for info in others if info.key_id == gone.key_id), default=None)
    if not others:
        return "The model goes with it: all grants end, and its token opens nothing."
    if newest is None:
        return "Holders of its token can classify nothing until you give them another version's."
    if newest < gone.version:
        return f"Holders of its token go back to version {newest}."
    return f"Holders of its token go on using version {newest}."
