"""Settings of glibc's allocator that keep a service with many threads small."""

import ctypes
import platform

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def share_heaps() -> None:
    """glibc gives threads eight heaps a core, and each keeps the large blocks that were freed in it."""
    _mallopt(_M_ARENA_MAX, 1)


def return_large_blocks() -> None:
    """For a service that meets large messages only now and then, and need not keep their memory."""
    _mallopt(_M_MMAP_THRESHOLD, 1 << 20)


def _mallopt(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
