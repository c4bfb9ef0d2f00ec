"""The TypeScript client's first row and warm row, beside the Python client's on the same stack."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import problems
from benchmarks.cloud import Cloud, local_cloud
from benchmarks.measures import Measure, check, predict_seconds

ROOT = Path(__file__).parent.parent
WARM_ROWS = 500
FIRST_ROWS = 7


def _run_in_node(cloud: Cloud, problem: problems.Problem) -> dict[str, Any]:
    """Each first row is on a model that no service has opened yet."""
    with tempfile.TemporaryDirectory() as folder:
        tokens = [f"{folder}/{trial}.token" for trial in range(FIRST_ROWS + 1)]
        for path in tokens:
            cloud.publish(problem).save(path)
        login = {
            "address": cloud.stack.address,
            "caFile": str(cloud.stack.ca_file),
            "password": cloud.password,
        }
        job = json.dumps({**login, "tokens": tokens, "rows": problem.rows.tolist()}).encode()
        return json.loads(
            subprocess.check_output(["node", ROOT / "clients/typescript/bench/rows.mjs"], input=job)
        )


def typescript_rows(_peers: bool) -> Iterator[Measure]:
    subprocess.run(["make", "-s", "-C", ROOT, "typescript"], check=True)
    with local_cloud() as cloud:
        for shape, sizes in problems.SHAPES.items():
            problem = problems.categorical(*sizes, WARM_ROWS)
            runs = _run_in_node(cloud, problem)
            warm = predict_seconds(cloud.warm(problem), problem.model, problem.singles(WARM_ROWS))
            for work, results, (python_seconds, _) in [
                ("TypeScript client: one row, warm", runs["warm"], warm),
                ("TypeScript client: first row", runs["first"], cloud.first_row(problem, FIRST_ROWS)),
            ]:
                times, labels = zip(*results, strict=True)
                check(labels, problem.model.encode().predict(problem.rows[: len(labels)]))
                seconds = statistics.median(times)
                yield Measure(
                    work, shape, seconds, None, f"{seconds / python_seconds:.1f} times the Python client's"
                )
