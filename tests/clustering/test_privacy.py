from dataclasses import replace

import grpc
import numpy as np
import pytest
from cryptography import x509

import veilml
from tests.clustering.jobs import SQUARE, finish, points, propose, reason, sql, start, stored_share
from tests.servers import eventually
from veilml import Reason, VeilError
from veilml.clustering.server import Server
from veilml_protos import job_store_pb2, peer_pb2
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_protos.peer_pb2_grpc import PeerServiceStub
from veilml_services.common.tls import Identity
from veilml_services.initialise import initialise
from veilml_services.runner.jobs.peer import load_peers
from veilml_services.settings import RunnerSettings


def on_disk(stack):
    return b"".join(path.read_bytes() for path in stack.state_dir.glob("store.db*"))


@pytest.mark.parametrize("route", ["garbled", "lookups"])
def test_traffic_is_the_same_for_any_rows_of_one_shape(alice, route):
    jobs = [
        finish([alice], start([alice], rows, 3, max_iter=1, route=route))[0].job
        for rows in (np.zeros((100, 2)), points(100))
    ]
    assert jobs[0].bytes == jobs[1].bytes > 0 and jobs[0].frames == jobs[1].frames > jobs[0].round_trips > 0


def test_stored_shares_look_uniform_and_are_erased_at_the_end(pair, alice, bob):
    job = propose([alice, bob], 100, init=np.zeros((100, 2)))
    alice.join(job, np.zeros((3000, 2)))
    shares = [stored_share(stack, job) for stack in pair.stacks]
    starts = [sql(stack, "SELECT start FROM jobs WHERE id = ?", job.id)[0][0] for stack in pair.stacks]
    for data in shares + starts:
        ones = np.unpackbits(np.frombuffer(data, np.uint8)).reshape(-1, 64).mean(axis=0)
        assert (np.abs(ones - 0.5) < 3.2 / np.sqrt(len(data) / 8)).all()
    assert not (np.frombuffer(shares[0], "<u8") + np.frombuffer(shares[1], "<u8")).any()
    traces = [
        [share[40:56], share[9000:9016], first[40:56]] for share, first in zip(shares, starts, strict=True)
    ]
    assert any(trace in on_disk(pair.stacks[0]) for trace in traces[0])
    bob.cancel(job)
    for stack, own in zip(pair.stacks, traces, strict=True):
        eventually(lambda stack=stack: sql(stack, "SELECT erased FROM jobs WHERE id = ?", job.id) == [(1,)])
        assert not any(trace in on_disk(stack) for trace in own)


def test_a_finished_job_keeps_only_its_result_and_that_until_it_expires(pair, alice):
    job = start([alice], points(30))
    alice.result(job)
    for stack in pair.stacks:
        eventually(lambda stack=stack: not sql(stack, "SELECT 1 FROM blobs WHERE account = ?", alice.account))
        assert not sql(stack, "SELECT 1 FROM job_checkpoints WHERE job_id = ?", job.id)
        sql(stack, "UPDATE jobs SET expires_at = unixepoch() WHERE id = ?", job.id)
        eventually(lambda stack=stack: not sql(stack, "SELECT 1 FROM job_results WHERE job_id = ?", job.id))
    with pytest.raises(VeilError, match="expired"):
        alice.result(job)


def test_only_owners_get_a_result_and_only_their_own_labels(register, alice, bob):
    proposer, stranger = register("carol"), register("dave")
    job = proposer.propose(veilml.KMeans(2), SQUARE, [alice.account, bob.account])
    assert reason(lambda: proposer.join(job, points(9))) is Reason.FORBIDDEN
    assert reason(lambda: stranger.join(job, points(9))) is Reason.JOB_NOT_FOUND
    alice.join(job, points(20))
    bob.join(job, points(7))
    alice.result(job)
    assert len(bob.result(job).labels_) == 7
    assert reason(lambda: Server(proposer.clients[0]).result(job.id, 0, list)) is Reason.FORBIDDEN
    assert reason(lambda: Server(stranger.clients[0]).result(job.id, 0, list)) is Reason.JOB_NOT_FOUND
    for action in (stranger.status, stranger.result, stranger.cancel):
        assert reason(lambda action=action: action(job)) is Reason.JOB_NOT_FOUND
    assert stranger.jobs() == [] and [(own.id, own.state) for own in proposer.jobs()] == [(job.id, "done")]


def test_a_login_at_one_server_is_none_at_the_other(pair, alice):
    job, other = propose([alice]), pair.stacks[1].connect()
    other.connection.credential = alice.clients[0].connection.credential
    assert reason(lambda: Server(other).get(job.id)) is Reason.NOT_LOGGED_IN


def test_a_peers_certificate_opens_only_the_peer_port_and_only_its_jobs(pair, alice, tmp_path):
    north, south = pair.stacks
    job, ca = propose([alice]), south.ca_file.read_bytes()
    list(initialise(tmp_path))

    def channel(folder, role, address, server):
        return replace(Identity.load(folder / role, role), ca=ca).channel(address, server)

    def inquire(folder, role):
        port = south.processes["protocol-runner"].environment["VEILML_PEER_LISTEN"]
        with channel(folder, role, port, "protocol-runner") as opened:
            return PeerServiceStub(opened).Inquire(peer_pb2.InquireRequest(job_ids=[job.id]), timeout=30)

    assert len(inquire(north.tls_dir, "protocol-runner").standings) == 1
    assert reason(lambda: inquire(north.tls_dir, "model-store")) is Reason.FORBIDDEN
    assert reason(lambda: inquire(tmp_path, "protocol-runner")) is Reason.UNREACHABLE
    inner = channel(north.tls_dir, "protocol-runner", south.internal_address, "model-store")
    with inner, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        JobStoreServiceStub(inner).ListShared(job_store_pb2.ListSharedRequest(peer="north"), timeout=30)
    sql(south, "UPDATE jobs SET peer = 'east' WHERE id = ?", job.id)
    assert not inquire(north.tls_dir, "protocol-runner").standings


def test_each_peer_is_known_by_its_own_ca(tmp_path):
    for name in ("own", "east", "west"):
        list(initialise(tmp_path / name))
        (tmp_path / f"{name}.crt").write_bytes((tmp_path / name / "ca.crt").read_bytes())
    own, east = (
        Identity.load(tmp_path / name / "protocol-runner", "protocol-runner") for name in ("own", "east")
    )

    def peers(*names):
        listed = ",".join(f"{name}=127.0.0.1:1" for name in names)  # a channel connects only when used
        return load_peers(RunnerSettings(peer_runners=listed, peer_ca_dir=tmp_path), own)

    certificate = x509.load_pem_x509_certificate(east.certificate)
    assert [name for name, peer in peers("west", "east").items() if peer.has_issued(certificate)] == ["east"]
    with pytest.raises(veilml.InputError, match="same CA"):
        peers("east", "own")
    with pytest.raises(veilml.InputError, match="Cannot read"):
        peers("south")
