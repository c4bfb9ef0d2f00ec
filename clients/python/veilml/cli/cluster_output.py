"""How the cluster commands show jobs and results."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from veilml.cli import files, output
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.clustering.description import Description
    from veilml.clustering.result import ClusterResult, HierarchyResult
    from veilml.clustering.status import Job

PICTURES = (".png", ".svg", ".pdf")
SHOWN_COLUMNS = 8
SHOWN_CUTS = 20


def note_terms(job: "Job") -> None:
    from veilml.clustering.wording import describe_terms

    output.note(f"The terms of job {job.id}:")
    for name, text in describe_terms(job.terms):
        output.note(f"  {name:<11}  {text}")


def traffic(job: "Job") -> str:
    return f"{output.size(job.bytes)} in {job.frames:,} frames and {job.round_trips:,} round trips"


def job_fields(job: "Job") -> dict[str, Any]:
    """For --json, with the parameters among the other terms."""
    fields = asdict(job)
    fields["terms"] |= {"kind": job.terms.kind} | fields["terms"].pop("parameters")
    return fields


def show_job(job: "Job") -> None:
    from veilml.clustering.wording import describe_terms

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
            if job.seconds_left is not None:
                waited = bar.tasks[0].elapsed or 0
                bar.update(task, total=waited + job.seconds_left, completed=waited)

        yield draw


@contextmanager
def warnings_shown() -> Iterator[None]:
    """The SDK's warnings, in the command's own style."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        output.warn(str(warning.message))


Paths = Sequence[str | None]


def check_outputs(
    tables: Paths = (), pictures: Paths = (), others: Paths = (), *, inputs: Paths = ()
) -> None:
    """Before any waiting, refuse outputs that could not be written, or would destroy something."""
    for path in filter(None, pictures):
        if not path.lower().endswith(PICTURES):
            raise InputError(f"Cannot tell what kind of picture {path} is.", "Use .png, .svg or .pdf.")
    for path in filter(None, tables):
        if path.lower().endswith((".xlsx", ".xls", ".parquet")):
            raise InputError(f"The output is CSV, so {path} would not open.", "End its name in .csv.")
    named = [os.path.realpath(path) for path in (*tables, *pictures, *others) if path and path != "-"]
    if len(set(named)) < len(named):
        raise InputError("Two outputs have the same file.", "Give each its own.")
    for path in named:
        files.check_replaceable(path, *filter(None, inputs))


def cluster_heading(taken: Sequence[str]) -> str:
    heading = "cluster"
    while heading in map(str.casefold, taken):
        heading = f"kmeans_{heading}"
    return heading


def write_centroids(result: "ClusterResult", path: str) -> None:
    """A blank cluster's cells are empty."""
    from veilml.tables import CsvWriter

    cells = [
        ["" if value != value else repr(value) for value in line]
        for line in result.cluster_centers_.T.tolist()
    ]
    with files.result_file(path) as stream:
        writer = CsvWriter(stream, [cluster_heading(result.columns), *result.columns])
        writer.write(range(len(result.blank_)), *cells)


def result_fields(result: "ClusterResult") -> dict[str, Any]:
    from veilml.clustering.result import HierarchyResult

    pairs = zip(result.cluster_centers_, result.blank_, strict=True)
    fields: dict[str, Any] = {
        "job": result.job.id,
        "columns": result.columns,
        "centroids": [None if blank else centre for centre, blank in pairs],
        "sizes": result.sizes_,
        "inertia": result.inertia_,
        "iterations": result.n_iter_,
        "notes": result.notes,
        "labels": result.label_codes,
    }
    if isinstance(result, HierarchyResult):
        fields |= {"linkage": result.linkage_, "curve": result.curve_, "suggested_k": result.suggested_k}
    return fields


def show_result(result: "ClusterResult", *, as_notes: bool = False) -> None:
    """With `as_notes` it goes to standard error, because standard output holds CSV."""
    from veilml.clustering.result import HierarchyResult

    with redirect_stdout(sys.stderr if as_notes else sys.stdout):
        if isinstance(result, HierarchyResult):
            _show_cuts(result)
        else:
            _show_centroids(result)
    for note in result.notes:
        output.warn(note)


def _show_centroids(result: "ClusterResult") -> None:
    import numpy as np

    table: dict[str, Sequence[object]] = {"cluster": range(len(result.blank_))}
    if result.sizes_ is not None:
        table["all rows"] = [size or "" for size in result.sizes_.tolist()]
    if result.own_sizes is not None:
        table["your rows"] = result.own_sizes.tolist()
    names, centres = result.columns[:SHOWN_COLUMNS], result.cluster_centers_.T[:SHOWN_COLUMNS]
    decimals = np.ceil(-np.log10(result.terms.grid.steps[:SHOWN_COLUMNS])).clip(0).astype(int)
    cells = [
        ["blank" if np.isnan(value) else f"{value:.{places}f}" for value in line]
        for line, places in zip(centres, decimals, strict=True)
    ]
    output.heading(f"Centroids of all owners' rows, after {output.count(result.n_iter_, 'iteration')}")
    lines = list(map(list, zip(*table.values(), *cells, strict=True)))
    output.table([*table, *names], lines, numeric=range(len(table) + len(names)))
    if result.inertia_ is not None:
        output.say(f"  Inertia: {result.inertia_:.6g}. On the same rows and scale, lower is better.")
    if len(names) < len(result.columns):
        output.note(f"These are the first {len(names)} columns; --centroids FILE writes them all.")


def _show_cuts(result: "HierarchyResult") -> None:
    best = result.suggested_k
    lines = [
        [count, f"{inertia:.6g}", "suggested" if count == best else ""]
        for count, inertia in result.curve_.items()
        if count <= SHOWN_CUTS or count == best
    ]
    output.heading(f"A tree over {len(result.sizes_)} leaves")
    output.table(["clusters", "inertia", ""], lines, numeric=[0, 1])
    output.note(
        "The labels are the leaves'. --cut K gives those of K clusters, and --tree FILE draws the tree."
    )


def report_description(description: "Description", path: str, as_json: bool) -> None:
    """As a table on the screen, as JSON, or as CSV in a file."""
    from veilml.tables import CsvWriter

    headings = ["column", "count", "mean", "deviation"]
    numbers = description.count_.tolist(), description.mean_.tolist(), description.std_.tolist()
    lines = [
        [name, count, mean, deviation] if count else [name, None, None, None]
        for name, count, mean, deviation in zip(description.columns, *numbers, strict=True)
    ]
    if path != "-":
        with files.result_file(path) as stream:
            CsvWriter(stream, headings).write(*zip(*lines, strict=True))
    if as_json:
        columns = [dict(zip(headings, line, strict=True)) for line in lines]
        return output.print_json({"job": description.job.id, "columns": columns, "notes": description.notes})
    output.heading("All owners' rows together")
    shown = [
        [name, count, f"{mean:.6g}", f"{deviation:.6g}"] if count else [name, "blank", "", ""]
        for name, count, mean, deviation in lines
    ]
    output.table(headings, shown, numeric=[1, 2, 3])
    for note in description.notes:
        output.warn(note)
    output.note(f"`veilml cluster propose --z-scores {description.job.id}` scales and fills a job by these.")
