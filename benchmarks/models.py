"""Large models, and the whole command line."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import problems
from benchmarks.cloud import Cloud, local_cloud
from benchmarks.datasets import NAIVE_BAYES
from benchmarks.measures import Measure, check, predict_seconds, rows_text, timed
from benchmarks.peak_memory import peak_megabytes
from benchmarks.problems import Problem

LARGE_TEXT = "50,000 words, 20 classes"
LARGE_MODELS = {
    LARGE_TEXT: partial(problems.text, 50_000, 400, classes=20),
    "102 classes, 140 categories": partial(problems.categorical, 102, [2] * 138 + [16, 5], 2000),
}


class Command:
    """`veilml classify` of one published model, as its user, with a home folder of its own."""

    def __init__(self, cloud: Cloud, problem: Problem, folder: str) -> None:
        self._cloud, self._problem, self._folder = cloud, problem, Path(folder)
        self.publishing_seconds, self.token = timed(partial(cloud.publish, problem))
        self.token.save(self._folder / "token")
        settings = {"HOME": folder, "SERVER": cloud.stack.address, "CA_FILE": cloud.stack.ca_file}
        environment = os.environ | {f"VEILML_{name}": str(value) for name, value in settings.items()}
        self._run = partial(
            subprocess.run, env=environment, cwd=Path.cwd(), check=True, capture_output=True, text=True
        )
        self._run([sys.executable, "-m", "veilml", "login", "user"], input=cloud.password)

    def measure(self, work: str, name: str, count: int) -> Measure:
        rows_file, labels_file, token = (self._folder / name for name in ("rows.csv", "labels.csv", "token"))
        model, (rows,) = self._problem.model, self._problem.requests(count, 1)
        pd.DataFrame(rows, columns=model.schema.columns).to_csv(rows_file, index=False)
        classify = [
            sys.executable,
            "-m",
            "veilml",
            "classify",
            rows_file,
            "--token",
            token,
            "-o",
            labels_file,
        ]
        seconds, megabytes = map(
            float, self._run([sys.executable, "-m", "benchmarks.peak_memory", *classify]).stdout.split()
        )
        check(pd.read_csv(labels_file).iloc[:, -1], model.encode().predict(rows))
        services = max(peak_megabytes(process.pid) for process in self._cloud.stack.processes.values())
        note = f"peak memory: command {megabytes:.0f} MB, any service {services:.0f} MB"
        return Measure(work, f"{name}, {rows_text(count)}", seconds, None, note)


def large_models(_peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for name, make in LARGE_MODELS.items():
            problem = make()
            with tempfile.TemporaryDirectory() as folder:
                command = Command(cloud, problem, folder)
                yield Measure("Publish", name, command.publishing_seconds)
                yield command.measure("`veilml classify`, the first time", name, 1)
                yield command.measure("`veilml classify`, whole command", name, 1)
                classifier, count = (
                    cloud.user.classifier(command.token, cache=Path(folder, "shares")),
                    len(problem.rows),
                )
                classifier.predict(problem.rows[:1])
                yield Measure(
                    "One row, warm", name, *predict_seconds(classifier, problem.model, problem.singles(300))
                )
                seconds, size = predict_seconds(classifier, problem.model, [problem.rows] * 3)
                yield Measure("A row in bulk", name, seconds / count, size / count, f"{count:,} rows a call")


def command_line(_peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for case in NAIVE_BAYES[1::2] + NAIVE_BAYES[-1:]:
            with tempfile.TemporaryDirectory() as folder:
                command = Command(cloud, case.problem, folder)
                yield command.measure("`veilml classify`, the first time", case.name, 1)
                for count in (1, 10, 300, 3000, *[1_000_000] * (case is NAIVE_BAYES[1])):
                    yield command.measure("`veilml classify`, whole command", case.name, count)
