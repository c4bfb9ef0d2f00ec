"""Calls that one service makes to another while a user waits."""

from collections.abc import Iterator
from contextlib import contextmanager

from veilml_common.transport.status import translated
from veilml_core.errors import Reason, VeilError


@contextmanager
def calling(service: str) -> Iterator[None]:
    """Raise a VeilError for a call that fails. A stalled service counts as unreachable, which users retry."""
    try:
        with translated(service):
            yield
    except VeilError as error:
        if error.reason is Reason.TIMED_OUT:
            raise VeilError(Reason.UNREACHABLE, error.message) from None
        raise
