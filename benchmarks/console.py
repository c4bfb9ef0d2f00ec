"""A file through the console in Chromium, from pressing Classify to the page with its result."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import problems
from benchmarks.cloud import local_cloud
from benchmarks.measures import Measure, check, rows_text, timed
from tests.console.driving import Console, Person, launch_chromium

SIZES = (10, 300, 3000)
TRIALS = 3


def console_rows(_peers: bool) -> Iterator[Measure]:
    problem = problems.categorical(*problems.SHAPES["nursery"], max(SIZES))
    with ExitStack() as held:
        cloud, folder = held.enter_context(local_cloud()), held.enter_context(tempfile.TemporaryDirectory())
        stack = "--server", cloud.stack.address, "--ca-file", cloud.stack.ca_file
        console = held.enter_context(Console(Path(folder), *stack))
        person = Person(launch_chromium(held.enter_context(sync_playwright())), console)
        person.log_in("user", cloud.password)
        person.add_token(cloud.publish(problem).export_secret())
        person.follow("A file")
        for size in SIZES:
            rows = problem.rows[:size]
            lines = [",".join(map(str, row)) for row in [problem.model.columns, *rows]]
            person.upload("Rows to classify", "rows.csv", "\n".join(lines))
            times = [timed(partial(person.press, "Classify the file"))[0] for _ in range(TRIALS)]
            labels = [int(row[-1]) for row in person.download_rows("Download the results")[1:]]
            check(labels, problem.model.encode().predict(rows))
            work = "Console: a file, from Classify to its result"
            yield Measure(work, f"nursery, {rows_text(size)}", statistics.median(times))
