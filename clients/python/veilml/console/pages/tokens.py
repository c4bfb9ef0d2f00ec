"""The tokens that the console holds: adding, saving and forgetting one."""

from collections.abc import Iterator

from flask import Blueprint, request

from veilml.console.context import BOTH, Page, attachment, found, go, posted, resume, show, tell, workspace
from veilml.console.forms import FieldError, blame
from veilml.console.wallet import Held, file_name
from veilml.console.workspace import Workspace
from veilml.records import ModelInfo
from veilml.token import MAX_BYTES, Token
from veilml_core.errors import Reason

pages = Blueprint("tokens", __name__)


@pages.route("/classify", methods=BOTH)
def held() -> Page:
    space, (form, _) = workspace(), resume()
    if posted():
        with form.attempt(), blame("token", Reason.WRONG_TOKEN, Reason.MODEL_NOT_FOUND), blame("token"):
            if not (file := request.files.get("token")):
                raise FieldError("token", "Choose the token file that the model's owner gave you.")
            token = Token.from_bytes(file.read(MAX_BYTES))
            Held(token).details(space.client)
            return go("classify.row", key_id=space.wallet.add(token).key_id)
    return show("tokens", form, tokens=list(_usable(space)))


def _usable(space: Workspace) -> Iterator[tuple[Held, ModelInfo]]:
    """The folder of tokens also has those of deleted models, and of other stacks."""
    newest = {info.full_name: info for info in space.client.models()} if space.wallet.all() else {}
    for held in space.wallet.all():
        if info := newest.get(held.model):
            versions = [info] if info.key_id == held.key_id else space.client.model(held.model).versions
            yield from [(held, version) for version in versions if version.key_id == held.key_id][:1]


@pages.post("/tokens/<key_id>/save")
def save(key_id: str) -> Page:
    token = found(workspace().wallet.get(key_id)).token
    return attachment(token.export_secret(), f"{file_name(token.name)}.token")


@pages.post("/tokens/<key_id>/forget")
def forget(key_id: str) -> Page:
    wallet = workspace().wallet
    token = found(wallet.get(key_id))
    wallet.forget(token)
    tell(f"The console no longer holds that token for {token.model}.")
    return go(".held")
