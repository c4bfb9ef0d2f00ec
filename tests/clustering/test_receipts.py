"""A server that knows an owner's password at the other server has a login there, and no more."""

import json
import stat

import numpy as np
import pandas as pd
import pytest

import veilml
from tests.clustering.jobs import SQUARE, points, propose, reason, sql, start, upload
from veilml import InputError, Reason
from veilml.clustering.server import Server
from veilml_common.jobs import results, terms_digest
from veilml_protos.clustering_pb2 import JoinJobHeader


def elsewhere(owner, folder):
    """The same logins, on a machine without the receipts."""
    return veilml.ClusterClient(*owner.clients, receipts=folder)


def seed_at(stack, job, owner):
    return sql(stack, "SELECT seed FROM job_members WHERE job_id = ? AND account = ?", job.id, owner.account)[
        0
    ][0]


@pytest.fixture(scope="module")
def finished(pair):
    owner, rows = pair.register("holder"), points(300)
    job = start([owner], rows, init=rows[:2], max_iter=1)
    return owner, job, rows, owner.result(job)


@pytest.mark.parametrize("side", [0, 1])
def test_a_login_at_the_other_server_yields_nothing(pair, finished, side):
    owner, job, _, _ = finished
    curious, other = pair.stacks[side], Server(owner.clients[1 - side])
    stored = [
        data
        for (data,) in sql(pair.stacks[1 - side], "SELECT data FROM job_results WHERE job_id = ?", job.id)
    ]
    fetched, again = other.result(job.id, 0, list), other.result(job.id, 0, list)
    view = b"".join(message.SerializeToString() for message in (*fetched, other.get(job.id), *other.jobs()))
    secrets = [seed_at(pair.stacks[1 - side], job, owner), *(piece[-12:] for piece in stored)]
    assert len(stored) == len(fetched) == 2 and not any(secret in view for secret in secrets)
    for index, (response, repeated) in enumerate(zip(fetched, again, strict=True)):
        assert response.sealed_piece[-28:] != repeated.sealed_piece[-28:]  # a fresh nonce

        def open_with(seed, index=index, response=response):
            return results.ResultSeal(seed, job.id, owner.account, response.attempt).open(
                index, response.sealed_piece
            )

        assert reason(lambda: open_with(seed_at(curious, job, owner))) is Reason.WRONG_RECEIPT
        assert reason(lambda: open_with(b"")) is Reason.WRONG_RECEIPT
        assert open_with(secrets[0]) in stored


def test_only_the_receipts_holder_can_join_again(pair, alice, bob, tmp_path):
    job = propose([alice, bob], init=[[1, 1], [9, 9]], max_iter=1)
    alice.join(job, points(9))
    header = {"id": job.id, "terms_digest": terms_digest(job.terms.to_bytes()), "rows": 9, "tag": bytes(16)}
    swapped = JoinJobHeader(**header, seed=seed_at(pair.stacks[0], job, alice))
    assert reason(lambda: upload(Server(alice.clients[1]), swapped, np.zeros(27))) is Reason.WRONG_RECEIPT
    assert reason(lambda: elsewhere(alice, tmp_path).join(job, points(9))) is Reason.WRONG_RECEIPT
    assert not list(tmp_path.glob("*.json"))

    alice.export_receipt(job, tmp_path / "early")
    alice.join(job, replacement := points(12, seed=1))
    bob.join(job, points(10))
    assert np.array_equal(alice.result(job).own_rows(replacement), replacement)
    elsewhere(alice, tmp_path).import_receipt(tmp_path / "early")
    assert reason(lambda: elsewhere(alice, tmp_path).result(job)) is Reason.WRONG_RECEIPT  # it is out of date


def test_a_receipt_moves_to_another_machine(finished, tmp_path):
    owner, job, _, result = finished
    moved = elsewhere(owner, tmp_path / "receipts")
    assert reason(lambda: moved.result(job)) is Reason.WRONG_RECEIPT
    owner.export_receipt(job, tmp_path / "copy")
    assert moved.import_receipt(tmp_path / "copy") == job.id
    assert np.array_equal(moved.result(job).labels_, result.labels_)
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "copy", *tmp_path.glob("*/*.json"))
    } == {0o600}
    with pytest.raises(InputError, match="Cannot write"):
        owner.export_receipt(job, tmp_path / "copy")

    fields = json.loads((tmp_path / "copy").read_text())
    other_seeds = dict.fromkeys(fields["seeds"], "00" * 32)
    for change in (
        {"seeds": other_seeds},
        {"owner": "../x"},
        {"seeds": {}},
        {"terms": 3},
        {"joins": {"00": {}}},
    ):
        (tmp_path / "bad").write_text(json.dumps(fields | change))
        assert reason(lambda: moved.import_receipt(tmp_path / "bad")) is Reason.BAD_INPUT


def test_labels_go_only_with_the_rows_that_joined(finished):
    _, _, rows, result = finished
    assert np.array_equal(result.own_rows(pd.DataFrame({"y": rows[:, 1], "x": rows[:, 0]})), rows)
    for other in (rows[::-1], rows[:-1], np.vstack([rows[:-1], [[5, 5]]])):
        assert reason(lambda other=other: result.own_rows(other)) is Reason.ROWS_DIFFER


def test_owners_of_columns_must_keep_the_order_of_the_ids_too(alice, bob):
    """Rows that look alike to one owner get different labels from the other's column."""
    table = pd.DataFrame({"id": range(10), "x": 1, "y": [1, 9] * 5})
    job = alice.propose(veilml.KMeans(2, n_init=1), SQUARE, {alice.account: ["x"], bob.account: ["y"]})
    for owner in (alice, bob):
        owner.join(job, table, ids="id")
    result = alice.result(job)
    assert len(result.own_rows(table)) == 10
    assert reason(lambda: result.own_rows(table[::-1])) is Reason.ROWS_DIFFER
