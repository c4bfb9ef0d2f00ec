"""`veilml classify` keeps every label that was charged, and `--resume` pays only for the rest."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.privacy.protocol import NAME, Published
from tests.servers import eventually
from veilml.cli import resuming
from veilml_core.classification.release import SLICE_ROWS

COMMAND = ("classify", "rows.csv", "--token", "model.token", "-o", "out.csv")
ROWS = SLICE_ROWS + 1000


@pytest.fixture
def job(cli, stack, monkeypatch):
    """rows.csv, model.token, and a login whose budget is just enough."""
    published = Published(stack)
    user = published.user(ROWS)
    monkeypatch.setenv("VEILML_CREDENTIAL", user.connection.credential)
    published.token.save("model.token")
    frame = pd.DataFrame(published.rows[:ROWS], columns=published.model.schema.columns)
    frame.assign(id=range(ROWS)).to_csv("rows.csv", index=False)

    def after_first_labels(fault):
        mark = resuming.Journal.mark

        def mark_once(journal, rows):
            monkeypatch.setattr(resuming.Journal, "mark", mark)
            fault()
            mark(journal, rows)

        monkeypatch.setattr(resuming.Journal, "mark", mark_once)

    def check_charged(rows):
        eventually(lambda: published.grant_of(user).used_rows == rows, 10)

    return SimpleNamespace(
        published=published,
        user=user,
        labels=published.labels[:ROWS],
        after_first_labels=after_first_labels,
        press_ctrl_c=lambda: after_first_labels(lambda: os.kill(os.getpid(), signal.SIGINT)),
        check_charged=check_charged,
    )


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def leftovers():
    return sorted(path.suffix for path in Path().glob("out.csv.*"))


def test_ctrl_c_keeps_what_was_charged_and_resume_pays_for_the_rest(cli, job):
    job.press_ctrl_c()
    assert "--resume" in cli(*COMMAND, "--id", "id", status=130).stderr
    (partial,) = Path().glob("*.partial")
    kept = pd.read_csv(partial).iloc[:, 1].tolist()
    assert 0 < len(kept) < ROWS
    assert kept == job.labels[: len(kept)]
    job.check_charged(len(kept))

    with partial.open("a") as file:
        file.write("17,cla")  # as a crash in the middle of a write would leave it
    job.published.owner.publish(job.published.model, NAME, token=job.published.token)
    assert "version 1" in cli(*COMMAND, "--id", "id", "--resume").stderr
    assert pd.read_csv("out.csv").to_numpy().tolist() == [list(pair) for pair in enumerate(job.labels)]
    assert leftovers() == []
    job.check_charged(ROWS)
    assert "nothing to resume" in cli.error(*COMMAND, "--id", "id", "--resume")["message"]


def test_json_from_a_pipe_resumes_after_a_revocation(cli, job):
    command, rows = ("classify", "-", *COMMAND[2:], "--resume"), Path("rows.csv").read_text()
    job.after_first_labels(lambda: job.published.owner.revoke(NAME, job.user.account))
    assert cli.error(*command, input=rows)["reason"] == "GRANT_REVOKED"
    kept = json.loads(next(Path().glob("*.partial")).read_text())
    job.check_charged(len(kept))
    assert cli.error(*command, input=rows)["reason"] == "GRANT_REVOKED"

    job.published.owner.grant(NAME, job.user.account, ROWS - len(kept))
    cli(*command, "--json", input=rows)
    assert [label for row in json.loads(Path("out.csv").read_text()) for label in row.values()] == job.labels
    job.check_charged(ROWS)


def test_resume_refuses_other_rows_or_options_and_loses_nothing(cli, job):
    job.press_ctrl_c()
    cli(*COMMAND, status=130)
    kept, (header, *lines) = next(Path().glob("*.partial")), Path("rows.csv").read_text().splitlines()
    before = kept.read_text()
    assert "options" in cli(*COMMAND, "--resume", "--id", "id", status=1).stderr
    Path("rows.csv").write_text("\n".join([header, *reversed(lines)]))
    assert "is not what" in cli(*COMMAND, "--resume", status=1).stderr
    cli(*COMMAND[:-2], "--resume", status=2)
    assert (kept.read_text(), leftovers()) == (before, [".journal", ".partial"])
    job.check_charged(len(before.splitlines()) - 1)


def test_a_killed_command_loses_at_most_one_slice_and_resumes_as_far_as_the_budget_goes(cli, job):
    """It dies at the worst moment: when the second slice is paid for, and not yet written."""
    script = (
        "import os, signal, itertools; from veilml.cli import classify, main\n"
        "write, count = classify._CsvResults.write, itertools.count()\n"
        "die = lambda: os.kill(os.getpid(), signal.SIGKILL)\n"
        "classify._CsvResults.write = lambda *given: die() if next(count) else write(*given)\n"
        "main.main()"
    )
    assert subprocess.run([sys.executable, "-c", script, *COMMAND]).returncode == -signal.SIGKILL
    kept = len(pd.read_csv(next(Path().glob("*.partial"))))
    assert 0 < job.published.grant_of(job.user).used_rows - kept <= SLICE_ROWS

    job.published.owner.grant(NAME, job.user.account, 300)
    assert "budget" in cli(*COMMAND, "--resume", status=1).stderr
    (partial,) = Path().glob("*.partial")
    assert pd.read_csv(partial).iloc[:, 0].tolist() == job.labels[: kept + 300]
