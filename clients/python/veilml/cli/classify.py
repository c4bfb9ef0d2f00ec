"""classify."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import IO, Any

import click

from veilml.cli import files, options, output
from veilml_core.errors import InputError

OTHER_FORMATS = (".xlsx", ".xls", ".parquet")

Columns = Sequence[Sequence[Any]]


@click.command()
@click.argument("rows")
@click.option("--token", required=True, metavar="FILE", envvar="VEILML_TOKEN", help="The model's token.")
@click.option(
    "-o", "--output", "path", default="-", metavar="FILE", help="Write here, not to standard output."
)
@click.option("--id", "ids", multiple=True, metavar="COL", help="Copy this column to the output. Repeatable.")
@files.unknown_option
@files.table_options
@options.server_options()
@options.json_option
def classify(
    rows: str,
    token: str,
    path: str,
    ids: tuple[str, ...],
    unknown: str,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Label each row of ROWS, which is CSV, xlsx, Parquet or - for standard input.

    The labels come as CSV, in the order of the rows. The cloud sees neither rows nor labels. No budget is
    spent unless every row is good and the budget covers them all.
    """
    started = time.monotonic()
    if path.lower().endswith(OTHER_FORMATS):
        raise InputError(f"The output is CSV, so {path} would not open.", "Give it a name that ends in .csv.")
    files.check_replaceable(path, rows, token)
    with ExitStack() as held:
        client = held.enter_context(options.logged_in())
        classifier = held.enter_context(client.classifier(token))
        stream = held.enter_context(files.result_file(path))

        from veilml.tables import open_table

        table = held.enter_context(open_table(rows, columns=classifier.schema.columns, **reading))
        ids = tuple(dict.fromkeys(ids))
        table.require(ids)
        label = classifier.schema.label
        while label.casefold() in map(str.casefold, ids):
            label = f"predicted_{label}"

        bar = held.enter_context(ExitStack())
        progress = bar.enter_context(output.progress("Classifying", "rows"))
        batches = classifier.predict_batches(table, unknown=unknown, progress=progress)
        first = list(islice(batches, 1))  # so that a refusal leaves the output empty
        if stream.isatty():
            bar.close()
        results = ([*map(batch.texts, ids), labels.tolist()] for batch, labels in chain(first, batches))
        (_write_json if as_json else _write_csv)(stream, [*ids, label], results)
        stream.flush()
        version = classifier.version
    if sys.stderr.isatty() or path != "-":
        name, count = f"{classifier.token.owner}/{classifier.token.name}", classifier.traffic.rows
        took, where = output.duration(time.monotonic() - started), "" if path == "-" else f", into {path}"
        output.note(
            f"Classified {output.count(count, 'row')} with {name} version {version} in {took}{where}."
        )


def _write_csv(stream: IO[str], names: list[str], results: Iterable[Columns]) -> None:
    from veilml.tables import CsvWriter

    writer = CsvWriter(stream, names)
    for columns in results:
        writer.write(*columns)


def _write_json(stream: IO[str], names: list[str], results: Iterable[Columns]) -> None:
    """One array with an object for each row, written as the labels come."""
    stream.write("[")
    for index, columns in enumerate(results):
        records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        stream.write((",\n" if index else "") + json.dumps(records)[1:-1])
    stream.write("]\n")
