"""Classification beside SecretFlow SPU and the textbook protocol."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cloud import local_cloud
from benchmarks.datasets import CATEGORICAL, NAIVE_BAYES, OTHER_KINDS
from benchmarks.measures import Measure, predict_seconds, rows_text, run_peer
from veilml_core.classification.strategy import ROUTES

CASES = [*NAIVE_BAYES, *OTHER_KINDS]
BULK_REQUESTS = 5
WARM_UP_REQUESTS = 2  # the second loads the compiled kernels, as the peer's untimed first request sets up

run_spu = partial(run_peer, "spu_naive_bayes.py")


def single_rows(peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for case in CASES:
            problem = case.problem
            runs = [
                run_spu(method=method, repeat=20, **case.peer_shape)
                for method in ("pairs", "tournament")
                if peers
            ]
            warm = predict_seconds(cloud.warm(problem), problem.model, problem.singles(300))
            results = [("One row, warm", warm, "wall_s", "bytes")]
            if case in NAIVE_BAYES:
                first = cloud.first_row(problem, 7 if case in CATEGORICAL else 3)
                results.append(("First row", first, "first_wall_s", "first_bytes"))
            for work, ours, time, size in results:
                best = min(runs, key=lambda run: run[time], default={})
                yield Measure(work, case.name, *ours, "", best.get(time), best.get(size))
            if peers and case is CATEGORICAL[0]:
                textbook = run_peer("two_key_paillier.py", rows=2, **case.peer_shape)["wall_s"] / 2
                yield Measure("One row, beside the textbook protocol", case.name, warm[0], None, "", textbook)


def bulk_rows(peers: bool) -> Iterator[Measure]:
    """The peer's time is that of its quicker kind of OT, and its bytes those of its leaner."""
    with local_cloud() as cloud:
        for case in CASES:
            problem, count = case.problem, case.bulk_rows
            with cloud.warm(problem) as classifier:
                for rows in problem.requests(count, WARM_UP_REQUESTS):
                    classifier.predict(rows)
                ours = predict_seconds(classifier, problem.model, problem.requests(count, BULK_REQUESTS))
            kinds = ("YACL_Ferret", "YACL_Softspoken") if peers else ()
            runs = [run_spu(ot=kind, rows=count, repeat=3, **case.peer_shape) for kind in kinds]
            theirs = [min(run[field] for run in runs) / count for field in ("wall_s", "bytes") if runs]
            note = f"{count:,} rows a call; {problem.model.schema.shape.width} bits"
            yield Measure("A row in bulk", case.name, ours[0] / count, ours[1] / count, note, *theirs)


def middle_sizes(_peers: bool) -> Iterator[Measure]:
    """The chosen route beside each forced one. A route is dropped once it is far behind."""
    with local_cloud() as cloud:
        for case in NAIVE_BAYES:
            problem = case.problem
            classifiers = {route: cloud.warm(problem, route=route) for route in (None, *ROUTES)}
            for count in (10, 300, 3000):
                requests = problem.requests(count, 3)
                results = {
                    route: predict_seconds(each, problem.model, requests)
                    for route, each in classifiers.items()
                }
                chosen = results.pop(None)
                best = min(results, key=lambda route: results[route][0])
                note = f"{chosen[0] / results[best][0]:.2f} times the best forced route, {best}"
                yield Measure("A call of the SDK", f"{case.name}, {rows_text(count)}", *chosen, note)
                for route, (seconds, _) in results.items():
                    if count > 10 and seconds > 4 * chosen[0]:
                        del classifiers[route]
