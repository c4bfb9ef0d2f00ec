"""All that commands print. Results go to standard output; notes, progress and errors to standard error.

Names, descriptions and categories come from other people, so every function here disarms its text.
"""

import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import date, datetime
from typing import Any

import click

from veilml.formatting import count as count
from veilml.formatting import duration as duration
from veilml.formatting import moment as moment
from veilml.formatting import size as size
from veilml_core.errors import VeilError

QUIET_SECONDS = 0.3  # work that ends sooner gets no progress bar
NARROWEST = 20
UNWRAPPED_WIDTH = 10_000

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Spell out what a terminal would obey: control characters, line breaks and changes of direction."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def _echo(text: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def say(text: str = "", *, lead: str = "", err: bool = False, **style: Any) -> None:
    """One line. On a terminal it wraps between words, beside `lead`, which then takes the style."""

    def styled(part: str) -> str:
        return click.style(part, **style) if style and not os.environ.get("NO_COLOR") else part

    text, lead = clean(text), clean(lead)
    if (sys.stderr if err else sys.stdout).isatty():
        width = max(shutil.get_terminal_size().columns - len(lead), NARROWEST)
        indent = " " * (len(text) - len(text.lstrip()))
        lines = textwrap.wrap(
            text, width, subsequent_indent=indent * 2, break_long_words=False, break_on_hyphens=False
        )
        text = ("\n" + " " * len(lead)).join(lines)
    _echo(styled(lead) + text if lead else styled(text), err=err)


def heading(text: str, *, spaced: bool = False) -> None:
    if spaced:
        say()
    say(text, bold=True)


def done(text: str) -> None:
    say(text, fg="green")


def note(text: str = "") -> None:
    say(text, err=True, dim=True)


def warn(text: str) -> None:
    say(text, lead="Warning: ", err=True, fg="yellow")


def failure(error: VeilError) -> None:
    if click.get_current_context().meta.get("json"):
        fields = {"reason": error.reason.name, "message": error.message, "hint": error.hint}
        _echo(json.dumps({"error": fields}), err=True)
        return
    first, *rest = error.message.split("\n")  # a service that failed to start comes with its log
    say(first, lead="Error: ", err=True, fg="red", bold=True)
    for line in rest:
        note(f"  {line}")
    if error.hint:
        say(error.hint, lead="  Fix: ", err=True, bold=True)


def print_json(value: object) -> None:
    def plain(item: Any) -> object:
        if isinstance(item, datetime):
            return item.isoformat(timespec="seconds")
        if isinstance(item, date):
            return item.isoformat()
        return item.tolist() if hasattr(item, "tolist") else asdict(item)

    _echo(json.dumps(value, indent=2, default=plain))


def fields(pairs: Iterable[tuple[str, str]]) -> None:
    """Indented names and values, in two columns."""
    rows = list(pairs)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        say(value, lead=f"  {name:<{width}}  ")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Iterable[int] = ()) -> None:
    """Columns that wrap to fit a terminal, and never in a pipe. `numeric` columns align right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid, right = Table(box=None, padding=(0, 0, 0, 2), header_style="bold"), set(numeric)
    for index, header in enumerate(headers):
        grid.add_column(Text(clean(header)), justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else clean(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH)
    with console.capture() as captured:
        console.print(grid)
    for line in captured.get().splitlines():
        _echo(line.rstrip())


@contextmanager
def progress(label: str, unit: str = "") -> Iterator[Callable[[int, int], None]]:
    """A `progress(done, total)` that draws a bar on a terminal, once the work has proved long."""
    shown_from = time.monotonic() + QUIET_SECONDS
    draw: Callable[[int, int], None] | None = None

    def report(done: int, total: int) -> None:
        nonlocal draw
        if draw is None and done < total and time.monotonic() > shown_from:
            draw = cleanup.enter_context(_bar(label, unit))
        if draw:
            draw(done, total)

    with ExitStack() as cleanup:
        yield report if sys.stderr.isatty() else lambda done, total: None
    shown_from = float("inf")  # the work may go on without its bar


@contextmanager
def _bar(label: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    from rich import progress as bars
    from rich.console import Console

    counter = [bars.TextColumn(f"{{task.completed:,}} of {{task.total:,}} {unit}")] if unit else []
    columns: list[str | bars.ProgressColumn] = [
        clean(label),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        *counter,
        bars.TimeRemainingColumn(),
    ]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def working(label: str) -> Iterator[None]:
    """A spinner on a terminal, for long work that cannot tell how far it is."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(clean(label)))
    with Live(spinner, console=Console(stderr=True), transient=True, refresh_per_second=10):
        yield


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, *, default: bool) -> None:
    """Ask, if a person is there to answer."""
    if can_ask():
        click.confirm(clean(question), default=default, abort=True, err=True)
