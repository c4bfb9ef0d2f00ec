"""The key file: the key-holder's Paillier keys, and the key that seals sessions."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from veilml_common.concurrency import parallel_map
from veilml_common.files import write_atomically
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.paillier import PrivateKey

FORMAT = "veilml-keys"
VERSION = 1


@dataclass(frozen=True)
class Keyset:
    keys: tuple[PrivateKey, ...]  # the primary first
    sealing_key: bytes = field(repr=False)
    abandoned: tuple[str, ...] = ()  # ids of lost keys that the operator has given up

    @classmethod
    def generate(cls) -> "Keyset":
        return cls((PrivateKey.generate(mapper=parallel_map),), os.urandom(32))

    @classmethod
    def parse(cls, data: bytes) -> "Keyset":
        damaged = VeilError(Reason.KEY_LOST, "The key-holder's key file is damaged.")
        try:
            fields = json.loads(data)
            if fields["format"] != FORMAT:
                raise damaged
            if fields["version"] > VERSION:
                raise VeilError(Reason.UNSUPPORTED_VERSION, "The key file is of a newer release.", "Upgrade.")
            keys = tuple(PrivateKey.import_secret(key) for key in fields["keys"])
            keyset = cls(keys, bytes.fromhex(fields["sealing_key"]), tuple(map(str, fields["abandoned"])))
            ids_match = [key.public.key_id for key in keys] == [key["id"] for key in fields["keys"]]
        except (ValueError, KeyError, TypeError):
            raise damaged from None
        except VeilError as error:
            raise damaged if error.reason is Reason.WEAK_KEY else error from None
        if not keys or not ids_match or len(keyset.sealing_key) != 32:
            raise damaged
        return keyset

    def save(self, path: Path, *, overwrite: bool) -> None:
        fields = {
            "format": FORMAT,
            "version": VERSION,
            "keys": [{"id": key.public.key_id, **key.export_secret()} for key in self.keys],
            "sealing_key": self.sealing_key.hex(),
            "abandoned": self.abandoned,
        }
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, json.dumps(fields, indent=1).encode(), overwrite=overwrite)


def rotate(path: Path, *, create: bool = False, abandon: Sequence[str] = (), sealing: bool = False) -> Keyset:
    """Put a new primary key before the others in the file."""
    from filelock import FileLock  # a running key-holder need not load it

    if not create and not path.exists():
        raise InputError(f"There is no key file at {path}.", "Set VEILML_KEY_FILE, or pass --create.")
    fresh = Keyset.generate()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{path}.lock", mode=0o600):  # of two rotations at once, one would lose its key
        exists = path.exists()
        old = Keyset.parse(path.read_bytes()) if exists else Keyset((), fresh.sealing_key)
        if kept := {key.public.key_id for key in old.keys}.intersection(abandon):
            raise InputError(f"The key {min(kept)} is not lost: it is in {path}.")
        sealing_key = fresh.sealing_key if sealing else old.sealing_key
        keyset = Keyset((*fresh.keys, *old.keys), sealing_key, (*old.abandoned, *abandon))
        keyset.save(path, overwrite=exists)
    return keyset
