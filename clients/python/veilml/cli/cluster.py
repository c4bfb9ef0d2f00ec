"""The cluster group, and its commands that manage jobs and receipts."""

from typing import TYPE_CHECKING, Any

import click

from veilml.cli import cluster_output, files, options, output
from veilml.cli.cluster_demo import demo
from veilml.cli.cluster_options import both_servers, cluster_client
from veilml.cli.cluster_propose import propose
from veilml.cli.cluster_result import assign, result

if TYPE_CHECKING:
    from veilml.clustering.status import Job


@click.group(commands=[assign, demo, propose, result])
def cluster() -> None:
    """Cluster the pooled rows of several owners, which neither of two servers can read.

    Log in at both servers under one name, with a different password at each.
    """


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

    with cluster_client(peer) as client, output.progress("Sending shares") as progress:
        joined = client.join(job, rows, ids=ids, approve=approve, progress=progress, **reading)
        count = output.count(joined.rows.get(client.account, 0), "row")
    if as_json:
        return output.print_json(cluster_output.job_fields(joined))
    output.done(
        f"Joined with {count}. The job is {joined.describe() if joined.state == 'open' else 'starting'}."
    )
    output.note(f"`veilml cluster result {joined.id}` waits for the result.")
    output.note(
        f"Only your receipt in {client.receipts.folder} opens it; `veilml cluster receipt` copies that."
    )


@cluster.command()
@click.argument("job")
@both_servers
def status(job: str, peer: str | None, as_json: bool) -> None:
    """Show a job's terms, and where it stands."""
    with cluster_client(peer) as client:
        found = client.status(job)
    if as_json:
        return output.print_json(cluster_output.job_fields(found))
    cluster_output.show_job(found)


@cluster.command()
@click.argument("job")
@both_servers
def cancel(job: str, peer: str | None, as_json: bool) -> None:
    """Stop a job at both servers, and have its shares deleted."""
    with cluster_client(peer) as client:
        ended = client.cancel(job)
    if as_json:
        return output.print_json(cluster_output.job_fields(ended))
    output.done(f"Job {ended.id} has ended: {ended.state}.")


@cluster.command("list")
@both_servers
def list_jobs(peer: str | None, as_json: bool) -> None:
    """List the jobs that you proposed or are an owner of."""
    from veilml.clustering.wording import summary

    with cluster_client(peer) as client:
        jobs = client.jobs()
    if as_json:
        return output.print_json(list(map(cluster_output.job_fields, jobs)))
    if not jobs:
        return output.note("You have no jobs. `veilml cluster propose` starts one.")
    lines = [
        [
            job.id,
            output.moment(job.created),
            ", ".join(job.terms.owners),
            summary(job.terms),
            job.describe(),
        ]
        for job in jobs
    ]
    output.table(["Job", "Proposed", "Owners", "Makes", "State"], lines)


@cluster.command()
@click.argument("job")
@click.option("-y", "--yes", is_flag=True, help="Delete without being asked.")
@both_servers
def delete(job: str, yes: bool, peer: str | None, as_json: bool) -> None:
    """Have both servers delete your result of a job. Other owners keep theirs."""
    with cluster_client(peer) as client:
        job_id = client.status(job).id
        if not yes:
            output.confirm(f"Delete your result of job {job_id} for good?", default=False)
        client.delete_result(job_id)
    if as_json:
        return output.print_json({"job": job_id, "deleted": True})
    output.done(f"Both servers have deleted your result of job {job_id}.")


@cluster.group()
def receipt() -> None:
    """Move a job's receipt, which alone opens your result, to another machine. Keep it secret."""


@receipt.command("export")
@click.argument("job")
@click.argument("file")
@both_servers
def export_receipt(job: str, file: str, peer: str | None, as_json: bool) -> None:
    """Write your receipt for a job to a new FILE."""
    with cluster_client(peer) as client:
        client.export_receipt(job, file)
    if as_json:
        return output.print_json({"file": file})
    output.done(f"Wrote {file}. On the other machine, run `veilml cluster receipt import {file}`.")


@receipt.command("import")
@click.argument("file")
@options.json_option
def import_receipt(file: str, as_json: bool) -> None:
    """Keep the receipt in FILE with your own."""
    from veilml.clustering.receipts import Receipts

    added = Receipts().add(file)
    if as_json:
        return output.print_json({"job": added.terms.id, "owner": added.owner})
    output.done(f"{added.owner} can now read the result of job {added.terms.id} here.")
