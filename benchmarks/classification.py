"""Classification beside SecretFlow SPU and the textbook protocol."""

from collections.abc import Iterator
from functools import partial

from benchmarks import problems
from benchmarks.cloud import local_cloud
from benchmarks.measures import Measure, predict_seconds, run_peer

BULK_ROWS = {"iris": 10_000, "nursery": 10_000, "audiology": 2000}
BULK_REQUESTS = 5


def _shape_options(shape: str) -> dict[str, object]:
    classes, values = problems.SHAPES[shape]
    return {"classes": classes, "values": ",".join(map(str, values))}


def single_rows(peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for shape, sizes in problems.SHAPES.items():
            problem, options = problems.categorical(*sizes, 500), _shape_options(shape)
            warm = predict_seconds(cloud.warm(problem), problem.model, problem.singles(500))
            first = cloud.first_row(problem, 7)
            spu = partial(run_peer, "spu_naive_bayes.py", repeat=20, **options)
            runs = [spu(method=method) for method in ("pairs", "tournament") if peers]
            for work, ours, time, size in [
                ("One row, warm", warm, "wall_s", "bytes"),
                ("First row", first, "first_wall_s", "first_bytes"),
            ]:
                best = min(runs, key=lambda run: run[time], default={})
                yield Measure(work, shape, *ours, "", best.get(time), best.get(size))
            if peers and shape != "audiology":
                textbook = run_peer("two_key_paillier.py", rows=2, **options)
                yield Measure(
                    "One row, beside the textbook protocol", shape, warm[0], None, "", textbook["wall_s"] / 2
                )


def bulk_rows(peers: bool) -> Iterator[Measure]:
    with local_cloud() as cloud:
        for shape, count in BULK_ROWS.items():
            problem = problems.categorical(*problems.SHAPES[shape], count * BULK_REQUESTS)
            requests = [problem.rows[start::BULK_REQUESTS] for start in range(BULK_REQUESTS)]
            totals = predict_seconds(cloud.warm(problem), problem.model, requests)
            seconds, size = (total / count for total in totals)
            spu = peers and run_peer(
                "spu_naive_bayes.py", ot="YACL_Ferret", rows=count, **_shape_options(shape)
            )
            theirs = (spu["wall_s"] / count, spu["bytes"] / count) if spu else ()
            yield Measure("A row in bulk", shape, seconds, size, f"{count:,} rows a call", *theirs)
