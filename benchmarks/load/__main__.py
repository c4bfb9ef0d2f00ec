"""Prints a summary on standard error, and one line of JSON on standard output."""

import json
import resource
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, TextIO

import click

import veilml
from benchmarks.load.scenarios import SCENARIOS, Report, Size
from benchmarks.load.target import Target
from veilml_common.concurrency import CORES
from veilml_core.errors import VeilError

MOST_ACCOUNTS = 48


@click.command()
@click.argument("scenario", type=click.Choice(list(SCENARIOS)), default="steady")
@click.option("--users", type=click.IntRange(1, 5000), help="Users at once, each with a connection.")
@click.option("--seconds", type=click.FloatRange(1, 86400), help="Measured time of each run.")
@click.option("--rows", type=click.IntRange(1, 4096), default=1, help="Rows in each call.")
@click.option("--sessions", type=click.IntRange(1, 100_000), default=10_000, help="Sessions that idle opens.")
@click.option("--runners", type=click.IntRange(1, 16), default=1, help="Runners of the local stack.")
@click.option("--api-keys", is_flag=True, help="Users call with API keys, in place of logins.")
@click.option("--address", help="The model-store of your own deployment, in place of a local stack.")
@click.option("--ca-file", type=click.Path(exists=True, dir_okay=False, resolve_path=True), help="Its CA.")
@click.option("--metrics", multiple=True, help="HOST:PORT of the metrics of one of its runners. Repeatable.")
@click.option("--invitations", type=click.File(), help="A file of its invitations, one for each account.")
def main(
    scenario: str,
    users: int | None,
    seconds: float | None,
    rows: int,
    sessions: int,
    runners: int,
    api_keys: bool,
    address: str | None,
    ca_file: str | None,
    metrics: tuple[str, ...],
    invitations: TextIO | None,
) -> None:
    """Put a stack under load, and check every label. Exits with 1 after a wrong label or a failed call."""
    if not address and (ca_file or metrics or invitations):
        raise click.UsageError("--ca-file, --metrics and --invitations go with --address.")
    run, default_users, default_seconds = SCENARIOS[scenario]
    size = Size(users or default_users, seconds or default_seconds, rows, sessions)
    with suppress(ValueError):  # each user takes a file descriptor here, and one in the runner
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        with ExitStack() as cleanup:
            if not address:
                stack = cleanup.enter_context(veilml.local_stack(runners=runners))
                address, ca_file = stack.address, str(stack.ca_file)
                metrics = tuple(str(p.monitor) for name, p in stack.processes.items() if "runner" in name)
            codes = invitations.read().split() if invitations else []
            target = Target(
                cleanup, address, ca_file, metrics, min(size.users, MOST_ACCOUNTS), codes, api_keys=api_keys
            )
            report: Report = {
                "scenario": scenario,
                "cores": CORES,
                "rows_per_call": rows,
                "credentials": "api keys" if api_keys else "logins",
                **run(target, size),
            }
    except (VeilError, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo("\n".join(_summary(report)), err=True)
    click.echo(json.dumps(report))
    if any(result["wrong_labels"] or result["errors"] for result in report["runs"].values()):
        raise SystemExit(1)


def _summary(report: Report, depth: int = 0) -> Iterator[str]:
    for key, value in report.items():
        name = "  " * depth + (key if key.isupper() else key.replace("_", " "))
        if isinstance(value, dict) and value:
            yield name
            yield from _summary(value, depth + 1)
        elif value is not None and not isinstance(value, list):
            yield f"{name:<34}{_shown(value)}"


def _shown(value: Any) -> str:
    return "none" if value == {} else f"{value:,}" if type(value) in (int, float) else str(value)


if __name__ == "__main__":
    main()
