"""The token: the private key that an owner hands to users, outside the cloud."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from veilml.paths import path_in_errors
from veilml_common.concurrency import parallel_map
from veilml_common.files import write_atomically
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.paillier import DEFAULT_BITS, PrivateKey
from veilml_core.sealed_schema import open_schema
from veilml_core.shape import Shape
from veilml_core.symmetric import digest

FORMAT = "veilml-token"
VERSION = 1
MAX_BYTES = 1 << 16


def is_token_text(text: str) -> bool:
    """Whether text that was given for a token is meant as its contents, even damaged, and not as a path."""
    return ("{" in text or "p_order" in text) and '"' in text and not os.path.exists(text)


@dataclass(frozen=True)
class Token:
    owner: str
    name: str
    key: PrivateKey = field(repr=False)

    @classmethod
    def generate(cls, owner: str, name: str, bits: int = DEFAULT_BITS) -> "Token":
        return cls(owner, name, PrivateKey.generate(bits, fast=True, mapper=parallel_map))

    def export_secret(self) -> bytes:
        """The contents of a token file."""
        fields = {"format": FORMAT, "version": VERSION, "owner": self.owner, "name": self.name}
        fields |= {"key": self.key.export_secret(), "checksum": self._checksum()}
        return json.dumps(fields, indent=2).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> "Token":
        try:
            fields = json.loads(data[:MAX_BYTES])
            newer = fields["format"] == FORMAT and fields["version"] > VERSION
            if not newer:
                token = cls(fields["owner"], fields["name"], PrivateKey.import_secret(fields["key"]))
                if (fields["format"], fields["checksum"]) != (FORMAT, token._checksum()):
                    raise ValueError
                return token
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, VeilError):
            raise InputError("The token is damaged, or is no token.", reason=Reason.DAMAGED_TOKEN) from None
        raise InputError("The token comes from a newer veilml.", reason=Reason.UNSUPPORTED_VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Token":
        """Read a token file. The text of one, as a secret manager would hold it, is taken too."""
        if isinstance(path, str) and is_token_text(path):
            return cls.from_bytes(path.encode(errors="replace"))
        try:
            with open(path, "rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES))
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", None) or "It is not a path"
            name, hint = path_in_errors(path, "given"), "Give a token file's path, or its whole text."
            raise InputError(f"Cannot read the token {name}: {problem}.", hint) from None

    @classmethod
    def of(cls, source: "Token | bytes | str | os.PathLike[str]") -> "Token":
        """From a token, the contents of its file, or the file's path."""
        if isinstance(source, bytes):
            return cls.from_bytes(source)
        if not isinstance(source, Token | str | os.PathLike):
            raise InputError(f"A token is a Token, a path or a file's text, not a {type(source).__name__}.")
        return source if isinstance(source, Token) else cls.load(source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Token.from_bytes, (self.export_secret(),)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. A lost token is a lost model, so replace nothing."""
        target = Path(path)
        try:
            if target.exists() and target.stat().st_size:
                if target.read_bytes() == self.export_secret():
                    return
                raise InputError(
                    f"{path} already holds something else.", "Choose another file for the token."
                )
            write_atomically(target, self.export_secret())
        except OSError as error:
            raise InputError(
                f"Cannot write the token {path_in_errors(path, 'given')}: {error.strerror}."
            ) from None

    def open_schema(self, stored: bytes, version: int, shape: Shape) -> bytes:
        """The JSON of the schema that the cloud stores for one version of this token's model."""
        return open_schema(stored, self.key, self.owner, self.name, version, shape)

    def _checksum(self) -> str:
        parts = (self.owner, self.name, *self.key.export_secret().values())
        return digest("token", *(part.encode() for part in parts))[:8].hex()
