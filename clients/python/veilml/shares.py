"""A user's share of a model: the masked table that it decrypts once, and may keep on disk."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilml.token import Token
from veilml_common.files import write_atomically
from veilml_core.ring import Elements, ring
from veilml_core.sealed_model import SHARE_ID_BYTES, outline
from veilml_core.sealed_schema import token_sealer
from veilml_core.sealing import BrokenSealError
from veilml_core.shape import Shape
from veilml_core.symmetric import digest

KEPT_VERSIONS = 4
SMALLEST_KEPT_BYTES = 8 << 10  # a smaller table decrypts in less time than a file takes to write
_FILE_VERSION = 1
_LENGTH_BYTES = 4


@dataclass(frozen=True, repr=False)
class Share:
    """One account's share of one version. Without the runner's half, the table is uniformly random."""

    id: bytes
    version: int
    shape: Shape
    schema_json: bytes
    table: Elements  # W + M1, as [lines, columns], with each column contiguous


class ShareFolder:
    """One holder's shares under one token, sealed under that token.

    It is only a cache: a file that cannot be read or written costs a download, and is never an error.
    `holder` tells apart the accounts on a machine, so that the cloud cannot link them by their shares' ids.
    """

    def __init__(self, root: str | os.PathLike[str], token: Token, holder: str) -> None:
        name = digest("share-folder", holder.encode(), token.key.public.to_bytes())[:16].hex()
        self._folder = Path(root).expanduser() / name
        self._sealer = token_sealer(token.key, "share-key")

    def ids(self) -> list[bytes]:
        return [bytes.fromhex(path.stem) for path in self._newest_first()[:KEPT_VERSIONS]]

    def load(self, share_id: bytes, version: int, shape: Shape) -> Share | None:
        try:
            data = self._sealer.open(self._path(share_id).read_bytes(), _purpose(share_id, version, shape))
        except (OSError, BrokenSealError):
            return None
        table_start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "big")
        by_class = np.frombuffer(data[table_start:], ring(shape.width).dtype)
        table = by_class.reshape(shape.columns, shape.lines).T
        return Share(share_id, version, shape, data[_LENGTH_BYTES:table_start], table)

    def save(self, share: Share) -> None:
        if share.table.nbytes < SMALLEST_KEPT_BYTES or len(share.id) != SHARE_ID_BYTES:
            return
        length = len(share.schema_json).to_bytes(_LENGTH_BYTES, "big")
        data = length + share.schema_json + share.table.T.tobytes()
        sealed = self._sealer.seal(data, _purpose(share.id, share.version, share.shape))
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(share.id), sealed)
            for path in self._newest_first()[KEPT_VERSIONS:]:
                path.unlink()

    def _path(self, share_id: bytes) -> Path:
        return self._folder / f"{share_id.hex()}.share"

    def _newest_first(self) -> list[Path]:
        try:
            paths = self._folder.glob("[0-9a-f]" * 2 * SHARE_ID_BYTES + ".share")
            return sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True)
        except OSError:
            return []


def _purpose(share_id: bytes, version: int, shape: Shape) -> bytes:
    return digest(f"share-file-{_FILE_VERSION}", share_id, outline(version, shape))
