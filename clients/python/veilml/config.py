"""The command line's memory of servers and logins: one JSON file that only its user can read."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import click

from veilml_common.files import write_atomically
from veilml_core.errors import InputError, Reason, VeilError

VERSION = 1


@dataclass
class Server:
    ca_file: str | None = None
    state: str | None = None  # the folder of a stack that `veilml up` runs on this machine
    account: str | None = None  # of the last login
    credentials: dict[str, str] = field(default_factory=dict, repr=False)  # by account


@dataclass
class Config:
    server: str | None = None  # the address of the last login, or of the last `veilml up`
    servers: dict[str, Server] = field(default_factory=dict)

    def make_current(self, address: str, ca_file: str | os.PathLike[str] | None) -> Server:
        self.server = address
        server = self.servers.setdefault(address, Server())
        server.ca_file = None if ca_file is None else os.path.abspath(ca_file)
        return server


def home() -> Path:
    return Path(os.environ.get("VEILML_HOME") or click.get_app_dir("veilml")).expanduser()


def config_path() -> Path:
    return home() / "config.json"


def load() -> Config:
    path = config_path()
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            raise InputError(f"{path} comes from a newer veilml.", reason=Reason.UNSUPPORTED_VERSION)
        config = Config(fields["server"], {name: Server(**s) for name, s in fields["servers"].items()})
        texts = [config.server]
        for server in config.servers.values():
            texts += [server.ca_file, server.state, server.account, *server.credentials.values()]
        if not all(isinstance(text, str | None) for text in texts):
            raise TypeError
        return config
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise _unusable(error) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is damaged.", "Delete it, and log in again.") from None


@contextmanager
def editing() -> Iterator[Config]:
    """Change the file whole or not at all, and lose no change that another process makes meanwhile."""
    from filelock import FileLock  # most commands only read, and need not load it

    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home() / "config.lock"):
            yield (config := load())
            fields = {"version": VERSION} | asdict(config)
            write_atomically(config_path(), json.dumps(fields, indent=2).encode())
    except OSError as error:
        raise _unusable(error) from None


def _unusable(error: OSError) -> InputError:
    hint = "Set VEILML_HOME to a folder that you can write."
    return InputError(f"Cannot keep settings in {home()}: {error.strerror}.", hint)


@dataclass(frozen=True)
class Target:
    """The server and the login that a command is to use."""

    address: str | None
    ca_file: str | None = None
    account: str | None = None
    credential: str | None = field(default=None, repr=False)
    state: str | None = None

    def required_address(self) -> str:
        if self.address is None:
            hint = "Run `veilml up` in another terminal, or name a deployed one with --server HOST:PORT."
            raise VeilError(Reason.UNREACHABLE, "No server is configured.", hint)
        return self.address


def resolve(address: str | None = None, ca_file: str | None = None, account: str | None = None) -> Target:
    """Fill in whatever is not given from the last login."""
    from veilml.connection import normal_address

    config = load()
    account = account and account.lower()
    address = normal_address(address) if address else config.server
    server = config.servers.get(address or "", Server())
    account = account or server.account
    credential = server.credentials.get(account or "")
    return Target(address, ca_file or server.ca_file, account, credential, server.state)
