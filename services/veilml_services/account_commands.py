"""`veilml-service accounts`. Like the other commands, each imports only what it needs."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from veilml_core.errors import InputError, Reason, VeilError

if TYPE_CHECKING:
    from veilml_services.store.database import Database

_name_argument = click.argument("name")
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input, and do not make one up."
)


@click.group(invoke_without_command=True)
@click.pass_context
def accounts(context: click.Context) -> None:
    """List, create, reset, disable and delete accounts, while the services run."""
    if context.invoked_subcommand is None:
        context.invoke(list_accounts)


@accounts.command("list")
@_json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts."""
    from veilml_services.store import administration

    with _database() as database:
        found = administration.list_accounts(database)
    rows = [
        {
            "name": account.name,
            "state": "disabled" if account.disabled_at else "active",
            "created": _moment(account.created_at),
            "logins": account.logins,
            "keys": account.api_keys,
            "subject": (account.identity or "").partition(" ")[2],
        }
        for account in found
    ]
    _print_table(rows, as_json, "There are no accounts.")


@accounts.command()
@_name_argument
@_password_option
@click.option(
    "--subject", help="For single sign-on in place of a password: the person's `sub` at the provider."
)
def create(name: str, password_stdin: bool, subject: str | None) -> None:
    """Make an account, even if registration is closed, and print its first password."""
    from veilml_services.store import administration

    password = None if subject and not password_stdin else _new_password(password_stdin)
    with _database() as database:
        administration.create(database, name, password, subject and _identity(subject))
    _report(f"Created {name}.", None if password_stdin else password)


@accounts.command()
@_name_argument
@_password_option
@click.option("--keep-keys", is_flag=True, help="Keep its API keys, as when the password was only forgotten.")
def reset(name: str, password_stdin: bool, keep_keys: bool) -> None:
    """Print a new password for an account, and end its logins and API keys."""
    from veilml_services.store import administration

    password = _new_password(password_stdin)
    with _database() as database:
        administration.reset(database, name, password, keep_keys=keep_keys)
    ended = "logins" if keep_keys else "logins and API keys"
    _report(f"Reset the password of {name}, and ended its {ended}.", None if password_stdin else password)


@accounts.command()
@_name_argument
def disable(name: str) -> None:
    """Refuse an account's logins and API keys on every store and runner. Its models stay in use."""
    from veilml_services.store import administration

    with _database() as database:
        administration.disable(database, name)
    _report(f"Disabled {name}.")


@accounts.command()
@_name_argument
def enable(name: str) -> None:
    """Undo `disable`."""
    from veilml_services.store import administration

    with _database() as database:
        administration.enable(database, name)
    _report(f"Enabled {name}.")


@accounts.command()
@_name_argument
@click.argument("subject")
def link(name: str, subject: str) -> None:
    """Let the person whose `sub` at the identity provider is SUBJECT sign on as NAME."""
    from veilml_services.store import administration

    with _database() as database:
        administration.link(database, name, _identity(subject))
    _report(f"Linked {name}, and ended its logins.")


@accounts.command()
@_name_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def delete(name: str, yes: bool) -> None:
    """Delete an account for good, with its models, grants and keys, and cancel its unfinished jobs."""
    from veilml_services.store import administration

    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete {name} and all its models for good?", abort=True, err=True)
    with _database() as database:
        administration.delete(database, name)
    _report(f"Deleted {name}.")


@accounts.command()
@click.argument("name", required=False)
@click.option(
    "--limit", type=click.IntRange(1, 10**6), default=100, show_default=True, help="How many events."
)
@_json_option
def audit(name: str | None, limit: int, as_json: bool) -> None:
    """Show the audit log of one account or of all, newest first."""
    from veilml_services.store import administration
    from veilml_services.store.audit import OPERATOR, action_word

    with _database() as database:
        events = administration.list_events(database, name, limit)
    rows = [
        {
            "time": _moment(event.time),
            "account": event.owner,
            "action": action_word(event.action),
            "from": OPERATOR if event.by_operator else event.address,
            "model": event.name,
            "user": "" if event.account == event.owner else event.account,
            "count": event.rows or "",
            "detail": event.detail,
        }
        for event in events
    ]
    _print_table(rows, as_json, "There are no events.")


@contextmanager
def _database() -> Iterator["Database"]:
    from veilml_services.store.app import open_database

    try:
        with open_database() as database:
            yield database
    except VeilError as error:
        if error.reason in (Reason.ACCOUNT_NOT_FOUND, Reason.ACCOUNT_EXISTS):  # their hints are for users
            error.hint = "`veilml-service accounts list` shows the accounts."
        raise


def _identity(subject: str) -> str:
    from veilml_services.settings import StoreSettings
    from veilml_services.store.accounts.records import identity_of

    if not (issuer := StoreSettings.load().oidc_issuer):
        raise InputError("A subject means nothing without its provider.", "Set VEILML_OIDC_ISSUER.")
    return identity_of(issuer, subject)


def _new_password(from_stdin: bool) -> str:
    return sys.stdin.readline().rstrip("\r\n") if from_stdin else secrets.token_hex(12)


def _report(outcome: str, password: str | None = None) -> None:
    """Standard output holds only the password, for scripts."""
    click.echo(f"{outcome} Its password, shown only now:" if password else outcome, err=True)
    if password:
        click.echo(password)


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _print_table(rows: list[dict[str, Any]], as_json: bool, if_empty: str) -> None:
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    elif not rows:
        click.echo(if_empty, err=True)
    else:
        lines = [[name.upper() for name in rows[0]], *([str(cell) for cell in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
