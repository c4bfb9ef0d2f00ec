"""grant, revoke, listing and usage."""

import math
from dataclasses import asdict, astuple
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from veilml.cli import options, output

if TYPE_CHECKING:
    from veilml.records import Grant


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


def rows_left(grant: "Grant") -> str:
    return "revoked" if grant.revoked else "expired" if grant.expired else f"{grant.remaining_rows:,}"


def terms_of(grant: "Grant") -> str:
    terms = [f"renews to {grant.monthly_rows:,} on {output.moment(grant.renews)}"] if grant.renews else []
    if grant.expires:
        terms.append(f"{'ended' if grant.expired else 'ends'} {output.moment(grant.expires)}")
    return ", ".join(terms)


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("user")
@click.option("--rows", type=row_budget, required=True, metavar="N", help="Replaces whatever remained.")
@click.option("--top-up", is_flag=True, help="Add the rows to the user's grant instead.")
@click.option("--monthly", is_flag=True, help="Set the rows back to N each month.")
@click.option("--days", type=float, metavar="N", help="End the grant after so many days.")
@click.option("--expires", metavar="YYYY-MM-DD", help="End the grant when that day ends, in UTC.")
@options.server_options()
@options.json_option
def grant(
    name: str,
    user: str,
    rows: int,
    top_up: bool,
    monthly: bool,
    days: float | None,
    expires: str | None,
    as_json: bool,
) -> None:
    """Let USER classify a number of rows with your model.

    The budget is what protects the model: each label tells a user a little about it.
    """
    if top_up and monthly:
        raise click.UsageError("A top-up cannot be --monthly.")
    with options.logged_in() as client:
        if top_up:
            granted = client.top_up(name, user, rows, days=days, expires=expires)
        else:
            granted = client.grant(name, user, rows, days=days, expires=expires, monthly=monthly)
        model = client.model(name).info
    cost = model.extraction_rows
    if as_json:
        output.print_json({"model": model.full_name, **asdict(granted), "extraction_rows": cost})
        return
    output.done(
        f"{granted.user} may classify {output.count(granted.remaining_rows, 'row')} with {model.full_name}."
    )
    if terms := terms_of(granted):
        output.say(f"The grant {terms}.")
    if cost:
        total = granted.used_rows + granted.remaining_rows
        share = "is enough for that" if total >= cost else f"is {total / cost:.1%} of that"
        budget = "This budget, with the rows already used," if granted.used_rows else "This budget"
        output.say(f"A cheating user could extract the model in as few as {cost:,} rows. {budget} {share}.")
        if granted.renews and total < cost:
            months = math.ceil((cost - total) / (granted.monthly_rows or rows))
            output.say(f"With its renewals, it reaches that in {output.count(months, 'month')}.")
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
@click.option("--listed/--unlisted", default=None, help="Whether everyone sees it, or only its grantees.")
@options.server_options()
@options.json_option
def listing(name: str, listed: bool | None, as_json: bool) -> None:
    """Say or change who sees your model in the catalogue."""
    with options.logged_in() as client:
        model = client.model(name).info if listed is None else client.set_listed(name, listed)
    if as_json:
        output.print_json({"model": model.full_name, "listed": model.listed})
    else:
        output.say(f"{'Every account sees' if model.listed else 'Only its grantees see'} {model.full_name}.")


@click.command()
@click.argument("name", default="", metavar="[[OWNER/]MODEL]")
@click.option("--since", metavar="YYYY-MM-DD", help="The first day.")
@click.option("--until", metavar="YYYY-MM-DD", help="The last day.")
@click.option("--user", default="", metavar="NAME", help="Only this account's use.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@options.server_options()
@options.json_option
def usage(name: str, since: str | None, until: str | None, user: str, as_csv: bool, as_json: bool) -> None:
    """Show the rows classified with your models, and those that you classified, by day in UTC.

    Each line names the grant that paid for its rows.
    """
    from veilml.usage import to_csv

    if as_csv and as_json:
        raise click.UsageError("Give either --csv or --json.")
    with options.logged_in() as client:
        found = client.usage(name, since, until, user)
    if as_json:
        output.print_json(found)
    elif as_csv:
        for line in to_csv(found).splitlines():
            click.echo(output.clean(line))
    elif found:
        output.table(
            ["Day", "Owner", "Model", "Version", "User", "Grant", "Rows"], map(astuple, found), numeric=[3, 6]
        )
        output.note(f"{output.count(sum(line.rows for line in found), 'row')} in all.")
    else:
        output.note("No rows were classified.")
