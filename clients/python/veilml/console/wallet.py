"""One account's tokens. Those that it is given stay in memory; those that it makes are also on disk."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from veilml.classifier import Classifier
from veilml.client import Client
from veilml.records import ModelDetails, ModelInfo
from veilml.token import Token
from veilml_core.errors import InputError, Reason, VeilError

OPENS_NOTHING = (Reason.MODEL_NOT_FOUND, Reason.WRONG_TOKEN)


@dataclass(eq=False, repr=False)
class Held:
    token: Token
    path: Path | None = None
    examples: dict[str, list[str]] = field(default_factory=dict)  # rows to try, by caption
    lock: threading.Lock = field(default_factory=threading.Lock)
    _seen: dict[int, ModelDetails] = field(default_factory=dict)  # by version, the latest seen last
    _warm: tuple[Client, int, Classifier] | None = None

    @property
    def key_id(self) -> str:
        return self.token.key.public.key_id

    @property
    def model(self) -> str:
        return f"{self.token.owner}/{self.token.name}"

    def details(self, client: Client, version: int | None = None) -> ModelDetails:
        """By default, the newest version that this token opens."""
        details = client.model(self.model, version, self.token)
        earlier = self._seen.pop(details.info.version, None)
        if earlier and not details.schema_json:
            # The grant has just ended. The form stays, and sending it says why it is refused.
            details = replace(details, schema_json=earlier.schema_json)
        self._seen[details.info.version] = details
        return details

    def last_seen(self, version: int | None = None) -> ModelDetails | None:
        return self._seen.get(version) if version else next(reversed(self._seen.values()), None)

    @property
    def newest_seen(self) -> int:
        return max(self._seen, default=0)

    def classifier(self, client: Client, version: int) -> Classifier:
        """One that keeps its session from row to row. Hold `lock` while using it."""
        if self._warm is None or self._warm[:2] != (client, version):
            self._warm = client, version, client.classifier(self.token, version=version)
        return self._warm[2]


class Wallet:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, Held] = {}
        for path in folder.glob("*.token"):
            with suppress(VeilError):  # a damaged file stays, and its model shows as lacking a token
                self.add(Token.load(path)).path = path

    def all(self) -> list[Held]:
        return sorted(self._held.values(), key=lambda held: held.model)

    def get(self, key_id: str) -> Held | None:
        return self._held.get(key_id)

    def newest_for(self, versions: Sequence[ModelInfo]) -> tuple[Held, ModelInfo] | None:
        """The first of these versions for which a token is held."""
        return next(((held, info) for info in versions if (held := self.get(info.key_id))), None)

    def add(self, token: Token) -> Held:
        return self._held.setdefault(token.key.public.key_id, Held(token))

    def forget(self, held: Held) -> None:
        """Its file, if it has one, stays."""
        self._held.pop(held.key_id, None)

    def discard(self, held: Held) -> None:
        """Remove a token with which nothing was ever published."""
        self.forget(held)
        if held.path:
            held.path.unlink(missing_ok=True)

    def make(self, owner: str, name: str) -> Held:
        """A new token, on disk before anything is encrypted with it."""
        held = Held(Token.generate(owner, name))
        try:
            for folder in (*reversed(self._folder.parents), self._folder):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            hint = "Set VEILML_HOME to a folder that you can write."
            raise InputError(f"Cannot keep the token in {self._folder}: {error.strerror}.", hint) from None
        held.path = self._folder / file_name(f"{name}.{held.key_id[:12]}.token")
        held.token.save(held.path)
        return self._held.setdefault(held.key_id, held)


def file_name(text: str) -> str:
    """Names come from a server, and must not lead out of the folder."""
    return "".join(c if c.isalnum() or c in "._-" else "-" for c in text).lstrip(".")[-200:] or "-"
