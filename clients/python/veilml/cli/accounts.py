"""register, login and logout."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from veilml import config
from veilml.cli import options, output
from veilml_core.errors import InputError, Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.records import Login

MAX_PASSWORD_LINE = 8192

password_option = click.option(
    "--password-stdin",
    is_flag=True,
    help="Read the password from standard input, even if VEILML_PASSWORD is set.",
)


@click.command()
@click.argument("name")
@click.option(
    "--invitation", default="", metavar="CODE", envvar="VEILML_INVITATION", help="The operator's code."
)
@password_option
@options.server_options(account=False)
@options.json_option
def register(name: str, invitation: str, password_stdin: bool, as_json: bool) -> None:
    """Make an account, and log in to it.

    The password, of 8 characters or more, comes from VEILML_PASSWORD, a pipe or a prompt.
    """

    def action(client: "Client") -> "Login":
        try:
            return client.register(name, _password(password_stdin, twice=True), invitation.strip())
        except VeilError as error:
            if error.reason is Reason.REGISTRATION_CLOSED and not invitation:
                error.hint += " Give an invitation with --invitation CODE."
            raise

    _sign_in(action, "Registered and logged in", as_json)


@click.command()
@click.argument("name")
@password_option
@options.server_options(account=False)
@options.json_option
def login(name: str, password_stdin: bool, as_json: bool) -> None:
    """Log in, and make this the account that later commands use.

    The password comes from VEILML_PASSWORD, a pipe or a prompt. Earlier logins stay, for --as NAME.
    """
    _sign_in(lambda client: client.login(name, _password(password_stdin)), "Logged in", as_json)


@click.command()
@click.argument("name", required=False)
@options.server_options()
@options.json_option
def logout(name: str | None, as_json: bool) -> None:
    """End a login, on the server and on this machine. By default, the current one."""
    with options.logged_in(name) as client:
        account, address = client.account, client.connection.address
        try:
            client.logout()
        except VeilError as error:  # a server that is down must not keep a login on this machine
            output.warn(
                f"{error.message} This machine forgets the login, which stays valid until it expires."
            )
    with config.editing() as saved:
        server = saved.servers.get(address, config.Server())
        server.credentials.pop(account, None)
        if server.account == account:
            server.account = None  # to carry on as somebody else must be a choice
    if as_json:
        output.print_json({"account": account, "server": address})
    else:
        output.done(f"Logged {account} out of {address}.")


def _sign_in(action: Callable[["Client"], "Login"], outcome: str, as_json: bool) -> None:
    target = options.target()
    with options.open_client(target) as client:
        address = client.connection.address
        client.connection.describe()  # a wrong address should fail before anyone types a password
        with config.editing():  # and settings that cannot be saved, before an account is made
            pass
        session = action(client)
    with config.editing() as saved:
        server = saved.make_current(address, target.ca_file)
        server.account = session.account
        server.credentials[session.account] = session.credential
    if as_json:
        output.print_json({"account": session.account, "server": address, "expires": session.expires})
        return
    output.done(f"{outcome} as {session.account} at {address}.")
    if others := sorted(set(server.credentials) - {session.account}):
        output.note(f"Commands now act as {session.account}; add `--as {others[0]}` to act as {others[0]}.")


def _password(from_stdin: bool, *, twice: bool = False) -> str:
    if not from_stdin and (password := os.environ.get("VEILML_PASSWORD")):
        return password
    if sys.stdin.isatty():
        return click.prompt("Password", hide_input=True, confirmation_prompt=twice, err=True)
    line = sys.stdin.buffer.readline(MAX_PASSWORD_LINE).decode("utf-8-sig", "surrogateescape")
    if password := line.rstrip("\r\n"):
        return password
    raise InputError("No password was given.", "Pipe it to standard input, or set VEILML_PASSWORD.")
