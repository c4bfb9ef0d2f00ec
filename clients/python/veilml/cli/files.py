"""The options that say how to read a table, and output files that harm nothing."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import wraps
from pathlib import Path
from typing import IO, Any

import click

from veilml.cli import output
from veilml_common.files import atomic_file
from veilml_core.errors import InputError

_TABLE_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no_header": ("The first row is data; columns are column1, column2 and so on.", {"is_flag": True}),
    "names": ("Names for the columns of a table without a header.", {"metavar": "A,B,C"}),
    "separator": ("One character, tab, space or none. Detected by default.", {"metavar": "SEP"}),
    "decimal": ("The decimal mark. Detected by default.", {"type": click.Choice([".", ","])}),
    "date_order": ("The order in dates such as 01/02/2024.", {"type": click.Choice(["dmy", "mdy"])}),
    "encoding": ("The text encoding, such as cp1252.", {"metavar": "NAME"}),
    "sheet": ("The sheet of a workbook, by name or number.", {"metavar": "SHEET"}),
}

unknown_option = click.option(
    "--unknown",
    type=click.Choice(["error", "missing"]),
    default="error",
    show_default=True,
    help="What a category that the model does not know counts as.",
)


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes the command `reading`: the keyword arguments for `open_table`."""

    @wraps(command)
    def gathered(**arguments: Any) -> None:
        reading = {name: value for name in _TABLE_OPTIONS if (value := arguments.pop(name))}
        if reading.pop("no_header", False):
            reading["header"] = False
        command(reading=reading, **arguments)

    decorated: Callable[..., None] = gathered
    for name, (text, settings) in reversed(_TABLE_OPTIONS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", help=text, **settings)(decorated)
    return decorated


def _number_or_day(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return (date.fromisoformat(text.strip()) - date(1970, 1, 1)).days


def parse_ranges(
    ctx: click.Context, _: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[float, float]]:
    ranges = {}
    for text in texts:
        name, _equals, span = text.rpartition("=")
        try:
            low, high = map(_number_or_day, span.split(":"))
        except ValueError:
            raise click.BadParameter(
                f"{text!r} is not like age=0:120, or seen=2000-01-01:2040-01-01."
            ) from None
        ranges[name] = low, high
    return ranges


range_option = click.option(
    "--range",
    "ranges",
    multiple=True,
    callback=parse_ranges,
    metavar="COL=LOW:HIGH",
    help="Declare the range of a numeric column. Repeatable.",
)


def check_replaceable(path: str, *inputs: str) -> None:
    """Refuse an output file that would destroy one of the command's inputs, or any token."""
    if not os.path.isfile(path):
        return
    if any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise InputError(f"{path} is an input of this command.", "Choose another file for the output.")
    from veilml.token import FORMAT

    with open(path, "rb") as file:
        if f'"{FORMAT}"'.encode() in file.read(100):
            raise InputError(f"{path} holds a token.", "Choose another file for the output.")


@contextmanager
def result_file(path: str, advice: str = "") -> Iterator[IO[str]]:
    """Standard output for "-"; else a file that takes its name only when it is complete.

    Results cost budget, so whatever was written before a failure is kept under another name.
    """
    if path == "-":
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        yield sys.stdout
        return
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is not to be replaced
        with open(path, "w", encoding="utf-8") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{target.name}.{secrets.token_hex(2)}.partial")
    try:
        with atomic_file(target, text=True, permissions=0o666, partial=partial) as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None
    finally:
        if os.path.isfile(partial) and partial.stat().st_size:
            output.note(f"The results so far are in {partial}. {advice}".rstrip())
        elif os.path.isfile(partial):
            partial.unlink()
