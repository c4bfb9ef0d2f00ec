"""The disk under a SQLite database: uploads leave some of it free, and a spare file holds some more.

Deleting takes space before it gives any back. So when something else has filled the disk, the spare file
goes, and owners can still delete.
"""

import os
import shutil
from pathlib import Path

from veilml_common.files import write_atomically
from veilml_core.errors import Reason, VeilError

RESERVED_BYTES = 32 << 20


def disk_full() -> VeilError:
    return VeilError(Reason.STORAGE_FULL, "The model-store's disk is full.")


class Disk:
    def __init__(self, database_file: Path) -> None:
        self._spare = database_file.with_name(f".{database_file.name}.spare")

    def require(self, size: int) -> None:
        """Refuse so many bytes if budgets, which need writes too, would be left without space."""
        if self._headroom()[0] < size:
            raise disk_full()

    def keep_spare(self) -> None:
        headroom, reserved = self._headroom()
        if headroom > reserved and not self._spare.exists():
            write_atomically(self._spare, os.urandom(reserved // 4))  # zeros might be compressed away

    def release_spare(self) -> bool:
        """Whether this freed any space on a disk that has run out of it."""
        if self._headroom()[0] > 0 or not self._spare.exists():
            return False
        self._spare.unlink(missing_ok=True)
        return True

    def _headroom(self) -> tuple[int, int]:
        """The free bytes beyond those that are reserved, and how many are reserved."""
        usage = shutil.disk_usage(self._spare.parent)
        reserved = min(RESERVED_BYTES, usage.total // 8)
        return usage.free - reserved, reserved
