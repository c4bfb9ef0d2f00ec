"""Rows classified by day: others' use of one's models, and one's own use of any."""

from flask import Blueprint, request

from veilml.client import Client
from veilml.console.context import Page, attachment, show, stack
from veilml.console.forms import Form
from veilml.usage import Usage, to_csv

pages = Blueprint("usage", __name__)

SHOWN_LINES = 500


def _usage(client: Client, form: Form) -> list[Usage]:
    return client.usage(form.text("model"), form.text("since"), form.text("until"), form.text("user"))


@pages.get("/usage")
def table() -> Page:
    client, form, lines = stack(), Form(request.args), []
    with form.attempt():
        lines = _usage(client, form)
    total = sum(line.rows for line in lines)
    return show("usage", form, lines=lines[::-1][:SHOWN_LINES], count=len(lines), total=total)


@pages.get("/usage.csv")
def download() -> Page:
    return attachment(to_csv(_usage(stack(), Form(request.args))).encode("utf-8-sig"), "usage.csv")
