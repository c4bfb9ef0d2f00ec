"""The background work of classifying, and what it leaves to be shown."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO, Any

from numpy.typing import NDArray

from veilml.classifier import Classifier
from veilml.client import Client
from veilml.console.forms import Form, blame
from veilml.console.tasks import Task
from veilml.console.uploads import Upload
from veilml.console.wallet import Held
from veilml.console.workspace import Workspace
from veilml.formatting import count
from veilml.session import Traffic
from veilml.tables import Batch, CsvWriter, Table
from veilml_core.errors import InputError

SHOWN_ROWS = 8
_COUNTERS = ("sessions", "rows", "calls", "messages", "bytes_sent", "bytes_received")


@dataclass(repr=False)
class Answer:
    """It stands alone, since the model may have another version by the time it is shown."""

    version: int
    label: str
    classes: int
    traffic: Traffic
    seconds: float = 0.0
    counts: Counter[Any] = field(default_factory=Counter)
    header: list[str] = field(default_factory=list)
    first_rows: list[tuple[Any, ...]] = field(default_factory=list)
    known_cells: dict[str, Any] = field(default_factory=dict)  # of a single row

    @classmethod
    def of(cls, classifier: Classifier) -> "Answer":
        schema = classifier.schema
        return cls(classifier.version, schema.label, len(schema.classes), classifier.traffic)


def label_row(client: Client, held: Held, version: int, cells: dict[str, Any], task: Task) -> Answer:
    task.begin("Decrypting the blinded model")
    with held.lock:
        classifier = held.classifier(client, version)
        before, started = replace(classifier.traffic), time.perf_counter()
        [label] = classifier.predict([cells]).tolist()
        seconds, after = time.perf_counter() - started, classifier.traffic
        spent = {name: getattr(after, name) - getattr(before, name) for name in _COUNTERS}
    task.outcome, task.is_paid = str(label), True
    return replace(
        Answer.of(classifier),
        traffic=replace(after, **spent),
        seconds=seconds,
        counts=Counter([label]),
        known_cells={column: cell for column, cell in cells.items() if cell is not None},
    )


class LabelledFile:
    """A table's own columns with each row's label after them, as CSV. Its empty rows keep their place."""

    def __init__(self, stream: IO[str], table: Table, heading: str, *, labels_only: bool = False) -> None:
        copied = [] if labels_only else list(table.names)
        while heading.casefold() in map(str.casefold, copied):
            heading = f"predicted_{heading}"
        self.header = [*copied, heading]
        self.rows = 0
        self.counts: Counter[Any] = Counter()
        self.first_rows: list[tuple[Any, ...]] = []
        self._writer = CsvWriter(stream, self.header)

    def write(self, batch: Batch, labels: NDArray[Any]) -> None:
        columns = [*map(batch.copied_at, range(len(self.header) - 1)), labels.tolist()]
        self._writer.write(*columns, gaps=batch.gaps)
        self.rows += len(labels)
        self.counts.update(columns[-1])
        self.first_rows = self.first_rows or list(islice(zip(*columns, strict=True), SHOWN_ROWS))


def label_file(space: Workspace, held: Held, version: int, upload: Upload, form: Form, task: Task) -> Answer:
    task.begin("Decrypting the blinded model")
    started, path = time.perf_counter(), space.folder / f"{task.id}{upload.path.stem[:40]}-labels.csv"
    with space.client.classifier(held.token, version=version, cache=space.folder) as classifier:
        answer = Answer.of(classifier)
        task.begin("Checking every row")
        with (
            blame("rows"),
            upload.table(columns=classifier.schema.columns, **form.reading()) as table,
            open(path, "w", encoding="utf-8-sig") as stream,  # the mark makes Excel read it as UTF-8
        ):
            output = LabelledFile(stream, table, answer.label, labels_only=bool(form.text("labels_only")))
            unknown = "missing" if form.text("lenient") else "error"
            progress = task.progress("Classifying", "rows")  # it stops only once paid labels are written
            for batch, labels in classifier.predict_batches(table, unknown=unknown, progress=progress):
                output.write(batch, labels)
                task.download, task.is_paid, task.outcome = path, True, _share(output.rows, task.total)
            if not output.rows:
                raise InputError(f"There are no rows in {upload.name}.")
    seconds = time.perf_counter() - started
    return replace(
        answer, seconds=seconds, counts=output.counts, header=output.header, first_rows=output.first_rows
    )


def _share(labelled: int, total: int) -> str:
    return count(total, "row") if labelled == total else f"{labelled:,} of {count(total, 'row')}"
