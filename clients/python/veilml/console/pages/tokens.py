"""The tokens that the console holds: adding, saving and forgetting one."""

from flask import Blueprint, request

from veilml.console.context import (
    BOTH,
    Page,
    attachment,
    found,
    go,
    posted,
    resume,
    show,
    stack,
    tell,
    workspace,
)
from veilml.console.forms import FieldError, blame
from veilml.console.wallet import OPENS_NOTHING, Held, file_name
from veilml.records import ModelInfo
from veilml.token import MAX_BYTES, Token
from veilml_core.errors import VeilError

pages = Blueprint("tokens", __name__)


@pages.route("/classify", methods=BOTH)
def held() -> Page:
    wallet, client, (form, _) = workspace().wallet, stack(), resume()
    if posted():
        with form.attempt(), blame("token", *OPENS_NOTHING), blame("token"):
            if not (file := request.files.get("token")):
                raise FieldError("token", "Choose the token file that the model's owner gave you.")
            token = Token.from_bytes(file.read(MAX_BYTES))
            Held(token).details(client)
            return go("classify.row", key_id=wallet.add(token).key_id)
    usable: list[tuple[Held, ModelInfo]] = []
    useless: list[Held] = []
    for one in wallet.all():
        try:
            usable.append((one, one.details(client).info))
        except VeilError as error:
            if error.reason not in OPENS_NOTHING:
                raise
            useless.append(one)
    return show("tokens", form, tokens=usable, useless=useless)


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
