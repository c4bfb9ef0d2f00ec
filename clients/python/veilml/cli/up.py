"""up."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from veilml import config
from veilml.cli import options, output

if TYPE_CHECKING:
    from veilml.local.stack import LocalStack

_TITLES = {"server": "Address", "ca_file": "CA file", "state": "State and logs", "gateway": "For web pages"}


@click.command()
@click.option("--state", metavar="FOLDER", help="Keep accounts, models and keys here, not in VEILML_HOME.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The model-store's port.")
@click.option("--runners", type=click.IntRange(1, 64), default=1, metavar="N", help="How many runners.")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="URL",
    help="Let web pages of this origin classify, such as http://localhost:8000. Repeatable.",
)
@options.json_option
def up(state: str | None, port: int, runners: int, origins: tuple[str, ...], as_json: bool) -> None:
    """Run the three services on this machine, until Ctrl-C.

    They listen on loopback only, and keep their state and ports between runs. Commands in other terminals
    find them without any option.
    """
    from veilml.local.stack import local_stack

    config.load()  # settings that are damaged should fail before anything starts
    with output.working("Starting the services"):
        stack = local_stack(state or config.home() / "stack", runners, port=port, origins=origins)
    with suppress(KeyboardInterrupt), stack:
        account = _record(stack)
        for note in stack.notes:
            output.warn(note)
        facts = {"server": stack.address, "ca_file": str(stack.ca_file), "state": str(stack.state_dir)}
        if stack.gateway_url:
            facts["gateway"] = stack.gateway_url
        if as_json:
            output.print_json(facts)
        else:
            output.done("veilml is up. Ctrl-C stops it.")
            output.fields((_TITLES[name], value) for name, value in facts.items())
            output.say(f"In another terminal, run `veilml {'models' if account else 'register NAME'}`.")
        stack.wait()
    output.note("Stopped. `veilml up` brings the accounts and models back.")


def _record(stack: "LocalStack") -> str | None:
    """Make the stack the current server. Its logins follow it to another port. Gives the current account."""
    state = str(stack.state_dir)
    with config.editing() as saved:
        earlier = [address for address, server in saved.servers.items() if server.state == state]
        server = saved.servers.pop(earlier[0]) if earlier else config.Server(state=state)
        saved.servers[stack.address] = server
        return saved.make_current(stack.address, stack.ca_file).account
