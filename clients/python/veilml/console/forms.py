"""What was typed into a form, and what is wrong with it, field by field."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from werkzeug.datastructures import MultiDict

from veilml.tables.dates import date_readings, day_number
from veilml.tables.notation import Notation
from veilml_core.errors import InputError, Reason, VeilError

WHOLE_FORM = ""
READING = ("no_header", "names", "separator", "decimal", "date_order", "encoding", "sheet")


class FieldError(InputError):
    def __init__(self, field: str, message: str, hint: str | None = "", reason: Reason = Reason.BAD_INPUT):
        super().__init__(message, hint, reason)
        self.field = field


@contextmanager
def blame(field: str, *reasons: Reason) -> Iterator[None]:
    """Put errors with these reasons, by default all bad input, beside `field`."""
    try:
        yield
    except VeilError as error:
        guilty = error.reason in reasons if reasons else isinstance(error, InputError)
        if isinstance(error, FieldError) or not guilty:
            raise
        raise FieldError(field, error.message, error.hint, error.reason) from None


def fingerprint(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


def typed_number(text: str) -> float | None:
    """Spelt in any way that a table may spell it."""
    return Notation().number(text)


def typed_range(
    name: str, low_text: str, high_text: str, *, may_be_equal: bool = False
) -> tuple[float, float]:
    low, high = (
        day_number(text) if date_readings(text) else typed_number(text) for text in (low_text, high_text)
    )
    if low is None or high is None or low > high or (low == high and not may_be_equal):
        raise FieldError("ranges", f"Give {name} two plain numbers, the lower one first.")
    return low, high


class Form:
    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self.values: MultiDict[str, str] = MultiDict(values)
        self.errors: dict[str, VeilError] = {}

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def lines(self, name: str) -> list[str]:
        return list(filter(None, map(str.strip, self.text(name).splitlines())))

    def required(self, name: str, what: str) -> str:
        if not self.text(name):
            raise FieldError(name, f"Enter {what}.")
        return self.text(name)

    def whole(self, name: str, least: int = 1, most: int = 10**9) -> int:
        text = self.text(name)
        if not (text.isdecimal() and len(text) < 19 and least <= int(text) <= most):
            raise FieldError(name, f"Enter a whole number from {least} to {most:,}, in digits only.")
        return int(text)

    def new_password(self) -> str:
        if (password := self.values.get("password", "")) != self.values.get("repeated"):
            raise FieldError("repeated", "The two passwords differ.")
        return password

    def number(self, name: str) -> float | None:
        """None if the field is empty."""
        if (number := typed_number(self.text(name))) is None and self.text(name):
            raise FieldError(name, "Enter a number, or leave it empty.")
        return number

    @property
    def fingerprint(self) -> str:
        """Of what the person chose, whichever page it was sent from."""
        chosen = [(name, values) for name, values in self.values.lists() if name not in ("csrf", "refused")]
        return fingerprint(sorted(chosen))

    def reading(self) -> dict[str, Any]:
        """The keyword arguments for `open_table`."""
        options: dict[str, Any] = {name: self.text(name) for name in READING if self.text(name)}
        if options.pop("no_header", False):
            options["header"] = False
        return options

    def rows(self, parts: Sequence[str] = ("column", "low", "high")) -> list[tuple[str, ...]]:
        """The lines that are filled in, of a list of columns."""
        lists = (self.values.getlist(f"range_{part}") for part in parts)
        rows = (tuple(map(str.strip, row)) for row in zip_longest(*lists, fillvalue=""))
        return [row for row in rows if any(row)]

    def ranges(self) -> dict[str, tuple[float, float]]:
        ranges = {}
        for name, low, high in self.rows():
            if not name or name in ranges:
                raise FieldError("ranges", "Name each column, and only once.")
            ranges[name] = typed_range(name, low, high)
        return ranges

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Note an error and go on after the block, so that the form can be shown again."""
        try:
            yield
        except VeilError as error:
            # Its traceback would keep rows and models in memory.
            plain = VeilError(error.reason, error.message, error.hint)
            self.errors[error.field if isinstance(error, FieldError) else WHOLE_FORM] = plain


@dataclass(frozen=True, repr=False)
class Unsent:
    """A form that came to nothing, because a server was down or a login had ended."""

    path: str
    form: Form
