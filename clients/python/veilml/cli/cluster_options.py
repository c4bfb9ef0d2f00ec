"""What the cluster commands have in common: a login at each of two servers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import options

if TYPE_CHECKING:
    from veilml.clustering.client import ClusterClient

Command = Callable[..., Any]


def both_servers(command: Command) -> Command:
    text = "The second model-store; by default your other login's.  [env: VEILML_PEER]"
    peer = click.option("--peer", metavar="HOST:PORT", envvar="VEILML_PEER", help=text)
    return options.server_options()(peer(options.json_option(command)))


@contextmanager
def cluster_client(peer: str | None) -> Iterator["ClusterClient"]:
    from veilml import config
    from veilml.clustering.client import ClusterClient
    from veilml.clustering.logins import second_login

    with options.logged_in() as first:
        several = peer is None and len(config.load().servers) > 2
        hinted = [known.address.lower() for known in first.connection.describe().peers] if several else []
        with options.open_client(second_login(options.target(), peer, hinted)) as second:
            yield ClusterClient(first, second)
