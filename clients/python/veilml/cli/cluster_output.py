"""How the cluster commands show jobs and results."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from veilml.cli import files, output
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.clustering.result import ClusterResult
    from veilml.clustering.status import Job

PICTURES = (".png", ".svg", ".pdf")
SHOWN_COLUMNS = 8


def note_terms(job: "Job") -> None:
    from veilml.clustering.status import describe_terms

    output.note(f"The terms of job {job.id}:")
    for name, text in describe_terms(job.terms):
        output.note(f"  {name:<11}  {text}")


def traffic(job: "Job") -> str:
    return f"{output.size(job.bytes)} in {job.frames:,} frames and {job.round_trips:,} round trips"


def show_job(job: "Job") -> None:
    from veilml.clustering.status import describe_terms

    output.heading(f"Job {job.id}: {job.describe()}")
    joined = ", ".join(f"{owner} ({output.count(rows, 'row')})" for owner, rows in job.rows.items())
    facts = [("Joined", joined or "nobody yet")]
    facts += [("Problem", job.problem)] if job.problem else []
    facts += [("Traffic", f"{traffic(job)} between the servers")] if job.bytes else []
    output.fields(facts + describe_terms(job.terms))


@contextmanager
def waiting() -> Iterator[Callable[["Job"], None]]:
    """A bar on a terminal, and elsewhere a line whenever the job is held up."""
    if not sys.stderr.isatty():
        said = set()

        def say(job: "Job") -> None:
            if job.state in ("open", "waiting_for_peer") and (text := job.describe()) not in said:
                said.add(text)
                output.note(f"The job is {text}. {job.problem}".strip())

        yield say
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("asking the servers", total=None)

        def draw(job: "Job") -> None:
            text = job.describe() + (f"; {output.size(job.bytes)} exchanged" if job.bytes else "")
            bar.update(task, description=output.clean(text))
            if job.phase:  # a run may settle at any iteration, so the bar shows the most that can remain
                most = job.terms.max_iter
                done = (job.run - 1) * most + (most if job.phase == "labelling" else job.iteration)
                bar.update(task, total=job.terms.n_init * most + 1, completed=done)

        yield draw


def check_outputs(paths: Sequence[str | None], rows: str | None) -> None:
    """`paths` are for the labels, the centroids and the picture."""
    *tables, plot = paths
    if plot and not plot.lower().endswith(PICTURES):
        raise InputError(f"Cannot tell what kind of picture {plot} is.", "Use .png, .svg or .pdf.")
    for path in filter(None, tables):
        if path.lower().endswith((".xlsx", ".xls", ".parquet")):
            raise InputError(f"The output is CSV, so {path} would not open.", "End its name in .csv.")
    named = [os.path.realpath(path) for path in paths if path and path != "-"]
    if len(set(named)) < len(named):
        raise InputError("Two outputs have the same file.", "Give each its own.")
    for path in named:
        files.check_replaceable(path, *filter(None, [rows]))


def _cluster_heading(taken: Sequence[str]) -> str:
    heading = "cluster"
    while heading in map(str.casefold, taken):
        heading = f"kmeans_{heading}"
    return heading


def write_labels(result: "ClusterResult", path: str, copied: dict[str, list[str]]) -> None:
    from veilml.tables import CsvWriter

    with files.result_file(path) as stream:
        CsvWriter(stream, [*copied, _cluster_heading(list(copied))]).write(*copied.values(), result.labels_)


def write_centroids(result: "ClusterResult", path: str) -> None:
    """A blank cluster's cells are empty."""
    from veilml.tables import CsvWriter

    cells = [
        ["" if value != value else repr(value) for value in line]
        for line in result.cluster_centers_.T.tolist()
    ]
    with files.result_file(path) as stream:
        writer = CsvWriter(stream, [_cluster_heading(result.columns), *result.columns])
        writer.write(range(len(result.blank_)), *cells)


def result_fields(result: "ClusterResult") -> dict[str, Any]:
    pairs = zip(result.cluster_centers_, result.blank_, strict=True)
    return {
        "job": result.job.id,
        "columns": result.columns,
        "centroids": [None if blank else centre for centre, blank in pairs],
        "iterations": result.n_iter_,
        "notes": result.notes,
        "labels": result.labels_,
    }


def show_result(result: "ClusterResult", *, as_notes: bool = False) -> None:
    """With `as_notes` it goes to standard error, because standard output holds CSV."""
    import numpy as np

    counts = np.bincount(result.labels_, minlength=len(result.blank_)).tolist()
    names, centres = result.columns[:SHOWN_COLUMNS], result.cluster_centers_[:, :SHOWN_COLUMNS]
    decimals = np.ceil(-np.log10(result.job.terms.grid.steps[:SHOWN_COLUMNS])).clip(0).astype(int)
    lines = [
        [cluster, count, *("blank" if blank else f"{x:.{d}f}" for x, d in zip(centre, decimals, strict=True))]
        for cluster, (count, centre, blank) in enumerate(zip(counts, centres, result.blank_, strict=True))
    ]
    with redirect_stdout(sys.stderr if as_notes else sys.stdout):
        output.heading(f"Centroids of all owners' rows, after {output.count(result.n_iter_, 'iteration')}")
        output.table(["cluster", "your rows", *names], lines, numeric=range(len(names) + 2))
    if len(names) < len(result.columns):
        output.note(f"These are the first {len(names)} columns; --centroids FILE writes them all.")
    for note in result.notes:
        output.warn(note)
