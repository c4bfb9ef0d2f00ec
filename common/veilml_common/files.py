"""Files that appear whole and durable, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

OWNER_ONLY = 0o600


@contextmanager
def atomic_file(
    path: str | os.PathLike[str],
    *,
    text: bool = False,
    overwrite: bool = True,
    permissions: int = OWNER_ONLY,
    partial: Path | None = None,
) -> Iterator[IO[Any]]:
    """A file that takes the name `path` at the end of the block, once its bytes are on disk.

    Until then it has a hidden name, and a failure removes it. With `partial` it has that name instead,
    and a failure leaves it there. Without `overwrite`, a file already at `path` raises FileExistsError.
    """
    target = Path(path)
    draft = partial or target.parent / f".veilml-{secrets.token_hex(8)}"
    mode, encoding = ("x", "utf-8") if text else ("xb", None)
    try:
        with open(
            draft, mode, encoding=encoding, opener=lambda name, flags: os.open(name, flags, permissions)
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(draft, target)
    finally:
        if partial is None:
            draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def write_atomically(path: str | os.PathLike[str], data: bytes, *, overwrite: bool = True) -> None:
    """Write a file that only its owner can read."""
    with atomic_file(path, overwrite=overwrite) as file:
        file.write(data)


def _sync_folder(folder: Path) -> None:
    """Make a new name durable. Windows and some network file systems offer no way to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
