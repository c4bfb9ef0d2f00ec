"""keys and logins."""

from dataclasses import asdict
from datetime import UTC, datetime

import click

from veilml.cli import options, output
from veilml.cli.accounts import forget_login


@click.group(invoke_without_command=True)
@options.server_options()
@options.json_option
@click.pass_context
def keys(context: click.Context, as_json: bool) -> None:
    """Make, list and revoke API keys. A program uses one in place of your password."""
    if context.invoked_subcommand is None:
        context.invoke(list_keys, as_json=as_json)


@keys.command("list")
@options.server_options()
@options.json_option
def list_keys(as_json: bool) -> None:
    """List your API keys."""
    with options.logged_in() as client:
        found = client.keys()
    if as_json:
        output.print_json(
            [{name: value for name, value in asdict(key).items() if name != "secret"} for key in found]
        )
    elif found:
        rows = [
            [key.name, ", ".join(key.scopes), output.moment(key.created), _expiry(key.expires)]
            for key in found
        ]
        output.table(["Key", "Scopes", "Made", "Expires"], rows)
    else:
        output.note("You have no API keys. `veilml keys create NAME` makes one.")


@keys.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    default=["classify"],
    show_default=True,
    help="classify, publish, grant or cluster. Repeat it, or join several with commas.",
)
@click.option("--days", type=float, default=365, show_default=True, metavar="N", help="How long it lasts.")
@options.server_options()
@options.json_option
def create(name: str, scopes: tuple[str, ...], days: float, as_json: bool) -> None:
    """Make an API key, and print its secret, which is never shown again."""
    with options.logged_in() as client:
        key = client.create_key(name, ",".join(scopes).split(","), days)
    if as_json:
        output.print_json(key)
        return
    output.note(f"The key {key.name} may {' and '.join(key.scopes)} until {output.moment(key.expires)}.")
    output.note(f"Give it to a program as {options.CREDENTIAL_VARIABLE}. It is shown only now:")
    click.echo(output.clean(key.secret or ""))


@keys.command()
@click.argument("name")
@options.server_options()
@options.json_option
def revoke(name: str, as_json: bool) -> None:
    """End an API key. Its open sessions stop at once."""
    with options.logged_in() as client:
        client.revoke_key(name)
    if as_json:
        output.print_json({"name": name})
    else:
        output.done(f"Revoked the key {name}.")


@click.group(invoke_without_command=True)
@options.server_options()
@options.json_option
@click.pass_context
def logins(context: click.Context, as_json: bool) -> None:
    """List and end your logins, on this machine and on others."""
    if context.invoked_subcommand is None:
        context.invoke(list_logins, as_json=as_json)


@logins.command("list")
@options.server_options()
@options.json_option
def list_logins(as_json: bool) -> None:
    """List your logins."""
    with options.logged_in() as client:
        found = client.logins()
    if as_json:
        output.print_json(found)
        return
    rows = [
        [
            f"{login.id} (this one)" if login.current else login.id,
            output.moment(login.created) if login.created else "",
            login.address,
            login.method,
            output.moment(login.expires),
        ]
        for login in found
    ]
    output.table(["Login", "Made", "From", "By", "Expires"], rows)


@logins.command()
@click.argument("login_id", required=False, metavar="[ID]")
@click.option("--others", is_flag=True, help="End every login but this one.")
@options.server_options()
@options.json_option
def end(login_id: str | None, others: bool, as_json: bool) -> None:
    """End the login ID, or all the others. Their open sessions stop at once."""
    if bool(login_id) == others:
        raise click.UsageError("Give either a login's ID or --others.")
    with options.logged_in() as client:
        account = client.account
        if login_id:
            is_current = any(login.current and login.id == login_id.lower() for login in client.logins())
            client.end_login(login_id)
            if is_current:
                forget_login(client.connection.address, account)
        count = 1 if login_id else client.end_other_logins()
    if as_json:
        output.print_json({"ended": count})
    else:
        output.done(f"Ended {output.count(count, 'login')}.")


def _expiry(expires: datetime) -> str:
    return output.moment(expires) + (" (expired)" if expires <= datetime.now(UTC) else "")
