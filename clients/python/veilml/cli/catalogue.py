"""models, grant, revoke, delete and audit."""

from dataclasses import asdict
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from veilml.cli import options, output
from veilml_core.errors import Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.records import Listing, ModelInfo


def row_budget(text: str) -> int:
    """1000, 1,000, 1_000 or 1e3. Not 1.000, which is one row in some countries and 1000 in others."""
    first, *groups = text.split(",")
    try:
        number = Decimal(first + "".join(groups))
        clear = all(len(group) == 3 for group in groups) and ("." not in text or "e" in text.lower())
        if clear and 1 <= number <= 10**15 and not number % 1:
            return int(number)
    except ArithmeticError:
        pass
    raise ValueError(f"{text!r} is not a whole number from 1 to 1e15.")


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
        return "owner"
    if model.grant is None:
        return "no grant"
    return "revoked" if model.grant.revoked else f"{model.grant.remaining_rows:,}"


def _names(listing: "Listing") -> list[str]:
    return [
        f"Classes: {', '.join(listing.classes)}",
        f"Columns: {', '.join(listing.columns)}",
        "The rest of the schema takes a grant and --token.",
    ]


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
    output.heading(info.full_name)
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
        budgets = [[g.user, "revoked" if g.revoked else g.remaining_rows, g.used_rows] for g in grants]
        output.table(["User", "Rows left", "Rows used"], budgets, numeric=[1, 2])
    else:
        output.say(f"  Your rows: {_access(client, info)}" if grants is None else "  Nobody has a grant.")


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("user")
@click.option("--rows", type=row_budget, required=True, metavar="N", help="Replaces whatever remained.")
@options.server_options()
@options.json_option
def grant(name: str, user: str, rows: int, as_json: bool) -> None:
    """Let USER classify a number of rows with your model.

    The budget is what protects the model: each label tells a user a little about it.
    """
    with options.logged_in() as client:
        granted = client.grant(name, user, rows)
        model = client.model(name).info
    cost = model.extraction_rows
    if as_json:
        output.print_json({"model": model.full_name, **asdict(granted), "extraction_rows": cost})
        return
    output.done(f"{granted.user} may classify {output.count(rows, 'row')} with {model.full_name}.")
    if cost:
        total = granted.used_rows + rows
        share = "is enough for that" if total >= cost else f"is {total / cost:.1%} of that"
        budget = "This budget, with the rows already used," if granted.used_rows else "This budget"
        output.say(f"A cheating user could extract the model in about {cost:,} rows. {budget} {share}.")
    output.note(f"{granted.user} also needs the token. Hand it over yourself, never through the cloud.")


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("user")
@options.server_options()
@options.json_option
def revoke(name: str, user: str, as_json: bool) -> None:
    """End USER's grant on your model. Their open sessions stop at once."""
    with options.logged_in() as client:
        ended = client.revoke(name, user)
    if as_json:
        output.print_json(ended)
    else:
        output.done(f"{ended.user} can no longer classify with {name}.")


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

    One line of use sums a user's rows in one hour.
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
            [output.moment(e.time), e.action, e.model, e.version or "", e.user, e.rows or ""] for e in events
        ]
        output.table(["Time", "Action", "Model", "Version", "User", "Rows"], rows, numeric=[3, 5])
    else:
        output.note(f"Nothing has happened to {name or 'a model'} of {client.account}'s.")
