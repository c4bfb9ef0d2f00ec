"""cluster propose."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import cluster_output, files, output
from veilml.cli.cluster_options import Command, both_servers, cluster_client
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.clustering.client import ClusterClient
    from veilml.clustering.methods import Method
    from veilml_common.jobs import Terms


def _by_column(_ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not like {option.metavar}.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _column_option(name: str, variable: str, metavar: str, text: str) -> Callable[[Command], Command]:
    return click.option(
        name, variable, multiple=True, callback=_by_column, metavar=metavar, help=f"{text} Repeatable."
    )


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


@click.command()
@click.option("-k", "--clusters", "n_clusters", type=int, help="Run k-means, with so many clusters.")
@click.option("--hierarchy", is_flag=True, help="Build a tree that each owner can cut at any K.")
@click.option("--describe", is_flag=True, help="Give only each column's pooled count, mean and deviation.")
@click.option("--like", metavar="JOB", help="Copy this job's terms. Other options change them.")
@click.option(
    "--bounds",
    multiple=True,
    callback=files.parse_ranges,
    metavar="COL=LOW:HIGH",
    help="A column of numbers, and public bounds that all its values are within. Repeatable.",
)
@_column_option("--categories", "categories", "COL=A,B,C", "A column of categories, and all of them.")
@_column_option("--fill", "fill", "COL=VALUE", "What a missing value counts as.")
@_column_option("--weight", "weights", "COL=NUMBER", "Multiply a column's differences.")
@click.option(
    "--owner",
    "owners",
    multiple=True,
    metavar="NAME[=COL,COL]",
    help="An owner of some rows, or of these columns of all rows. Repeatable.",
)
@click.option("--standardize", is_flag=True, default=None, help="Count each column's bounds as a range of 1.")
@click.option(
    "--z-scores", metavar="JOB", help="Scale and fill by this describe job, and default to its columns."
)
@click.option("--show-sizes", is_flag=True, default=None, help="Give the owners each cluster's size.")
@click.option("--no-inertia", "show_inertia", flag_value=False, default=None, help="Give them no inertia.")
@click.option("--epsilon", type=float, help="Make the result differentially private.")
@click.option("--delta", type=float, help="With --epsilon. By default 1e-6.")
@click.option("--leaves", type=int, help="Of a hierarchy. By default from the number of rows.")
@click.option("--init", metavar="FILE", help="The first centroids, which stay secret. By default, k-means++.")
@click.option("--n-init", type=int, help="Keep the best of this many runs. By default up to 10, by the size.")
@click.option("--max-iter", type=int, help="The most iterations of a run. By default 300 for plain k-means.")
@click.option("--tol", type=float, help="Stop once centroids move by at most this part of the widest range.")
@click.option(
    "--min-cluster-size", type=int, help="Leave smaller clusters blank. By default 5, or 20 with sizes."
)
@click.option("--min-count", type=int, help="Describe no column that has fewer values. By default 20.")
@click.option(
    "--bits", type=int, help="Bits of a coordinate. By default 16, or more where accuracy needs it."
)
@click.option("--base", type=int, help="N of the 1-out-of-N multiplication: 2, 4, 8 or 16.")
@click.option("--route", type=click.Choice(["garbled", "lookups"]), help="Force a way to find the nearest.")
@click.option("--days", default=7.0, show_default=True, help="When the job and its result are deleted.")
@files.table_options
@both_servers
def propose(
    hierarchy: bool,
    describe: bool,
    like: str | None,
    bounds: dict[str, tuple[float, float]],
    categories: dict[str, str],
    fill: dict[str, str],
    weights: dict[str, str],
    owners: tuple[str, ...],
    z_scores: str | None,
    days: float,
    reading: dict[str, Any],
    peer: str | None,
    as_json: bool,
    **parameters: Any,
) -> None:
    """Fix a job's terms at both servers, and print its id. Give one of -k, --hierarchy and --describe."""
    from veilml.clustering.wording import unlike_ranges
    from veilml.tables import open_table

    given = {name: value for name, value in parameters.items() if value is not None}
    asked = {"k-means": "n_clusters" in given, "hierarchy": hierarchy, "describe": describe}
    kinds = [kind for kind, is_asked in asked.items() if is_asked]
    if len(kinds) > 1 or not (kinds or like):
        raise click.UsageError("Give one of -k (--clusters), --hierarchy and --describe.")
    if not (like or z_scores or (owners and (bounds or categories))):
        raise click.UsageError("Give the owners with --owner, and the columns with --bounds or --categories.")
    listed = {name: [part.strip() for part in text.split(",")] for name, text in categories.items()}
    changes = {"bounds": bounds, "categories": listed, "fill": fill, "weights": weights}

    with cluster_client(peer) as client, ExitStack() as opened:
        old = client.status(like).terms if like else None
        arguments = _table_arguments(client, old, z_scores, changes)
        if owners:
            arguments["owners"] = _owners(owners)
        if "init" in given:
            columns = [*arguments["bounds"], *arguments["categories"]]
            given["init"] = opened.enter_context(open_table(given["init"], columns=columns, **reading))
        job = client.propose(_method(kinds, old, given, bool(z_scores)), **arguments, days=days)
    for note in unlike_ranges(job.terms):
        output.warn(note)
    if as_json:
        return output.print_json(cluster_output.job_fields(job))
    cluster_output.note_terms(job)
    output.note(f"Each owner now runs `veilml cluster join {job.id} ROWS`.")
    output.say(job.id)


def _table_arguments(
    client: "ClusterClient", old: "Terms | None", z_scores: str | None, changes: dict[str, Any]
) -> dict[str, Any]:
    """The options, on top of the columns and owners of an old job or else of the describe job."""
    from veilml.clustering.proposal import table_arguments

    if old:
        copied = table_arguments(old)
    elif z_scores:
        copied = table_arguments(client.status(z_scores).terms)
        if changes["bounds"] or changes["categories"]:  # they choose among the columns
            copied = {"owners": copied["owners"]}
    else:
        return changes
    merged = {name: copied.get(name, {}) | change for name, change in changes.items()}
    return copied | merged | ({"z_scores": z_scores} if z_scores else {})


def _method(kinds: list[str], old: "Terms | None", given: dict[str, Any], described: bool) -> "Method":
    from veilml.clustering.methods import METHODS, method_like

    kind = old.kind if old and not kinds else kinds[0]
    if unfit := given.keys() - {own.name for own in fields(METHODS[kind])}:
        option = "no-inertia" if min(unfit) == "show_inertia" else min(unfit).replace("_", "-")
        raise click.UsageError(f"A {kind} job takes no --{option}.")
    return method_like(old, kind, given, described=described) if old else METHODS[kind](**given)
