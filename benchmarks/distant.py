"""Classification over a slow link, by the route that the SDK picks and by each route forced."""

from collections.abc import Iterator

from benchmarks import problems
from benchmarks.cloud import local_cloud
from benchmarks.measures import Measure, predict_seconds, rows_text
from benchmarks.slow_link import slow_link

CASES = {"iris": (1, 100, 2000, 20_000), "audiology": (1, 10, 200, 2000)}


def distant_rows(_peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud, slow_link(cloud.stack.runner_addresses[0]) as address:
        user = cloud.stack.connect(runner=address)
        user.login("user", cloud.password)
        for shape, counts in CASES.items():
            problem = problems.categorical(*problems.SHAPES[shape], counts[-1])
            classifiers = {route: cloud.warm(problem, user, route) for route in (None, "garbled", "lookups")}
            for count in counts:
                routes = (
                    (None, "lookups") if count == counts[-1] else classifiers
                )  # garbling these takes long
                requests = [problem.rows[:count]] * 3
                results = {
                    route: predict_seconds(classifiers[route], problem.model, requests) for route in routes
                }
                note = ", ".join(
                    f"{route} {seconds:.2f} s" for route, (seconds, _) in results.items() if route
                )
                yield Measure(
                    "Over 40 ms and 100 Mbit/s",
                    f"{shape}, {rows_text(count)}",
                    *results[None],
                    f"forced: {note}",
                )
