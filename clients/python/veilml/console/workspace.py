"""What the console holds while it runs."""

import hmac
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilml import config
from veilml.client import Client
from veilml.clustering.receipts import Receipts
from veilml.console.budgets import Budgets
from veilml.console.forms import Unsent
from veilml.console.tasks import Tasks
from veilml.console.uploads import Upload, Uploads
from veilml.console.wallet import Wallet, file_name
from veilml.records import SignOn


class Workspace:
    """One account's login, tokens, files and work. It outlasts any tab."""

    def __init__(self, client: Client, tokens: Path, scratch: Path) -> None:
        self.client = client
        self.second: Client | None = None  # at the other server of a clustering job
        self.login_has_ended = self.second_has_ended = False
        self.unsent: Unsent | None = None  # until the person has logged in again
        self._password_key, self._password_mark = os.urandom(32), b""
        self.address, self.account = client.connection.address, client.account
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.wallet = Wallet(tokens / file_name(self.account))
        self.uploads = Uploads(self.folder)
        self.tasks = Tasks()
        self.budgets = Budgets()
        self.joined: dict[str, tuple[Upload, dict[str, Any]]] = {}  # each job's rows, and how to read them
        self.results: dict[str, Any] = {}  # by the job's id, or for a saved one by its upload's

    @property
    def name(self) -> str:
        return f"{self.account}@{self.address}"

    @property
    def clients(self) -> list[Client]:
        return [self.client, self.second] if self.second else [self.client]

    def note_password(self, password: str) -> None:
        """Only so that it is never sent to the second server too."""
        self._password_mark = self._mark(password)

    def is_password(self, password: str) -> bool:
        return self._mark(password) == self._password_mark

    def _mark(self, password: str) -> bytes:
        return hmac.digest(self._password_key, password.encode(), "sha256")

    def close(self) -> None:
        self.tasks.close()
        for client in self.clients:
            client.close()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True, repr=False)
class PendingSignOn:
    """`second_of` is the account whose second server it is for, if it is."""

    client: Client
    sign_on: SignOn
    second_of: Workspace | None


class Hub:
    """`target` says which stack a login form offers. `first` is the account that a new browser gets.

    Tokens and receipts are kept in `home`, or without one in the temporary folder.
    """

    def __init__(self, target: Callable[[], config.Target], home: Path | None) -> None:
        self.target = target
        self.scratch = Path(tempfile.mkdtemp(prefix="veilml-console-"))
        self._tokens = (home or self.scratch) / "tokens"
        self.receipts = Receipts((home or self.scratch) / "receipts")
        self.workspaces: dict[str, Workspace] = {}
        self.first: Workspace | None = None
        self.samples: dict[str, Path] = {}  # the demo's tables
        self.demo_peer: config.Target | None = None

    def adopt(self, client: Client) -> Workspace:
        """Logging in again finds everything as it was."""
        if known := self.workspaces.get(f"{client.account}@{client.connection.address}"):
            known.client, known.login_has_ended = client, False
            return known
        workspace = Workspace(client, self._tokens, self.scratch)
        return self.workspaces.setdefault(workspace.name, workspace)

    def drop(self, workspace: Workspace) -> None:
        self.workspaces.pop(workspace.name, None)
        if self.first is workspace:
            self.first = None
        workspace.close()

    def close(self) -> None:
        try:
            for workspace in list(self.workspaces.values()):
                self.drop(workspace)
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
