"""The first row and a warm row in Chromium, from a page of another origin, through the gateway."""

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import veilml
from benchmarks import problems
from benchmarks.cloud import Cloud
from benchmarks.measures import Measure, check
from tests.browser.site import chromium, serve_site

ROOT = Path(__file__).parent.parent
WARM_ROWS = 150
FIRST_ROWS = 5

# The first time includes loading the scripts, starting the worker, connecting and opening the session.
_TIME_ROWS = """async ({ gateway, credential, token, rows }) => {
  let start = performance.now();
  const { connect } = await import("./veilml.js");
  const classifier = await (await connect(gateway, { credential })).classifier(token);
  const results = [];
  for (const row of rows) {
    const [label] = await classifier.predict([row]);
    results.push([(performance.now() - start) / 1000, label]);
    start = performance.now();
  }
  return results;
}"""


def _visit(
    browser: Any, origin: str, job: dict[str, Any], problem: problems.Problem, count: int
) -> list[float]:
    """The seconds of each of `count` rows, for a new visitor with an empty cache. Every label is checked."""
    rows = problem.rows[:count]
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{origin}/blank.html")
        listed = rows if isinstance(rows, list) else rows.tolist()
        seconds, labels = zip(*page.evaluate(_TIME_ROWS, {**job, "rows": listed}), strict=True)
    check(labels, problem.model.encode().predict(rows))
    return list(seconds)


def _problems() -> dict[str, problems.Problem]:
    rows, labels = load_iris(return_X_y=True)
    iris = problems.Problem(veilml.load_model(GaussianNB().fit(rows, labels)), rows)
    return {"iris": iris, "text, 5,000 words": problems.text(5000, WARM_ROWS)}


def browser_rows(_peers: bool) -> Iterator[Measure]:
    subprocess.run(["make", "-s", "-C", ROOT, "typescript"], check=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_site(Path(folder)) as origin,
        veilml.local_stack(origins=[origin]) as stack,
        chromium() as browser,
    ):
        cloud = Cloud(stack)
        credential = cloud.user.create_key("site", scopes=["classify"]).secret

        def visit(problem: problems.Problem, count: int) -> list[float]:
            """Each visit is to a model that no service has opened yet."""
            token = cloud.publish(problem).export_secret().decode()
            job = {"gateway": stack.gateway_url, "credential": credential, "token": token}
            return _visit(browser, origin, job, problem, count)

        for shape, problem in _problems().items():
            warm = visit(problem, WARM_ROWS)[1:]
            first = [visit(problem, 1)[0] for _ in range(FIRST_ROWS)]
            yield Measure("Chromium: one row, warm", shape, statistics.median(warm))
            yield Measure(
                "Chromium: first row", shape, statistics.median(first), note="from loading the script"
            )
