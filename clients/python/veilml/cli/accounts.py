"""register, login, logout, password and unregister."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from veilml import config
from veilml.cli import options, output
from veilml_core.errors import InputError, Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.records import Login, SignOn

MAX_PASSWORD_LINE = 8192

password_option = click.option(
    "--password-stdin",
    is_flag=True,
    help="Read the password from standard input, even if VEILML_PASSWORD is set.",
)
invitation_option = click.option(
    "--invitation", default="", metavar="CODE", envvar="VEILML_INVITATION", help="The operator's code."
)


@click.command()
@click.argument("name")
@invitation_option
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
@click.argument("name", required=False)
@click.option("--sso", is_flag=True, help="Sign on in a browser, at the operator's identity provider.")
@invitation_option
@password_option
@options.server_options(account=False)
@options.json_option
def login(name: str | None, sso: bool, invitation: str, password_stdin: bool, as_json: bool) -> None:
    """Log in, and make this the account that later commands use.

    The password comes from VEILML_PASSWORD, a pipe or a prompt. Earlier logins stay, for --as NAME.
    With --sso, NAME and the invitation matter only the first time, when the account is made.
    """
    if sso:
        _sign_in(lambda client: client.sign_on(_show_code, name or "", invitation), "Logged in", as_json)
    elif name:
        _sign_in(lambda client: client.login(name, _password(password_stdin)), "Logged in", as_json)
    else:
        raise click.UsageError("Missing argument 'NAME'. Give your account's name, or --sso.")


def _show_code(sign_on: "SignOn") -> None:
    output.say(f"Open {sign_on.complete_url}", err=True)
    output.say(f"Confirm the code {sign_on.code} there. Waiting; Ctrl-C stops.", err=True)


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
            if error.reason is Reason.FORBIDDEN:  # an API key, which is no login
                raise
            output.warn(
                f"{error.message} This machine forgets the login, which stays valid until it expires."
            )
    forget_login(address, account)
    if as_json:
        output.print_json({"account": account, "server": address})
    else:
        output.done(f"Logged {account} out of {address}.")


@click.command()
@password_option
@options.server_options()
@options.json_option
def password(password_stdin: bool, as_json: bool) -> None:
    """Change your password, and end every other login.

    The old and the new password come from prompts, from two lines of a pipe, or from VEILML_PASSWORD and
    VEILML_NEW_PASSWORD.
    """
    with options.logged_in() as client:
        keys = [key.name for key in client.keys()]  # noqa: SIM118
        old = _password(password_stdin, prompt="Old password")
        new = _password(password_stdin, prompt="New password", variable="VEILML_NEW_PASSWORD", twice=True)
        client.change_password(old, new)
    if as_json:
        output.print_json({"account": client.account, "keys": keys})
        return
    output.done(f"Changed the password of {client.account}, and ended its other logins.")
    if keys:
        output.note(f"These API keys still work: {', '.join(keys)}. Revoke any that you did not make.")


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@password_option
@options.server_options()
@options.json_option
def unregister(yes: bool, password_stdin: bool, as_json: bool) -> None:
    """Delete your account for good, with its models, grants and keys. It asks for your password."""
    with options.logged_in() as client:
        account, address = client.account, client.connection.address
        if not yes:
            output.confirm(f"Delete {account} at {address}, with all its models?", default=False)
        client.delete_account(_password(password_stdin) if client.has_password() else "")
    forget_login(address, account)
    if as_json:
        output.print_json({"account": account, "server": address})
    else:
        output.done(f"Deleted {account} at {address}.")


def forget_login(address: str, account: str) -> None:
    with config.editing() as saved:
        server = saved.servers.get(address, config.Server())
        server.credentials.pop(account, None)
        if server.account == account:
            server.account = None  # to carry on as somebody else must be a choice


def _sign_in(action: Callable[["Client"], "Login"], outcome: str, as_json: bool) -> None:
    target = replace(options.target(), credential=None)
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
    if os.environ.get(options.CREDENTIAL_VARIABLE):
        output.warn(f"{options.CREDENTIAL_VARIABLE} is set, so commands use it and not this login.")
    if others := sorted(set(server.credentials) - {session.account}):
        output.note(f"Commands now act as {session.account}; add `--as {others[0]}` to act as {others[0]}.")


def _password(
    from_stdin: bool, *, prompt: str = "Password", variable: str = "VEILML_PASSWORD", twice: bool = False
) -> str:
    if not from_stdin and (given := os.environ.get(variable)):
        return given
    if sys.stdin.isatty():
        return click.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True)
    line = sys.stdin.buffer.readline(MAX_PASSWORD_LINE).decode("utf-8-sig", "surrogateescape")
    if given := line.rstrip("\r\n"):
        return given
    raise InputError(f"No {prompt.lower()} was given.", f"Pipe it to standard input, or set {variable}.")
