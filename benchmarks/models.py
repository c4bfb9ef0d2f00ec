"""Other kinds and sizes of model, each at its usual size and at ten times that, and the command line."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import problems
from benchmarks.cloud import local_cloud
from benchmarks.measures import Measure, check, predict_seconds, rows_text, timed
from benchmarks.peak_memory import peak_megabytes

MODELS = {
    "Gaussian, 4 features, 3 classes": partial(problems.gaussian, 3, 4, 10_000),
    "Gaussian, 40 features, 3 classes": partial(problems.gaussian, 3, 40, 2000),
    "Text, 5,000 words": partial(problems.text, 5000, 300),
    "Text, 50,000 words": partial(problems.text, 50_000, 30),
    "102 classes, 14 features": partial(problems.categorical, 102, [2] * 12 + [16, 5], 2000),
    "102 classes, 140 features": partial(problems.categorical, 102, [2] * 138 + [16, 5], 500),
}


def other_models(_peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for shape, make in MODELS.items():
            problem = make()
            yield Measure("Publish", shape, timed(partial(cloud.publish, problem))[0])
            yield Measure("First row", shape, *cloud.first_row(problem, 3))
            classifier, count = cloud.warm(problem), len(problem.rows)
            yield Measure(
                "One row, warm", shape, *predict_seconds(classifier, problem.model, problem.singles(30))
            )
            seconds, size = predict_seconds(classifier, problem.model, [problem.rows] * 2)
            yield Measure("A row in bulk", shape, seconds / count, size / count, f"{count:,} rows a call")


def command_line(_peers: bool) -> Iterator[Measure]:
    problem = problems.categorical(*problems.SHAPES["nursery"], 1_000_000)
    with local_cloud() as cloud, tempfile.TemporaryDirectory() as folder:
        rows, labels, token = (Path(folder, name) for name in ("rows.csv", "labels.csv", "token"))
        cloud.publish(problem).save(token)
        settings = {"HOME": folder, "SERVER": cloud.stack.address, "CA_FILE": cloud.stack.ca_file}
        environment = os.environ | {f"VEILML_{name}": str(value) for name, value in settings.items()}
        veilml = [sys.executable, "-m", "veilml"]
        run = partial(subprocess.run, env=environment, check=True, capture_output=True, text=True)
        run([*veilml, "login", "user"], input=cloud.password)
        for count in (1, 12_960, 129_600, 1_000_000):
            pd.DataFrame(problem.rows[:count], columns=problem.model.schema.columns).to_csv(rows, index=False)
            command = [
                sys.executable,
                "-m",
                "benchmarks.peak_memory",
                *veilml,
                "classify",
                rows,
                "--token",
                token,
            ]
            seconds, megabytes = map(float, run([*command, "-o", labels]).stdout.split())
            check(pd.read_csv(labels).iloc[:, -1], problem.model.encode().predict(problem.rows[:count]))
            services = max(peak_megabytes(process.pid) for process in cloud.stack.processes.values())
            note = f"peak memory: command {megabytes:.0f} MB, any service {services:.0f} MB"
            yield Measure(
                "`veilml classify`, whole command", f"nursery, {rows_text(count)}", seconds, None, note
            )
