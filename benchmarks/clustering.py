"""Whole k-means jobs, from the proposal to both owners' results, beside SecretFlow SPU."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import veilml
from benchmarks.measures import Measure, check, run_peer, timed
from benchmarks.peak_memory import peak_megabytes
from benchmarks.slow_link import slow_link, slow_peer_link
from tests.core.integer_kmeans import integer_kmeans
from veilml_core.clustering.grid import DEFAULT_BITS, Grid

# Rows, columns, clusters and iterations.
SHAPES = [(400, 2, 3, 15), (10_000, 2, 5, 10), (10_000, 10, 8, 2), (10_000, 40, 6, 5), (100_000, 2, 5, 1)]


def _unsettled_rows(rows: int, columns: int, clusters: int, iterations: int) -> tuple[Any, Any]:
    """Rows on which Lloyd runs all its iterations, as the peer always does; and their labels."""
    for seed in itertools.count():
        points = np.random.default_rng(seed).random((rows, columns))
        on_grid = Grid(((0, 1),) * columns, DEFAULT_BITS).encode(points).T
        _, labels, taken = integer_kmeans(on_grid, on_grid[:clusters], iterations)
        if taken == iterations:
            return points, labels
    raise AssertionError


def _job(owners: list[Any], shape: tuple[int, int, int, int], trials: int = 1, **options: Any) -> Measure:
    rows, columns, clusters, iterations = shape
    points, expected = _unsettled_rows(*shape)
    model = veilml.KMeans(clusters, **{"init": points[:clusters], "max_iter": iterations} | options)
    bounds = {f"x{column}": (0, 1) for column in range(columns)}

    def run() -> tuple[Any, list[Any]]:
        job = owners[0].propose(model, bounds, [owner.account for owner in owners])
        for owner, part in zip(owners, np.array_split(points, len(owners)), strict=True):
            owner.join(job, part)
        return job, [owner.result(job) for owner in owners]

    runs = [timed(run) for _ in range(trials)]
    for _, (_, results) in runs:
        labels, centres = np.concatenate([result.labels_ for result in results]), results[0].cluster_centers_
        if "init" in options:  # seeding is random, so there is only the result's own consistency to check
            expected = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
            check((labels == expected).mean() > 0.999, True)
        else:
            check(labels, expected)
    status = owners[0].status(runs[0][1][0])
    name = f"{rows:,} x {columns}, K = {clusters}, {iterations} iteration{'s' * (iterations > 1)}"
    seconds = statistics.median(seconds for seconds, _ in runs)
    return Measure("A k-means job", name, seconds, status.bytes, f"{status.round_trips:,} round trips")


def _beside_spu(ours: Measure, shape: tuple[int, int, int, int], ot: str, **link: str) -> Measure:
    rows, dims, clusters, iterations = shape
    # One more iteration, for our final labels.
    spu = run_peer(
        "spu_kmeans.py",
        ring=32,
        ot=ot,
        rows=rows,
        dims=dims,
        clusters=clusters,
        iterations=iterations + 1,
        **link,
    )
    return replace(ours, peer_seconds=spu["wall_s"], peer_bytes=spu["bytes_sent"])


def jobs(peers: bool) -> Iterator[Measure]:
    """Beside SPU at its quickest."""
    with veilml.local_pair() as pair:
        owners = [pair.register("alice"), pair.register("bob")]
        for shape in SHAPES:
            ours = _job(owners, shape, trials=3)
            yield _beside_spu(ours, shape, "softspoken") if peers else ours


def lean_jobs(peers: bool) -> Iterator[Measure]:
    """Ten iterations, beside SPU at its leanest."""
    with veilml.local_pair() as pair:
        owners = [pair.register("alice"), pair.register("bob")]
        for shape in [(*shape[:3], 10) for shape in SHAPES if shape[0] >= 10_000]:
            ours = replace(_job(owners, shape), work="A k-means job, beside SPU with Ferret")
            yield _beside_spu(ours, shape, "ferret") if peers else ours


def other_jobs(_peers: bool) -> Iterator[Measure]:
    with veilml.local_pair() as pair:
        owners = [pair.register("alice"), pair.register("bob")]
        for rows in (10_000, 100_000):
            yield replace(
                _job(owners, (rows, 2, 5, 1), init="k-means++", n_init=1), work="A job with k-means++ seeding"
            )
        million = _job(owners, (1_000_000, 2, 5, 1))
        peak = max(
            peak_megabytes(process.pid) for stack in pair.stacks for process in stack.processes.values()
        )
        yield replace(million, note=f"{million.note}; peak memory of any service {peak:.0f} MB")


def distant_jobs(peers: bool) -> Iterator[Measure]:
    with veilml.local_pair() as pair:
        leader = pair.stacks[0].processes["protocol-runner"]
        name, _, address = leader.environment["VEILML_PEER_RUNNERS"].partition("=")
        with slow_link(address) as far:
            leader.restart(peer_runners=f"{name}={far}")
            owners = [pair.register("alice"), pair.register("bob")]
            for shape in [(400, 2, 3, 3), (4000, 2, 5, 1)]:
                forced = {route: _job(owners, shape, route=route).seconds for route in ("garbled", "lookups")}
                note = "forced: " + ", ".join(f"{route} {seconds:.2f} s" for route, seconds in forced.items())
                ours = replace(_job(owners, shape), work="A k-means job over 40 ms and 100 Mbit/s", note=note)
                with slow_peer_link() as link:
                    yield _beside_spu(ours, shape, "ferret", **link) if peers else ours
