"""console."""

import os
import sys
import threading
import webbrowser
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

import click

from veilml import config
from veilml.cli import options, output

if TYPE_CHECKING:
    from veilml.console.workspace import Hub


@click.command()
@click.option("--demo", is_flag=True, help="Start a temporary stack, with iris and wine published.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@options.server_options()
@options.json_option
def console(demo: bool, port: int, no_browser: bool, as_json: bool) -> None:
    """Serve the web console from this machine, until Ctrl-C.

    It listens on loopback only. Tokens, rows and all cryptography stay here.
    """
    with ExitStack() as held:
        with output.working("Starting the demo's services" if demo else "Starting the console"):
            from veilml.console.app import Console

            server = Console(_demo_hub(held) if demo else _hub(held), port)
        if as_json:
            output.print_json({"url": server.guard.link()})
        else:
            output.done("The console is running. Ctrl-C stops it.")
            output.say(f"  {server.guard.link()}")
            output.note("The link is a secret: whoever has it on this machine can act as you.")
        if not no_browser and sys.stdout.isatty():
            threading.Thread(target=_open_browser, args=(server.guard.link(once=True),), daemon=True).start()
        server.run()
    output.note("Stopped.")


def _open_browser(link: str) -> None:
    # Without a screen, Python would start a text browser over this terminal.
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
        webbrowser.open(link)


def _hub(held: ExitStack) -> "Hub":
    from veilml.client import connect
    from veilml.console.workspace import Hub

    # Asked anew for each login form, so that a later `veilml up` is found.
    resolve = partial(config.resolve, *map(options.chosen, ("server", "ca_file", "account")))
    hub, target = held.enter_context(closing(Hub(resolve, config.home()))), resolve()
    if target.address and target.credential:
        client = connect(target.address, target.ca_file, account=target.account, credential=target.credential)
        hub.first = hub.adopt(client)
    return hub


def _demo_hub(held: ExitStack) -> "Hub":
    from veilml.console.demo import furnish
    from veilml.console.workspace import Hub
    from veilml.local.pair import local_pair

    pair = held.enter_context(local_pair())
    stack = pair.stacks[0]
    hub = held.enter_context(closing(Hub(lambda: config.Target(stack.address, str(stack.ca_file)), None)))
    furnish(hub, pair)
    return hub
