"""Lets Numba use the compiled kernels that an image ships, although its root is read-only.

Numba reads only a cache that it can also write. The image names this class in NUMBA_CACHE_LOCATOR_CLASSES.
"""

from contextlib import suppress
from pathlib import Path

from numba.core.caching import UserProvidedCacheLocator


class ShippedCacheLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """The cache in NUMBA_CACHE_DIR, which starts as links to the files beside the source."""

    def ensure_cache_path(self) -> None:
        super().ensure_cache_path()
        for shipped in Path(self._py_file).with_name("__pycache__").glob("*.nb[ic]"):
            with suppress(FileExistsError):
                Path(self.get_cache_path(), shipped.name).symlink_to(shipped)
