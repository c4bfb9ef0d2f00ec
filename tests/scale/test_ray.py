"""Jobs through two real deployments, each with a real Ray cluster."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest

import veilml
from tests.clustering.jobs import assert_exact, finish, points, start, stored_share
from tests.scale.clusters import RayCluster, use_ray
from tests.servers import eventually
from veilml_protos.shard_pb2 import PairRequest
from veilml_protos.shard_pb2_grpc import ShardServiceStub
from veilml_services.common.roles import RUNNER, STORE
from veilml_services.common.tls import Identity
from veilml_services.runner.jobs.attempt import RENEW_SECONDS

ROWS = points(6500, seed=4)
FIRST = ROWS[np.argsort(ROWS.sum(axis=1))[:5]]  # from one corner, they take some 40 iterations


@pytest.fixture(scope="module")
def clusters():
    with RayCluster(3) as north, RayCluster(3) as south:
        north.wait_until_ready()
        south.wait_until_ready()
        yield north, south


@pytest.fixture(scope="module")
def pair():
    with veilml.local_pair() as running:
        yield running


@pytest.fixture(scope="module")
def owners(pair):
    return [pair.register("alice"), pair.register("bob")]


@pytest.fixture(scope="module")
def embedded(owners):
    """The result without Ray."""
    result, labels = finish(owners, start(owners, ROWS, 5, init=FIRST, max_iter=3))
    assert_exact(result, labels, ROWS, FIRST)
    return result, labels


@pytest.fixture
def spread(pair, clusters, embedded):
    """Sets the two servers' numbers of workers, and returns their runners."""

    def configure(*workers, as_client=False):
        eventually(lambda: not any(cluster.workers() for cluster in clusters))
        north = use_ray(pair.stacks[0], clusters[0], workers[0])
        return north, use_ray(pair.stacks[1], clusters[1], workers[1], as_client=as_client)

    return configure


def events(runner, job, name):
    lines = [json.loads(line) for line in runner.log().splitlines() if job.id in line]
    return [line for line in lines if line["event"] == name]


def listening(process):
    with suppress(psutil.NoSuchProcess):
        return [own.laddr for own in process.net_connections() if own.status == psutil.CONN_LISTEN]
    return []


@pytest.mark.parametrize(("workers", "as_client"), [((1, 3), False), ((2, 0), False), ((0, 1), True)])
def test_any_numbers_of_workers_give_the_embedded_result(spread, owners, embedded, workers, as_client):
    runners = spread(*workers, as_client=as_client)
    job = start(owners, ROWS, 5, init=FIRST, max_iter=3)
    result, labels = finish(owners, job)
    assert np.array_equal(result.cluster_centers_, embedded[0].cluster_centers_)
    assert np.array_equal(labels, embedded[1]) and result.job.attempts == 1
    for runner, count in zip(runners, workers, strict=True):
        reports = eventually(lambda runner=runner: events(runner, job, "worker ended"))
        assert len(reports) == max(count, 1) and all(report["bytes"] > 100_000 for report in reports)
        assert sum(report["bytes"] for report in reports) > 0.8 * result.job.bytes  # little is the runners'


def test_seeding_finds_rows_at_every_worker(spread, owners):
    spread(3, 2)
    rows = np.repeat([[1.0, 1.0], [9.0, 1.0], [5.0, 9.0]], 100, axis=0)
    result, labels = finish(owners, start(owners, rows, 3, n_init=1))
    assert np.allclose(result.cluster_centers_[labels], rows, atol=1e-3)


def test_workers_killed_in_mid_iteration_change_nothing(spread, pair, clusters, owners):
    runners = spread(3, 2)
    job = start(owners, ROWS, 5, init=FIRST, max_iter=60)
    reached = 0
    for losses, cluster in enumerate(clusters, 1):
        eventually(lambda reached=reached: owners[0].status(job).iteration > reached)
        cluster.workers()[0].kill()
        eventually(lambda losses=losses: len(events(runners[0], job, "shards were lost")) >= losses)
        time.sleep(RENEW_SECONDS)  # for the status to catch up
        reached = owners[0].status(job).iteration
    result, labels = finish(owners, job)
    assert_exact(result, labels, ROWS, FIRST)
    assert result.job.attempts == 1  # so only the lost groups repeated anything, and only one pass


def test_workers_admit_only_the_peer_leave_no_share_and_end_with_a_runner(spread, pair, clusters, owners):
    runners = spread(3, 2)
    job = start(owners, ROWS, 5, n_init=100)
    eventually(lambda: owners[0].status(job).iteration)
    for cluster in clusters:
        addresses = {address.ip for process in cluster.processes() for address in listening(process)}
        assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}

    address = clusters[1].address_of(clusters[1].workers()[0])
    north, south = (stack.processes["protocol-runner"].environment["VEILML_TLS_DIR"] for stack in pair.stacks)
    north_store = pair.stacks[0].processes["model-store"].environment["VEILML_TLS_DIR"]
    south_ca = pair.stacks[1].ca_file.read_bytes()
    for folder, role, status in [
        (north, RUNNER, grpc.StatusCode.INVALID_ARGUMENT),  # admitted, but it brings no ticket
        (north_store, STORE, grpc.StatusCode.PERMISSION_DENIED),
        (south, RUNNER, grpc.StatusCode.UNAVAILABLE),
    ]:
        identity = replace(Identity.load(Path(folder), role), ca=south_ca)
        with identity.channel(address, RUNNER) as channel, pytest.raises(grpc.RpcError) as caught:
            list(ShardServiceStub(channel).Pair(iter([PairRequest()]), timeout=30))
        assert caught.value.code() == status

    for stack, cluster in zip(pair.stacks, clusters, strict=True):
        trace = stored_share(stack, job)[800:816]
        files = [path for path in cluster.folder.rglob("*") if path.is_file()]
        assert len(trace) == 16 and files and not any(trace in path.read_bytes() for path in files)

    runners[1].kill()
    try:
        eventually(lambda: not any(cluster.workers() for cluster in clusters))
    finally:
        owners[0].cancel(job)
        runners[1].start()
