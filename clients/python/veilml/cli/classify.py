"""classify."""

import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import IO, TYPE_CHECKING, Any

import click

from veilml import config
from veilml.cli import files, options, output, resuming
from veilml.cli.interrupts import interrupts_held
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.tables import Batch

OTHER_FORMATS = (".xlsx", ".xls", ".parquet")


@click.command()
@click.argument("rows")
@click.option(
    "--token", required=True, metavar="FILE", envvar="VEILML_TOKEN", help="The model's token, or its text."
)
@click.option(
    "-o", "--output", "path", default="-", metavar="FILE", help="Write here, not to standard output."
)
@click.option("--id", "ids", multiple=True, metavar="COL", help="Copy this column to the output. Repeatable.")
@click.option("--version", type=int, metavar="N", help="By default, the newest that the token opens.")
@click.option("--resume", is_flag=True, help="Go on from the partial results beside the output file.")
@files.unknown_option
@files.table_options
@options.server_options()
@options.json_option
def classify(
    rows: str,
    token: str,
    path: str,
    ids: tuple[str, ...],
    version: int | None,
    resume: bool,
    unknown: str,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Label each row of ROWS, which is CSV, xlsx, Parquet or - for standard input.

    The labels come as CSV, in the order of the rows. The cloud sees neither rows nor labels. No budget is
    spent unless every row is good and the budget covers them all. If it fails or is stopped, the labels so
    far are kept, and --resume goes on from them.
    """
    started, ids = time.monotonic(), tuple(dict.fromkeys(ids))
    to_file = path != "-" and (os.path.isfile(path) or not os.path.exists(path))
    if resume and not to_file:
        raise click.UsageError("--resume needs the file that the earlier run was given with -o.")
    if path.lower().endswith(OTHER_FORMATS):
        raise InputError(f"The output is CSV, so {path} would not open.", "Give it a name that ends in .csv.")
    files.check_replaceable(path, rows, token)
    with ExitStack() as held:
        client = held.enter_context(options.logged_in())

        from veilml.tables import open_table
        from veilml.token import Token

        opened = Token.of(token)
        work: dict[str, Any] = {
            "model": f"{opened.owner}/{opened.name}",
            "token": opened.key.public.key_id,
            "ids": list(ids),
            "unknown": unknown,
            "reading": reading,
            "json": as_json,
        }
        earlier = _choose_partial(path, work, version) if resume else None
        if to_file and not resume and (partials := resuming.find_partials(path)):
            output.note(f"Starting again from the first row; --resume would use {partials[0].path.name}.")
        version = earlier.model_version if earlier else version
        cache = config.home() / "shares"
        classifier = held.enter_context(client.classifier(opened, version=version, cache=cache))
        stream = held.enter_context(files.result_file(path, "Add --resume to go on from them."))
        source = resuming.Input(rows, held)
        table = held.enter_context(open_table(source.source, columns=classifier.schema.columns, **reading))
        table.require(ids)
        version, done, journal = classifier.version, 0, None
        if to_file:
            digest = source.digest()
            if earlier and earlier.input_digest != digest:
                problem = f"{table.source} is not what {earlier.path.name} was made from."
                raise InputError(problem, "Give the same rows, or leave out --resume to start again.")
            journal = held.enter_context(resuming.journal(stream, work, digest, version))
            if earlier:
                earlier.copy_to(stream)
                journal.mark(done := earlier.rows)
                earlier.remove()

        writer = _JsonResults if as_json else _CsvResults
        results = writer(stream, ids, _label_column(classifier.schema.label, ids), has_begun=bool(earlier))
        held.callback(results.end)
        bar = held.enter_context(ExitStack())
        progress = bar.enter_context(output.progress("Classifying", "rows"))
        start = done if earlier else None
        batches = classifier.predict_batches(table, unknown=unknown, progress=progress, start=start)
        for batch, labels in held.enter_context(closing(batches)):
            with interrupts_held():
                if stream.isatty():
                    bar.close()
                results.write(batch, labels.tolist())
                stream.flush()
                done += len(labels)
                if journal:
                    journal.mark(done)
        results.begin()  # only now if there are no rows, so that a refusal leaves the output empty
    if sys.stderr.isatty() or path != "-":
        count = output.count(classifier.traffic.rows, "row")
        count += f" after the earlier {earlier.rows:,}" if earlier else ""
        took, where = output.duration(time.monotonic() - started), "" if path == "-" else f", into {path}"
        output.note(f"Classified {count} with {work['model']} version {version} in {took}{where}.")


def _choose_partial(path: str, work: dict[str, Any], version: int | None) -> resuming.Partial | None:
    """The one to resume. If no run has got anywhere yet, --resume simply starts."""
    partials = resuming.find_partials(path)
    for partial in partials:
        if partial.options == work and version in (None, partial.model_version):
            return partial
    if partials:
        problem = f"{partials[0].path.name} was made with another token, version or options."
        raise InputError(problem, "Repeat the earlier command with --resume, or leave it out to start again.")
    if os.path.exists(path):
        problem = f"There is nothing to resume, and {path} exists."
        raise InputError(problem, "To classify every row again and replace it, leave out --resume.")
    return None


def _label_column(label: str, ids: Sequence[str]) -> str:
    while label.casefold() in map(str.casefold, ids):
        label = f"predicted_{label}"
    return label


class _CsvResults:
    def __init__(self, stream: IO[str], ids: Sequence[str], label: str, *, has_begun: bool) -> None:
        from veilml.tables import CsvWriter

        self._writer, self._ids, self._label = CsvWriter(stream, ()), ids, label
        self._has_begun = has_begun

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._writer.write(*([name] for name in (*self._ids, self._label)))

    def write(self, batch: "Batch", labels: list[Any]) -> None:
        self.begin()
        # Without ids, only its place ties a label to its row, so the input's empty rows keep theirs.
        self._writer.write(*map(batch.copied, self._ids), labels, gaps=() if self._ids else batch.gaps)

    def end(self) -> None:
        """CSV needs no ending."""


class _JsonResults:
    """One array with an object for each row. It is closed after a failure too, so that it can be read."""

    def __init__(self, stream: IO[str], ids: Sequence[str], label: str, *, has_begun: bool) -> None:
        self._stream, self._ids, self._label, self._has_begun = stream, ids, label, has_begun

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._stream.write("[")

    def write(self, batch: "Batch", labels: list[Any]) -> None:
        from veilml.tables import with_gaps

        names, columns = [*self._ids, self._label], [*map(batch.copied, self._ids), labels]
        if not self._ids:
            columns = [with_gaps(labels, batch.gaps)]
        records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        self._stream.write(",\n" if self._has_begun else "")
        self.begin()
        self._stream.write(json.dumps(records)[1:-1])

    def end(self) -> None:
        if self._has_begun:
            self._stream.write("]\n")
        self._stream.flush()
