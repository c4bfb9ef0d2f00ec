"""The catalogue, one model, and what its owner does with it: grants, usage and deletion."""

from flask import Blueprint, abort, request

from veilml.client import MAX_GRANT_ROWS
from veilml.console.context import BOTH, Page, attachment, go, posted, resume, show, tell, workspace
from veilml.console.forms import Form, blame
from veilml.records import ModelDetails
from veilml_core.errors import Reason

pages = Blueprint("catalogue", __name__)

PAGE_SIZE = 48
SHOWN_EVENTS = 50


@pages.get("/")
def models() -> Page:
    form, space = Form(request.args), workspace()
    matches = []
    with form.attempt(), blame("search"):
        matches = space.client.models(form.text("search"), space.account if form.text("mine") else "")
    if "" in form.errors:
        raise form.errors[""]
    first = max(0, request.args.get("first", 0, int))
    following = first + PAGE_SIZE
    return show(
        "catalogue",
        form,
        models=matches[first:following],
        earlier=max(0, first - PAGE_SIZE) if first else None,
        later=following if following < len(matches) else None,
        with_token={held.key_id for held in space.wallet.all()},
    )


def _details(owner: str, name: str) -> ModelDetails:
    """With the schema, if the console holds the version's token."""
    space = workspace()
    details = space.client.model(f"{owner}/{name}", request.args.get("version", None, int))
    held = space.wallet.get(details.info.key_id)
    if held and held.model == details.info.full_name:
        return held.details(space.client, details.info.version)
    return details


@pages.get("/models/<owner>/<name>")
def model(owner: str, name: str) -> Page:
    details = _details(owner, name)
    held = workspace().wallet.get(details.info.key_id)
    return show(
        "model",
        info=details.info,
        versions=details.versions,
        listing=details.listing,
        schema=details.opened_schema,
        held=held,
    )


@pages.get("/models/<owner>/<name>/schema")
def schema(owner: str, name: str) -> Page:
    if not (schema_json := _details(owner, name).schema_json):
        abort(404, "The schema is sealed. Opening it takes a grant and the model's token.")
    return attachment(schema_json, "schema.json")


@pages.route("/models/<owner>/<name>/access", methods=BOTH)
def access(owner: str, name: str) -> Page:
    space, (form, _) = workspace(), resume(rows="1000")
    client, name = space.client, space.client.own_name(f"{owner}/{name}")
    if posted():
        with form.attempt(), blame("user", Reason.ACCOUNT_NOT_FOUND), blame("user"):
            user, rows = (
                form.required("user", "the user's account name"),
                form.whole("rows", most=MAX_GRANT_ROWS),
            )
            grant = client.grant(name, user, rows)
            tell(f"{grant.user} may now classify {rows:,} rows. They also need the token, from you.")
            return go(".access", owner=owner, name=name)
    details = client.model(name)
    return show(
        "access",
        form,
        info=details.info,
        versions=details.versions,
        held=space.wallet.get(details.info.key_id),
        grants=client.grants(name),
        events=client.audit(name, SHOWN_EVENTS),
    )


@pages.post("/models/<owner>/<name>/revoke")
def revoke(owner: str, name: str) -> Page:
    grant = workspace().client.revoke(f"{owner}/{name}", request.form.get("user", ""))
    tell(f"The grant of {grant.user} is revoked. No further row will be served.")
    return go(".access", owner=owner, name=name)


@pages.post("/models/<owner>/<name>/delete")
def delete(owner: str, name: str) -> Page:
    space, full_name, version = workspace(), f"{owner}/{name}", Form(request.form).whole("version")
    versions = space.client.model(full_name).versions
    space.client.delete(full_name, version)
    remaining = {info.key_id for info in versions if info.version != version}
    for key_id in {info.key_id for info in versions} - remaining:
        if held := space.wallet.get(key_id):
            space.wallet.forget(held)
    tell(f"Deleted version {version} of {full_name}.")
    return go(".access", owner=owner, name=name) if remaining else go(".models")
