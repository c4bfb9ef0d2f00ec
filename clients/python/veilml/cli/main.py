"""The table of commands, and the one place where an error becomes a message and an exit status."""

import os
import signal
import sys
from difflib import get_close_matches
from importlib import import_module
from itertools import pairwise
from typing import NoReturn

import click

from veilml.cli import output
from veilml.cli.options import server_options
from veilml_core.errors import InputError, VeilError
from veilml_core.redaction import holds_private_key, redact

# By heading: each command's name, its module (where it is a function of that name), and its summary.
SECTIONS = {
    "Get started": {
        "demo": ("demo", "Publish a model and classify with it, on a temporary stack."),
        "up": ("up", "Run the services on this machine."),
        "console": ("console", "Do it all in a browser, from this machine."),
        "doctor": ("doctor", "Find what is unreachable or misconfigured."),
    },
    "Accounts": {
        "register": ("accounts", "Make an account, and log in."),
        "login": ("accounts", "Log in."),
        "logout": ("accounts", "End a login."),
        "password": ("accounts", "Change your password."),
        "logins": ("credentials", "List and end your logins."),
        "keys": ("credentials", "Make, list and revoke API keys for programs."),
        "unregister": ("accounts", "Delete your account."),
    },
    "Own a model": {
        "train": ("training", "Fit a naive Bayes or logistic model to a table."),
        "evaluate": ("training", "Cross-validate, in the clear and encrypted."),
        "publish": ("publish", "Encrypt a model and upload it."),
        "grant": ("selling", "Let a user classify a number of rows."),
        "revoke": ("selling", "End a user's grant."),
        "listing": ("selling", "Show a model to everyone, or only to its grantees."),
        "usage": ("selling", "Show the rows classified by day, or export them as CSV."),
        "audit": ("catalogue", "Show what happened to your models, or to your account."),
        "delete": ("catalogue", "Delete a model, or one version."),
    },
    "Use a model": {
        "models": ("catalogue", "List the catalogue, or show one model."),
        "classify": ("classify", "Label rows that the cloud cannot read."),
    },
    "Pool rows": {
        "cluster": ("cluster", "Run k-means with other owners, on two servers that cannot read the rows."),
    },
}
COMMANDS = {name: module for section in SECTIONS.values() for name, (module, _) in section.items()}
SYNONYMS = {"predict": "classify", "fit": "train", "list": "models", "ls": "models", "start": "up"}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a token's text in the wrong place, where it would be printed or sent to the cloud."""
        for before, argument in pairwise(["", *args]):
            if holds_private_key(argument) and before != "--token" and not argument.startswith("--token="):
                ctx.fail('An argument holds a token. Its text belongs only in quotes: --token "$(cat FILE)".')
        return super().parse_args(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return getattr(import_module(f"veilml.cli.{COMMANDS[cmd_name]}"), cmd_name)
        if ctx.resilient_parsing:
            return None
        close = get_close_matches(cmd_name.lower(), [*COMMANDS, *SYNONYMS], n=1)
        guess = f" Did you mean `veilml {SYNONYMS.get(close[0], close[0])}`?" if close else ""
        ctx.fail(f"There is no command {cmd_name!r}.{guess}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except (KeyboardInterrupt, click.Abort):
            output.note()  # the terminal has echoed ^C
            output.note("Stopped.")
            ctx.exit(130)
        except click.UsageError as error:
            if (safe := redact(error.format_message())) != error.format_message():  # it quotes an argument
                raise click.UsageError(safe, error.ctx) from None
            raise
        except BrokenPipeError:
            _drop_stdout()
            ctx.exit(141)
        except OSError as error:
            if error.filename is None:
                _drop_stdout()
            _fail(InputError(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}."))
        except UnicodeEncodeError:
            _fail(InputError("An argument is not valid text.", "Set the terminal's encoding to UTF-8."))
        except MemoryError:
            _fail(InputError("This machine ran out of memory.", "Use a smaller file or model."))
        except VeilError as error:
            _fail(error)


def _fail(error: VeilError) -> NoReturn:
    output.failure(error)
    sys.exit(1)


def _drop_stdout() -> None:
    """Python flushes it once more at exit, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Run `veilml COMMAND --help` for a command's options.",
)
@click.version_option(package_name="veilml", message="%(package)s %(version)s")
@server_options(hidden=True)
def veilml() -> None:
    """Machine learning on data that the server cannot read."""


def main() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its failures reach the user as errors, with a fix
    for name in ("SIGTERM", "SIGHUP"):  # like Ctrl-C, so that stacks stop and partial files go
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    veilml(prog_name="veilml")
