"""doctor."""

import sys

import click

from veilml.cli import options, output

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
CHECK_WIDTH = 21


@click.command()
@click.option("--token", metavar="FILE", help="Also check this token, and your grant on its model.")
@options.server_options()
@options.json_option
def doctor(token: str | None, as_json: bool) -> None:
    """Check the settings, each service and your login, and say how to fix what fails.

    It changes nothing and spends no budget. The exit status is 1 if a check fails.
    """
    from veilml.doctor import examine

    findings = []
    for finding in examine(
        options.chosen("server"),
        options.chosen("ca_file"),
        options.chosen("account"),
        token,
        options.given_credential(),
    ):
        findings.append(finding)
        if not as_json:
            lead = f"{finding.status:<8} {finding.check:<{CHECK_WIDTH}}  "
            output.say(finding.detail, lead=lead, fg=COLOURS[finding.status])
            if finding.fix:
                output.say(finding.fix, lead="Fix: ".rjust(len(lead)), bold=True)
    healthy = all(finding.status != "failed" for finding in findings)
    if as_json:
        output.print_json({"ok": healthy, "checks": findings})
    if not healthy:
        sys.exit(1)
