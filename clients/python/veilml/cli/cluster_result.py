"""cluster result and cluster assign."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import cluster_output, files, output
from veilml.cli.cluster_options import both_servers, cluster_client
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.clustering.result import ClusterResult
    from veilml.tables import Batch, Table

_LABELS_AT_ONCE = 1 << 18

cut_option = click.option("--cut", type=int, metavar="K", help="Cut a hierarchy into so many clusters.")


@click.command()
@click.argument("job")
@click.option("-o", "--output", "path", default="-", metavar="FILE", help="Write your rows' labels here.")
@click.option("--centroids", metavar="FILE", help="Write the centroids here as CSV; - for standard output.")
@click.option("--save", metavar="FILE", help="Write the result with its scaling, for `cluster assign`.")
@click.option("--model", metavar="FILE", help="Write a model that assigns rows, for `veilml publish`.")
@cut_option
@click.option("--rows", metavar="FILE", help="The table that you joined with, for --plot and --id.")
@click.option("--id", "ids", multiple=True, metavar="COL", help="Copy this column of --rows. Repeatable.")
@click.option("--plot", metavar="FILE", help="Draw your rows and the centroids, as .png, .svg or .pdf.")
@click.option("--tree", metavar="FILE", help="Draw a hierarchy's dendrogram, and the curve for choosing K.")
@click.option("--timeout", type=click.FloatRange(0, 1e8), metavar="SECONDS", help="Wait no longer.")
@files.table_options
@both_servers
def result(
    job: str,
    path: str,
    centroids: str | None,
    save: str | None,
    model: str | None,
    cut: int | None,
    rows: str | None,
    ids: tuple[str, ...],
    plot: str | None,
    tree: str | None,
    timeout: float | None,
    reading: dict[str, Any],
    peer: str | None,
    as_json: bool,
) -> None:
    """Wait for a job, then write the labels of your rows as CSV, and show the centroids."""
    from veilml.clustering.description import Description
    from veilml.clustering.rows import opened

    if (plot or ids) and not rows:
        raise InputError("--plot and --id need your table, which no server has.", "Name it with --rows FILE.")
    cluster_output.check_outputs([path, centroids], [plot, tree], [save, model], inputs=[rows])
    with cluster_client(peer) as client, cluster_output.waiting() as progress:
        whole = client.result(job, timeout=timeout, progress=progress)
    if isinstance(whole, Description):
        if centroids or save or model or rows or tree or cut is not None:
            raise InputError("A describe job has no clusters.", "Its result takes only -o or --json.")
        return cluster_output.report_description(whole, path, as_json)

    found = _cut(whole, cut)
    if found.label_codes is None and (path != "-" or rows):
        raise InputError("This job gives no labels, since they would depend on the other owners' columns.")
    if tree:
        _hierarchy(whole, "--tree").plot_tree(tree, n_clusters=cut)
    writes_labels = found.label_codes is not None and (path != "-" or not (as_json or centroids == "-"))
    copied = {}
    with opened(rows, found.own_columns, **reading) if rows else nullcontext() as table:
        if table:
            table.require(ids)
            with cluster_output.warnings_shown():
                found.plot(table, plot) if plot else found.check_rows(table)
            if as_json:
                copied = _copied(table, ids)
        if writes_labels and table:
            _write_batches(path, ids, _labelled(found, table))
        elif writes_labels:
            _write_labels(path, found)
    if centroids:
        cluster_output.write_centroids(found, centroids)
    if save:
        found.save(save)
    if model:
        with cluster_output.warnings_shown():
            found.to_model().save(model)
    if as_json:
        return output.print_json(cluster_output.result_fields(found) | ({"ids": copied} if ids else {}))
    sys.stdout.flush()
    cluster_output.show_result(found, as_notes=centroids == "-" or (writes_labels and path == "-"))


@click.command()
@click.argument("source", metavar="RESULT")
@click.argument("rows")
@click.option("-o", "--output", "path", default="-", metavar="FILE", help="Write the labels here.")
@click.option("--id", "ids", multiple=True, metavar="COL", help="Copy this column of ROWS. Repeatable.")
@cut_option
@files.table_options
@both_servers
def assign(
    source: str,
    rows: str,
    path: str,
    ids: tuple[str, ...],
    cut: int | None,
    reading: dict[str, Any],
    peer: str | None,
    as_json: bool,
) -> None:
    """Give each of ROWS its nearest cluster, on this machine, scaled and filled as in the job.

    RESULT is a file from `cluster result --save`, which needs no server, or a job's id.
    """
    from veilml.clustering.result import ClusterResult, load_result
    from veilml.clustering.rows import opened
    from veilml_common.jobs import JOB_ID

    cluster_output.check_outputs([path], inputs=[source, rows])
    if JOB_ID.fullmatch(source.strip().lower()) and not os.path.exists(source):
        with cluster_client(peer) as client, cluster_output.waiting() as progress:
            whole = client.result(source, progress=progress)
        if not isinstance(whole, ClusterResult):
            raise InputError("A describe job has no clusters.")
    else:
        whole = load_result(source)
    found = _cut(whole, cut)
    with opened(rows, found.terms.columns, **reading) as table:
        table.require(ids)
        if path != "-" or not as_json:
            _write_batches(path, ids, found.predict_batches(table))
        if as_json:
            output.print_json(
                {"labels": found.predict(table)} | ({"ids": _copied(table, ids)} if ids else {})
            )


def _hierarchy(found: "ClusterResult", option: str) -> Any:
    from veilml.clustering.result import HierarchyResult

    if not isinstance(found, HierarchyResult):
        raise InputError(
            f"{option} needs a whole hierarchy.", "`veilml cluster propose --hierarchy` makes one."
        )
    return found


def _cut(found: "ClusterResult", n_clusters: int | None) -> "ClusterResult":
    return found if n_clusters is None else _hierarchy(found, "--cut").cut(n_clusters)


def _copied(table: "Table", names: Sequence[str]) -> dict[str, list[str]]:
    return {name: [text for batch in table.batches() for text in batch.copied(name)] for name in names}


def _labelled(found: "ClusterResult", table: "Table") -> Iterator[tuple["Batch", Any]]:
    assert found.label_codes is not None
    start = 0
    for batch in table.batches():
        yield batch, found.label_codes[start : start + len(batch)]
        start += len(batch)


def _write_batches(path: str, ids: Sequence[str], labelled: Iterable[tuple["Batch", Any]]) -> None:
    from veilml.tables import CsvWriter

    with files.result_file(path) as stream:
        writer = CsvWriter(stream, [*ids, cluster_output.cluster_heading(ids)])
        for batch, labels in labelled:
            writer.write(*map(batch.copied, ids), labels, gaps=() if ids else batch.gaps)


def _write_labels(path: str, found: "ClusterResult") -> None:
    """The receipt says where the file had empty rows, so the labels still fit beside it."""
    from veilml.tables import CsvWriter

    assert found.label_codes is not None
    with files.result_file(path) as stream:
        writer = CsvWriter(stream, ["cluster"])
        for start in range(0, len(found.label_codes), _LABELS_AT_ONCE):
            stop = start + _LABELS_AT_ONCE
            gaps = [replace(gap, row=gap.row - start) for gap in found.gaps if start <= gap.row < stop]
            writer.write(found.label_codes[start:stop], gaps=gaps)
