"""Two peered deployments on this machine, for trials and tests."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from veilml.clustering.client import ClusterClient
from veilml.local.processes import as_variables
from veilml.local.stack import LocalStack

NAMES = ("north", "south")


def local_pair(
    state_dir: str | os.PathLike[str] | None = None,
    runners: int = 1,
    *,
    settings: Mapping[str, object] | None = None,
) -> "LocalPair":
    """Start two peered stacks on free loopback ports. Use the result in a `with` block, or close it.

    The arguments are those of `local_stack`, for each. One machine holds both shares, so it keeps no secret.
    """
    pair = LocalPair(state_dir, runners, settings)
    pair.start()
    return pair


class LocalPair:
    """`stacks` are the deployments "north", whose runners lead, and "south". `start` starts them."""

    def __init__(
        self,
        state_dir: str | os.PathLike[str] | None = None,
        runners: int = 1,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        def prepare(name: str) -> LocalStack:
            folder = None if state_dir is None else Path(state_dir, name)
            stack = LocalStack(folder, runners, redis=runners > 1, settings=settings)
            return cleanup.enter_context(stack)

        with ExitStack() as cleanup, ThreadPoolExecutor(2) as pool:
            self.stacks = tuple(pool.map(prepare, NAMES))
            self._peer()
            self._cleanup = cleanup.pop_all()

    def start(self) -> None:
        try:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(LocalStack.start, self.stacks))
        except BaseException:
            self.close()
            raise

    def register(self, name: str) -> ClusterClient:
        """A client that is logged in to a new account at each server."""
        with ThreadPoolExecutor(2) as pool:
            return ClusterClient(*pool.map(lambda stack: stack.register(name), self.stacks))

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _peer(self) -> None:
        listeners = [
            {name: stack.reserve_address(f"{name}-peer") for name in stack.processes if "runner" in name}
            for stack in self.stacks
        ]
        for side, stack in enumerate(self.stacks):
            peer, other = NAMES[1 - side], self.stacks[1 - side]
            (trusted := stack.state_dir / "peers").mkdir(exist_ok=True)
            shutil.copyfile(other.ca_file, trusted / f"{peer}.crt")
            store = {"deployment_name": NAMES[side], "peers": f"{peer}={other.address}"}
            stack.processes["model-store"].environment |= as_variables(store)
            peer_runners = ",".join(f"{peer}={address}" for address in listeners[1 - side].values())
            for name, address in listeners[side].items():
                runner = {"peer_listen": address, "peer_runners": peer_runners, "peer_ca_dir": trusted}
                stack.processes[name].environment |= as_variables(runner)
