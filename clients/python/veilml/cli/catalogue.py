"""models, delete and audit."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from veilml.cli import options, output
from veilml.cli.selling import rows_left, terms_of
from veilml_core.errors import Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.records import Listing, ModelInfo


@click.command()
@click.argument("name", required=False, metavar="[[OWNER/]NAME]")
@click.option("--search", default="", metavar="WORDS", help="Words in the owner, name or description.")
@click.option("--mine", is_flag=True, help="List only your own models.")
@click.option("--token", metavar="FILE", help="The model's token, which opens its categories and ranges.")
@options.server_options()
@options.json_option
def models(name: str | None, search: str, mine: bool, token: str | None, as_json: bool) -> None:
    """List the catalogue, or show one model: its inputs, its versions and, to its owner, its grants."""
    with options.logged_in() as client:
        if name:
            _show_model(client, name, token, as_json)
            return
        found = client.models(search, client.account if mine else "")
        if as_json:
            output.print_json(found)
        elif found:
            headers = ["Model", "Version", "Classes", "Published", "Your rows", "Description"]
            rows = [
                [m.full_name, m.version, m.classes, f"{m.published.astimezone():%F}", _access(client, m)]
                for m in found
            ]
            described = [[*row, " ".join(m.description.split())] for row, m in zip(rows, found, strict=True)]
            output.table(headers, described, numeric=[1, 2, 4])
        else:
            output.note("No model matches." if search or mine else "The catalogue is empty.")


def _access(client: "Client", model: "ModelInfo") -> str:
    if model.owner == client.account:
        return "owner" if model.listed else "owner, unlisted"
    if model.grant is None:
        return "no grant"
    return rows_left(model.grant)


def _names(listing: "Listing") -> list[str]:
    return [
        f"Classes: {', '.join(listing.classes)}",
        f"Columns: {', '.join(listing.columns)}",
        "The rest of the schema takes a grant and --token.",
    ]


def _own_grant(client: "Client", model: "ModelInfo") -> str:
    terms = terms_of(model.grant) if model.grant else ""
    return f"  Your rows: {_access(client, model)}" + (f" ({terms})" if terms else "")


def _show_model(client: "Client", name: str, token: str | None, as_json: bool) -> None:
    try:
        details = client.model(name, token=token)
    except VeilError as error:
        if error.reason is not Reason.MODEL_NOT_FOUND or "/" in name:
            raise
        namesakes = [model.full_name for model in client.models(name) if model.name == name.lower()]
        if len(namesakes) != 1:
            raise
        details = client.model(namesakes[0], token=token)
    info, schema = details.info, details.opened_schema
    grants = client.grants(info.name) if info.owner == client.account else None
    if as_json:
        inputs = schema.inputs if schema else [{"name": column} for column in details.listing.columns]
        public = {"labels": details.schema.classes, "inputs": inputs}
        output.print_json(asdict(info) | public | {"versions": details.versions, "grants": grants})
        return
    output.heading(info.full_name if info.listed else f"{info.full_name} (unlisted)")
    for line in [*info.description.splitlines(), *(schema.describe() if schema else _names(details.listing))]:
        output.say(f"  {line}")
    output.say()
    versions = [
        [
            v.version,
            output.moment(v.published),
            output.size(v.size_bytes) if v.size_bytes else "",
            v.key_id[:8],
        ]
        for v in details.versions
    ]
    output.table(["Version", "Published", "Size", "Token"], versions, numeric=[0, 2])
    output.say()
    if grants:
        budgets = [[g.user, rows_left(g), g.used_rows, g.id, terms_of(g)] for g in grants]
        output.table(["User", "Rows left", "Rows used", "Grant", "Terms"], budgets, numeric=[1, 2])
    else:
        output.say("  Nobody has a grant." if grants is not None else _own_grant(client, info))


@click.command()
@click.argument("name", metavar="MODEL")
@click.option("--version", type=int, metavar="N", help="Delete only this version.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@options.server_options()
@options.json_option
def delete(name: str, version: int | None, yes: bool, as_json: bool) -> None:
    """Delete your model for good, with its grants."""
    with options.logged_in() as client:
        model = client.model(name, version).info
        if not yes:
            what = f"version {version}" if version else "every version and grant"
            output.confirm(f"Delete {what} of {model.full_name}?", default=False)
        versions = client.delete(name, version)
    if as_json:
        output.print_json({"model": model.full_name, "versions": versions})
    else:
        noun = "version" if len(versions) == 1 else "versions"
        output.done(f"Deleted {noun} {', '.join(map(str, versions))} of {model.full_name}.")


@click.command()
@click.argument("name", default="", metavar="[MODEL]")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Show only the newest N events.")
@click.option(
    "--account", "of_account", is_flag=True, help="Show logins, keys and the operator's acts instead."
)
@options.server_options()
@options.json_option
def audit(name: str, limit: int | None, of_account: bool, as_json: bool) -> None:
    """Show the publishes, grants, revocations, deletions and use of your models, newest first.

    One line of use sums a user's rows under one grant in one hour.
    """
    with options.logged_in() as client:
        events = client.audit(name, limit, account=of_account)
    if as_json:
        output.print_json(events)
    elif of_account:
        acts = [
            [
                output.moment(e.time),
                e.action,
                "operator" if e.by_operator else e.address,
                e.rows or "",
                e.detail,
            ]
            for e in events
        ]
        output.table(["Time", "Action", "From", "Count", "Detail"], acts, numeric=[3])
    elif events:
        rows = [
            [
                output.moment(e.time),
                e.action,
                e.model,
                e.version or "",
                e.user,
                e.rows or "",
                e.grant,
                e.detail,
            ]
            for e in events
        ]
        output.table(
            ["Time", "Action", "Model", "Version", "User", "Rows", "Grant", "Detail"], rows, numeric=[3, 5]
        )
    else:
        output.note(f"Nothing has happened to {name or 'a model'} of {client.account}'s.")
