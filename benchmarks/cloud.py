"""A local stack at its default settings, with an owner and a user."""

import itertools
import secrets
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import veilml
from benchmarks.measures import predict_seconds
from benchmarks.problems import Problem


class Cloud:
    def __init__(self, stack: Any) -> None:
        self.stack, self.password, self._names = stack, secrets.token_hex(8), itertools.count()
        self.owner, self.user = stack.register("owner"), stack.register("user", self.password)

    def publish(self, problem: Problem) -> Any:
        name = f"model-{next(self._names)}"
        token = self.owner.publish(problem.model, name=name)
        self.owner.grant(name, "user", rows=10**9)
        return token

    def first_row(self, problem: Problem, trials: int) -> tuple[float, float]:
        """Seconds and bytes, each trial on a model that no service has opened yet."""
        results = [
            predict_seconds(self.user.classifier(self.publish(problem)), problem.model, [rows])
            for rows in problem.singles(trials)
        ]
        return statistics.median(seconds for seconds, _ in results), results[0][1]

    def warm(self, problem: Problem, client: Any = None, route: str | None = None) -> Any:
        classifier = (client or self.user).classifier(self.publish(problem), route=route)
        classifier.predict(problem.rows[:1])
        return classifier


@contextmanager
def local_cloud() -> Iterator[Cloud]:
    with veilml.local_stack() as stack:
        if not stack.redis_url:
            raise SystemExit("The benchmark needs Redis: install redis-server, or set VEILML_REDIS_URL.")
        yield Cloud(stack)
