"""Checks on what callers send, made before any of it reaches SQL or an error's text."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import Row

from veilml_core.errors import InputError, Reason, malformed

HOUR = 3600
DAY = 24 * HOUR
DEFAULT_PAGE = 100
MAX_PAGE = 500
MAX_VERSION = 2**31 - 1
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

AnyRow = TypeVar("AnyRow", bound=Row[*tuple[Any, ...]])


def clean_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name := name.strip()):
        hint = "Use 1 to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit."
        raise InputError(f"That is not a valid name for {what}.", hint)
    return name.lower()


def clean_text(text: str, what: str, limit: int) -> str:
    if len(text) > limit:
        raise InputError(f"{what} is longer than {limit} characters.", "Shorten it.", Reason.TOO_LARGE)
    if "\0" in text:
        raise InputError(f"{what} holds a NUL character.", "Remove it.")
    return text


def clean_version(version: int) -> int:
    if version > MAX_VERSION:
        raise InputError("The version is out of range.")
    return version


def clean_token(token: str, pattern: str) -> str:
    """A page token or an id, which is empty or something that the store once made."""
    if token and not re.fullmatch(pattern, token, re.ASCII):
        raise malformed("A page token or an id is not one that the model-store made.")
    return token


def clean_id(text: str) -> str:
    return clean_token(text, r"[0-9a-f]{1,64}")


def clean_request_id(text: str) -> str:
    if not re.fullmatch(r"[\w-]{0,64}", text, re.ASCII):
        raise malformed("A request id is up to 64 letters, digits, dashes and underscores.")
    return text


def page_size(wanted: int) -> int:
    return min(wanted or DEFAULT_PAGE, MAX_PAGE)


def split_page(
    rows: Sequence[AnyRow], size: int, token_of: Callable[[AnyRow], str]
) -> tuple[Sequence[AnyRow], str]:
    """The page and the next one's token, from a query for one row more than the size."""
    return rows[:size], token_of(rows[size - 1]) if len(rows) > size else ""


def timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e6) * 1000)
