"""Classification over a slow link: by the route that the SDK picks, by each kind forced, and by the peer."""

from collections.abc import Iterator

from benchmarks.classification import run_spu
from benchmarks.cloud import local_cloud
from benchmarks.datasets import NAIVE_BAYES
from benchmarks.measures import Measure, predict_seconds, rows_text
from benchmarks.slow_link import slow_link, slow_peer_link

CASES = [case for case in NAIVE_BAYES if case.name.split()[0] in ("iris", "wine", "SMS")]
MIDDLE_ROWS = 100


def distant_rows(peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud, slow_link(cloud.stack.runner_addresses[0]) as address:
        user = cloud.stack.connect(runner=address)
        user.login("user", cloud.password)
        for case in CASES:
            problem = case.problem
            classifiers = {route: cloud.warm(problem, user, route) for route in (None, "garbled", "lookups")}
            for count in (1, MIDDLE_ROWS, case.bulk_rows):
                requests, note, theirs = problem.requests(count, 3), "", []
                ours = predict_seconds(classifiers[None], problem.model, requests)
                if count == MIDDLE_ROWS:
                    forced = [
                        f"{route} {predict_seconds(classifiers[route], problem.model, requests[:1])[0]:.2f} s"
                        for route in ("garbled", "lookups")
                    ]
                    note = f"forced: {', '.join(forced)}"
                elif peers:
                    options = {"ot": "YACL_Ferret"} if count > 1 else {"method": "pairs"}
                    with slow_peer_link() as link:
                        spu = run_spu(rows=count, repeat=1, **options, **case.peer_shape, **link)
                    theirs = [spu["wall_s"], spu["bytes"]]
                yield Measure(
                    "Over 40 ms and 100 Mbit/s", f"{case.name}, {rows_text(count)}", *ours, note, *theirs
                )
