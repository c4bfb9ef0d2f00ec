"""cluster: propose, join, status, result, cancel and list."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import cluster_output, files, options, output
from veilml.cli.cluster_demo import demo
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.clustering.client import ClusterClient
    from veilml.clustering.status import Job

Command = Callable[..., Any]


@click.group(commands=[demo])
def cluster() -> None:
    """k-means on the pooled rows of several owners, which neither of two servers can read.

    Log in at both servers under one name, with a different password at each.
    """


def both_servers(command: Command) -> Command:
    text = "The second model-store; by default your other login's.  [env: VEILML_PEER]"
    peer = click.option("--peer", metavar="HOST:PORT", envvar="VEILML_PEER", help=text)
    return options.server_options()(peer(options.json_option(command)))


@contextmanager
def _client(peer: str | None) -> Iterator["ClusterClient"]:
    from veilml import config
    from veilml.clustering.client import ClusterClient
    from veilml.clustering.logins import second_login

    with options.logged_in() as first:
        several = peer is None and len(config.load().servers) > 2
        hinted = [known.address.lower() for known in first.connection.describe().peers] if several else []
        with options.open_client(second_login(options.target(), peer, hinted)) as second:
            yield ClusterClient(first, second)


def _owners(texts: tuple[str, ...]) -> list[str] | dict[str, list[str]]:
    if not any("=" in text for text in texts):
        return [name for text in texts for name in text.split(",")]
    held: dict[str, list[str]] = {}
    for text in texts:
        owner, _, columns = text.partition("=")
        if not columns:
            raise InputError(f"The owner {owner} has no columns.", "Give each as --owner NAME=COL,COL.")
        held.setdefault(owner, []).extend(map(str.strip, columns.split(",")))
    return held


@cluster.command()
@click.option("-k", "--clusters", "n_clusters", type=int, required=True, help="How many clusters.")
@click.option(
    "--bounds",
    multiple=True,
    required=True,
    callback=files.parse_ranges,
    metavar="COL=LOW:HIGH",
    help="A column, and public bounds that all its values are within. Repeatable.",
)
@click.option(
    "--owner",
    "owners",
    multiple=True,
    required=True,
    metavar="NAME[=COL,COL]",
    help="An owner of some rows, or of these columns of all rows. Repeatable.",
)
@click.option("--init", metavar="FILE", help="The first centroids, which stay secret. By default, k-means++.")
@click.option("--n-init", default=1, show_default=True, help="Keep the best of this many runs.")
@click.option("--max-iter", default=300, show_default=True, help="The most iterations of a run.")
@click.option("--tol", default=0.0, help="Stop once centroids move by at most this part of the widest range.")
@click.option("--min-cluster-size", default=5, show_default=True, help="Leave smaller clusters blank.")
@click.option("--standardize", is_flag=True, help="Count each column's range as 1.")
@click.option(
    "--bits", type=int, help="Bits of a coordinate. By default 16, or more where accuracy needs it."
)
@click.option("--base", type=int, help="N of the 1-out-of-N multiplication: 2, 4, 8 or 16.")
@click.option("--route", type=click.Choice(["garbled", "lookups"]), help="Force a way to find the nearest.")
@click.option("--days", default=7.0, show_default=True, help="When the job and its result are deleted.")
@files.table_options
@both_servers
def propose(
    bounds: dict[str, tuple[float, float]],
    owners: tuple[str, ...],
    init: str | None,
    days: float,
    reading: dict[str, Any],
    peer: str | None,
    as_json: bool,
    **method: Any,
) -> None:
    """Fix a job's terms at both servers, and print its id."""
    from veilml.clustering.kmeans import SEEDED, KMeans
    from veilml.tables import open_table

    given = {name: value for name, value in method.items() if value is not None}
    source = open_table(init, columns=list(bounds), **reading) if init else nullcontext(SEEDED)
    with source as start, _client(peer) as client:
        job = client.propose(KMeans(init=start, **given), bounds, _owners(owners), days=days)
    if as_json:
        return output.print_json(job)
    cluster_output.note_terms(job)
    output.note(f"Each owner now runs `veilml cluster join {job.id} ROWS`.")
    output.say(job.id)


@cluster.command()
@click.argument("job")
@click.argument("rows")
@click.option("--id", "ids", metavar="COL", help="The row ids, where owners hold different columns.")
@click.option("-y", "--yes", is_flag=True, help="Approve the terms without being asked.")
@files.table_options
@both_servers
def join(
    job: str, rows: str, ids: str | None, yes: bool, reading: dict[str, Any], peer: str | None, as_json: bool
) -> None:
    """Approve a job's terms, and send each server one share of ROWS (CSV, xlsx, Parquet or -).

    Nothing is sent unless every row is good. Until the job starts, joining again replaces your rows.
    """

    def approve(offered: "Job", cautions: list[str]) -> None:
        cluster_output.note_terms(offered)
        for caution in cautions:
            output.warn(caution)
        if not yes:
            output.confirm("Join on these terms?", default=False)

    with _client(peer) as client, output.progress("Sending shares") as progress:
        joined = client.join(job, rows, ids=ids, approve=approve, progress=progress, **reading)
        count = output.count(joined.rows.get(client.account, 0), "row")
    if as_json:
        return output.print_json(joined)
    output.done(
        f"Joined with {count}. The job is {joined.describe() if joined.state == 'open' else 'starting'}."
    )
    output.note(f"`veilml cluster result {joined.id}` waits for the result.")


@cluster.command()
@click.argument("job")
@both_servers
def status(job: str, peer: str | None, as_json: bool) -> None:
    """Show a job's terms, and where it stands."""
    with _client(peer) as client:
        found = client.status(job)
    (output.print_json if as_json else cluster_output.show_job)(found)


@cluster.command()
@click.argument("job")
@click.option("-o", "--output", "path", default="-", metavar="FILE", help="Write your rows' labels here.")
@click.option("--centroids", metavar="FILE", help="Write the centroids here as CSV; - for standard output.")
@click.option("--rows", metavar="FILE", help="The table that you joined with, for --plot and --id.")
@click.option("--id", "ids", multiple=True, metavar="COL", help="Copy this column of --rows. Repeatable.")
@click.option("--plot", metavar="FILE", help="Draw your rows and the centroids, as .png, .svg or .pdf.")
@click.option("--timeout", type=click.FloatRange(0, 1e8), metavar="SECONDS", help="Wait no longer.")
@files.table_options
@both_servers
def result(
    job: str,
    path: str,
    centroids: str | None,
    rows: str | None,
    ids: tuple[str, ...],
    plot: str | None,
    timeout: float | None,
    reading: dict[str, Any],
    peer: str | None,
    as_json: bool,
) -> None:
    """Wait for a job, then write the labels of your rows as CSV, and show the centroids."""
    if (plot or ids) and not rows:
        raise InputError("--plot and --id need your table, which no server has.", "Name it with --rows FILE.")
    cluster_output.check_outputs([path, centroids, plot], rows)
    with _client(peer) as client, cluster_output.waiting() as progress:
        found = client.result(job, timeout=timeout, progress=progress)
    copied = {}
    if rows:
        from veilml.clustering.rows import opened

        with opened(rows, found.own_columns, **reading) as table:
            table.require(ids)
            found.plot(table, plot) if plot else found.own_rows(table)
            copied = {name: [text for batch in table.batches() for text in batch.texts(name)] for name in ids}
    if centroids:
        cluster_output.write_centroids(found, centroids)
    if path != "-" or not (as_json or centroids == "-"):
        cluster_output.write_labels(found, path, copied)
    if as_json:
        return output.print_json(cluster_output.result_fields(found) | ({"ids": copied} if ids else {}))
    sys.stdout.flush()
    cluster_output.show_result(found, as_notes="-" in (path, centroids))


@cluster.command()
@click.argument("job")
@both_servers
def cancel(job: str, peer: str | None, as_json: bool) -> None:
    """Stop a job at both servers, and have its shares deleted."""
    with _client(peer) as client:
        ended = client.cancel(job)
    if as_json:
        return output.print_json(ended)
    output.done(f"Job {ended.id} has ended: {ended.state}.")


@cluster.command("list")
@both_servers
def list_jobs(peer: str | None, as_json: bool) -> None:
    """List the jobs that you proposed or are an owner of."""
    with _client(peer) as client:
        jobs = client.jobs()
    if as_json:
        return output.print_json([asdict(job) for job in jobs])
    if not jobs:
        return output.note("You have no jobs. `veilml cluster propose` starts one.")
    lines = [
        [
            job.id,
            output.moment(job.created),
            ", ".join(job.terms.owners),
            job.terms.n_clusters,
            job.describe(),
        ]
        for job in jobs
    ]
    output.table(["Job", "Proposed", "Owners", "Clusters", "State"], lines, numeric=[3])
