"""publish."""

import re
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import files, options, output
from veilml.cli.shares import parse_shares
from veilml_core.errors import InputError, Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.model import Model
    from veilml.publishing import Preview, Publication

SHOWN_LINES = 20


@click.command()
@click.argument("path", metavar="MODEL")
@click.option("--name", help="Its name in the catalogue. By default, the file's.")
@click.option("--token", metavar="FILE", help="The token to write, or to reuse. By default, NAME.token.")
@click.option("--description", default="", help="Shown in the catalogue.")
@click.option(
    "--listed/--unlisted",
    default=None,
    help="Whether everyone sees the model, or only its grantees. By default as before; a new one is listed.",
)
@click.option("--dry-run", is_flag=True, help="Show and check everything, in full; upload nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--check", metavar="ROWS", help="Example rows: fit ranges to them, and compare labels on them.")
@click.option("--predictions", metavar="COL", help="The column of ROWS with the training tool's own labels.")
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    default=0.998,
    show_default=True,
    metavar="SHARE",
    help="Publish only if --check agrees on this share of the rows.",
)
@click.option(
    "--threshold",
    callback=parse_shares,
    metavar="P",
    help="Answer the class of --of from this probability on.",
)
@click.option(
    "--bands", callback=parse_shares, metavar="P,P,...", help="Answer with a band of the probability of --of."
)
@click.option("--of", metavar="CLASS", help="The class that --threshold or --bands is about.")
@click.option(
    "--band-names", metavar="NAME,NAME,...", help="One more than --bands has edges. All can see them."
)
@files.range_option
@click.option("--max-count", type=click.IntRange(1), metavar="N", help="The largest count a row may hold.")
@click.option(
    "--density-floor", type=float, metavar="P", help="Replace PMML's floor on densities; 0 for none."
)
@click.option("--fractional", is_flag=True, default=None, help="Counts and other numbers need not be whole.")
@files.unknown_option
@files.table_options
@options.server_options()
@options.json_option
def publish(
    path: str,
    name: str | None,
    token: str | None,
    description: str,
    listed: bool | None,
    dry_run: bool,
    yes: bool,
    check: str | None,
    predictions: str | None,
    min_agreement: float,
    threshold: list[float] | None,
    bands: list[float] | None,
    of: str | None,
    band_names: str | None,
    unknown: str,
    reading: dict[str, Any],
    as_json: bool,
    **loading: Any,
) -> None:
    """Encrypt MODEL, a JSON or PMML file, and upload it as the next version of its name.

    It first shows who will see what. Publishing again with the same token moves its holders to the new
    version; with a new token, they keep the old one.
    """
    if not check and (predictions or reading):
        raise click.UsageError("--predictions and the options for tables describe the file given to --check.")
    if (threshold and (bands or len(threshold) > 1)) or (band_names and not bands):
        raise click.UsageError("Give one --threshold, or else --bands, which --band-names can name.")
    if of is not None and not (threshold or bands):
        raise click.UsageError("--of names the class of --threshold or --bands.")
    name = name or "-".join(re.findall(r"[a-zA-Z0-9][\w.-]*", Path(path).stem, re.ASCII)) or "model"
    token = token or f"{name.rpartition('/')[2].lower()}.token"
    with ExitStack() as held:
        client = None if dry_run else held.enter_context(options.logged_in())

        from veilml import publishing
        from veilml.compatibility import breaking_change
        from veilml.importers.loading import load_model
        from veilml.records import Listing
        from veilml.tables import open_table
        from veilml.token import is_token_text

        reused = publishing.prepare(client.connection, client.own_name(name), token)[1] if client else None
        with output.working("Encoding the model"):
            model = _decided(load_model(path, **loading), threshold, bands, of, band_names)
            rows = None
            if check:  # one table serves both passes, since standard input can be opened only once
                columns = [*model.columns, *([predictions] if predictions else [])]
                rows = held.enter_context(open_table(check, columns=columns, **reading))
                model = load_model(model, rows=rows, unknown=unknown, **loading | {"density_floor": None})
            preview = publishing.preview(model, rows, predictions=predictions, unknown=unknown)
        if not as_json:
            _show(preview, in_full=dry_run, listed=listed)
        if check and not predictions:
            output.note(
                "To compare with the training tool's own labels, name their column with --predictions."
            )
        _check_agreement(preview, min_agreement, refuse=bool(check))
        report = {
            "public": preview.public,
            "disclosure": asdict(preview.disclosure),
            "agreement": asdict(preview.agreement) | {"rate": preview.agreement.rate},
            "extraction_rows": preview.extraction_rows,
        }
        if client is None:
            output.print_json(report) if as_json else output.note("Nothing was uploaded.")
            return
        change = reused and breaking_change(client.connection, reused, Listing.of(preview.schema))
        if change:
            _confirm_breaking(change, yes=yes, as_json=as_json)
        elif not (yes or as_json):
            output.confirm(f"Publish {name} as {client.account}?", default=True)
        with output.progress("Encrypting and uploading") as progress:
            published = publishing.publish(
                client.connection,
                model,
                client.own_name(name),
                description,
                token,
                progress,
                listed=listed,
                breaking=bool(change),
            )
        token = "given" if is_token_text(token) else token
        if as_json:
            output.print_json(asdict(published.info) | report | {"token": token})
        else:
            _show_outcome(client, published, token, reused is not None)


def _confirm_breaking(change: str, *, yes: bool, as_json: bool) -> None:
    """Unlike the usual question, this one is not taken as answered when nobody is there."""
    if not yes and (as_json or not output.can_ask()):
        hint = "Name a new file with --token, and they keep their version. Or add --yes."
        raise VeilError(Reason.BREAKING_CHANGE, change, hint)
    output.warn(change)
    if not yes:
        output.confirm("Publish it under the same token all the same?", default=False)


def _decided(
    model: "Model",
    threshold: list[float] | None,
    bands: list[float] | None,
    of: str | None,
    names: str | None,
) -> "Model":
    if not (edges := threshold or bands):
        return model
    if of is None:
        classes = " or ".join(map(str, model.scored_classes[:SHOWN_LINES]))
        raise InputError("Whose probability is meant?", f"Name the class with --of: {classes}.")
    if threshold:
        return model.threshold(edges[0], of=of)
    return model.bands(edges, of=of, names=[name.strip() for name in names.split(",")] if names else None)


def _show(preview: "Preview", *, in_full: bool, listed: bool | None) -> None:
    viewers = {
        True: "every account",
        False: "your grantees, since it is unlisted",
        None: "every account, unless it is unlisted",
    }
    for heading, lines in (
        (f"Seen by the cloud and {viewers[listed]}", preview.disclosure.listed),
        ("Seen by the cloud and your grantees", preview.disclosure.shape),
        ("Seen only by holders of the token", preview.disclosure.sealed),
    ):
        output.heading(heading)
        shown = lines if in_full else lines[:SHOWN_LINES]
        for line in shown:
            output.say(f"  {line}")
        if more := len(lines) - len(shown):
            output.say(f"  and {output.count(more, 'more line')}, which --dry-run shows")
    output.heading("What stays secret")
    output.say("  Every probability, weight, mean, variance and threshold that is not listed above.")
    if preview.extraction_rows:
        output.say(f"  A cheating user could extract them in as few as {preview.extraction_rows:,} rows.")
    output.heading("Agreement")
    output.say(f"  {preview.agreement}")
    output.say()


def _check_agreement(preview: "Preview", least: float, *, refuse: bool) -> None:
    agreement = preview.agreement
    if refuse and not agreement.rows:
        raise InputError("The file given to --check has no rows, so nothing was published.")
    if agreement.rate >= least:
        return
    if not refuse:
        output.warn(
            f"That is only {agreement.rate:.2%} agreement. Try real rows with --check, or use --range."
        )
        return
    raise InputError(
        f"The check failed: {agreement.disagreements:,} of {agreement.rows:,} labels differ from "
        f"{agreement.reference}, so nothing was published.",
        "Check that they come from this model; see --range and --density-floor; or lower --min-agreement.",
    )


def _show_outcome(client: "Client", published: "Publication", token: str, reused: bool) -> None:
    info = published.info
    output.done(f"Published {info.full_name} version {info.version} ({output.size(info.size_bytes)}).")
    if reused:
        output.say(f"The token {token} is unchanged, and now opens this version.")
    else:
        output.say(f"The token is in {token}. Keep it safe: it cannot be made again.")
    if any(version.key_id != info.key_id for version in client.model(info.name).versions):
        output.say("Holders of an earlier token keep their version, until you delete it.")
    if not reused:
        output.note(f"Next: veilml grant {info.name} USER --rows 1000")
