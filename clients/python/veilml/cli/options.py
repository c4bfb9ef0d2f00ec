"""Options that several commands share, and the client that they select."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from veilml import config
from veilml.cli import output
from veilml_core.errors import Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client

Command = TypeVar("Command", bound=Callable[..., Any])

CREDENTIAL_VARIABLE = "VEILML_CREDENTIAL"
_SERVER_OPTIONS = {
    "server": ("--server", "HOST:PORT", "The model-store; by default that of the last login."),
    "ca_file": ("--ca-file", "FILE", "The certificate of the server's CA, if it is a private one."),
    "account": ("--as", "NAME", "Act as this account, not as the one that logged in last."),
}
_OF_ONE_ACCOUNT = (Reason.MODEL_NOT_FOUND, Reason.NOT_GRANTED, Reason.FORBIDDEN)


def _remember(ctx: click.Context, parameter: click.Parameter, value: Any) -> Any:
    if value:
        ctx.meta[parameter.name or ""] = value
    return value


def server_options(*, account: bool = True, hidden: bool = False) -> Callable[[Command], Command]:
    """--server, --ca-file and --as, before or after the command's name. Read them with `target`."""

    def decorate(command: Command) -> Command:
        for name, (flag, metavar, text) in reversed(_SERVER_OPTIONS.items()):
            if account or name != "account":
                command = click.option(
                    flag,
                    name,
                    metavar=metavar,
                    help=f"{text}  [env: VEILML_{name.upper()}]",
                    hidden=hidden,
                    expose_value=False,
                    callback=_remember,
                )(command)
        return command

    return decorate


def json_option(command: Command) -> Command:
    def remember(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
        ctx.meta["json"] = value
        return value

    return click.option("--json", "as_json", is_flag=True, callback=remember, help="Print JSON.")(command)


def chosen(name: str) -> str | None:
    """The `server`, `ca_file` or `account` that an option or the environment names."""
    return click.get_current_context().meta.get(name) or os.environ.get(f"VEILML_{name.upper()}") or None


def target(account: str | None = None) -> config.Target:
    """The saved login, or VEILML_CREDENTIAL unless the command line names an account."""
    saved = config.resolve(chosen("server"), chosen("ca_file"), account or chosen("account"))
    if not account and (credential := given_credential()):
        return replace(saved, account=None, credential=credential)
    return saved


def given_credential() -> str | None:
    if click.get_current_context().meta.get("account"):
        return None
    return os.environ.get(CREDENTIAL_VARIABLE, "").strip() or None


def open_client(target: config.Target) -> "Client":
    from veilml.client import connect

    address = target.required_address()
    client = connect(address, target.ca_file, account=target.account, credential=target.credential)
    client.connection.on_wait = lambda error: output.note(f"{error.message} Still trying; Ctrl-C stops.")
    return client


@contextmanager
def logged_in(account: str | None = None) -> Iterator["Client"]:
    """The selected login's client. Its errors learn what the command line knows about the fix."""
    selected = target(account)
    with open_client(selected) as client:
        if selected.credential is None:
            name, who = selected.account or "NAME", f" as {selected.account}" if selected.account else ""
            hint = f"Run `veilml login {name}`, or `veilml register {name}` for a new account."
            raise VeilError(Reason.NOT_LOGGED_IN, f"You are not logged in{who} at {selected.address}.", hint)
        try:
            yield client
        except VeilError as error:
            error.hint = _better_hint(error, selected)
            raise


def _better_hint(error: VeilError, selected: config.Target) -> str:
    if selected.account is None:
        about_credential = error.reason in (Reason.NOT_LOGGED_IN, Reason.LOGIN_EXPIRED, Reason.FORBIDDEN)
        return f"{error.hint} This command used {CREDENTIAL_VARIABLE}." if about_credential else error.hint
    if error.reason in (Reason.NOT_LOGGED_IN, Reason.LOGIN_EXPIRED):
        return f"Log in again with `veilml login {selected.account}`."
    server = config.load().servers.get(selected.address or "", config.Server())
    others = sorted(set(server.credentials) - {selected.account})
    if error.reason in _OF_ONE_ACCOUNT and others:
        return f"{error.hint} You are acting as {selected.account}; `--as {others[0]}` would switch.".strip()
    return error.hint
