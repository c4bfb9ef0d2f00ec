"""Shares and results in their stored forms: checked, streamed, and migrated from release 0.1.0's."""

import io
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

import veilml
from tests.clustering.jobs import SQUARE, reason
from veilml import Reason, VeilError
from veilml.clustering import splitting
from veilml.clustering.proposal import make_terms
from veilml.tables import open_table
from veilml_common.jobs import Terms, results
from veilml_core.clustering import describing
from veilml_core.clustering.grid import with_norms
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.summary import Summary
from veilml_protos import clustering_pb2 as pb
from veilml_services.store import migrations
from veilml_services.store.database import Database
from veilml_services.store.jobs.shares import read_pooled

SETTING = Setting(100, 2, 3, show_sizes=True)
SUMMARY = Summary(
    np.arange(6, dtype=np.uint64).reshape(3, 2), np.ones(3, bool), 4, np.ones(3, np.uint64), None
)
PIECE = results.summary_piece(SUMMARY)


def terms_of(owners, method=None):
    return make_terms(method or veilml.KMeans(2), SQUARE, owners, servers=("n", "s"), proposer="a", days=1)


def test_a_summary_is_read_only_if_it_fits_the_terms_exactly():
    assert np.array_equal(results.read_summary(PIECE, SETTING).centroids, SUMMARY.centroids)
    unfit = [Setting(100, 2, 3), Setting(100, 3, 2, show_sizes=True), Setting(100, 2, 3, show_inertia=True)]
    for setting in unfit:
        assert (
            reason(lambda setting=setting: results.read_summary(PIECE, setting)) is Reason.MALFORMED_MESSAGE
        )
    for piece in (
        b"",
        PIECE[:-1],
        PIECE + b"\0",
        PIECE + b"\x78\x01",
        PIECE * 2,
        results.labels_piece(0, b"x"),
    ):
        assert reason(lambda piece=piece: results.read_summary(piece, SETTING)) is Reason.MALFORMED_MESSAGE
    newer = pb.JobResultPiece(version=2).SerializeToString()
    assert reason(lambda: results.read_summary(newer, SETTING)) is Reason.UNSUPPORTED_VERSION
    assert reason(lambda: results.read_labels(results.labels_piece(5, b"x"), 4)) is Reason.MALFORMED_MESSAGE


def test_a_pieces_length_follows_from_the_terms_alone():
    """A seal hides no length, and the other server could set it against its own share."""

    def lengths(value):
        words = np.full((3, 2), value, np.uint64)
        return (
            len(results.summary_piece(Summary(words, words[:, 0] > 0, value, words[:, 0], value))),
            len(results.labels_piece(0, bytes([value % 256] * 9))),
            len(results.totals_piece(describing.RING.from_ints(words.astype(object)))),
        )

    assert len({lengths(value) for value in (0, 1, 127, 128, (1 << 24) - 1)}) == 1


@given(st.sampled_from([veilml.KMeans(2, epsilon=1), veilml.Hierarchy(), veilml.Describe()]), st.data())
def test_bent_terms_are_read_or_refused_clearly(method, data):
    stored = bytearray(terms_of(["a", "b"], method).to_bytes())
    assert Terms.from_json(Terms.from_bytes(bytes(stored)).to_json()).to_bytes() == stored
    for _ in range(3):
        stored[data.draw(st.integers(40, len(stored) - 1))] = data.draw(st.integers(0, 255))
    try:
        terms = Terms.from_bytes(bytes(stored))
    except VeilError as error:
        assert error.reason is not Reason.INTERNAL
    else:
        assert Terms.from_bytes(terms.to_bytes()) == terms


def test_joining_holds_only_a_batch_of_a_large_table(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "_IN_MEMORY_BYTES", 1 << 20)
    rows, terms = np.random.default_rng(0).random((1_500_000, 2)) * 10, terms_of(["a"])
    pq.write_table(pa.table({"x": rows[:, 0], "y": rows[:, 1]}), tmp_path / "rows.parquet")
    shares = splitting.Shares()
    with open_table(tmp_path / "rows.parquet") as table:
        tracemalloc.start()
        joined, _ = splitting.split_table(table, terms, "a", None, shares)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert joined.rows == len(rows) and peak < shares.size / 3
    sides = [
        np.hstack([np.frombuffer(c, "<u8").reshape(3, -1) for c in shares.chunks(side)]) for side in (0, 1)
    ]
    assert np.array_equal(sides[0] + sides[1], with_norms(terms.grid.encode(rows)))
    shares.close()


def insert(connection, table, **row):
    values = ", ".join(f":{name}" for name in row)
    connection.execute(text(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})"), row)


@pytest.mark.parametrize("by_columns", [False, True])
def test_long_shares_and_results_of_the_first_release_are_migrated(tmp_path, by_columns):
    rng, counts = np.random.default_rng(1), {"a": 100_000, "b": 100_000 if by_columns else 50_001}
    terms = terms_of({"a": ["y"], "b": ["x"]} if by_columns else list(counts))
    shares = {
        owner: rng.integers(1 << 62, size=(3 - by_columns, rows), dtype=np.uint64)
        for owner, rows in counts.items()
    }
    (a, b), labels = shares.values(), rng.bytes(terms.pooled_rows(counts))
    pooled = np.stack([b[0], a[0], a[1] + b[1]]) if by_columns else np.hstack([a, b])
    summary, bits = io.BytesIO(), rng.integers(2, size=(16, 2, 2), dtype=np.uint8)
    for array in (bits, np.array([0, 1], np.uint8), np.array([1, 0, 1], np.uint8)):
        np.save(summary, array)

    database = Database(f"sqlite:///{tmp_path}/store.db")
    with database.write() as connection:
        migrations.upgrade(connection, "0002")
        for owner in counts:
            insert(connection, "accounts", name=owner, password_hash="", created_at=0)
        texts = {"id": terms.id, "proposer": "a", "peer": "s", "attempt": "", "result_attempt": "last"}
        zeros = "state revision setbacks leads postponed started erased"
        zeros += " created_at expires_at contact_at lease_until"
        blanks = dict.fromkeys(zeros.split(), 0) | dict.fromkeys(("progress", "problem", "start"), b"")
        insert(connection, "jobs", **texts, **blanks, terms=terms.to_bytes())
        insert(connection, "job_results", job_id=terms.id, summary=b"\1" + summary.getvalue(), labels=labels)
        for place, (owner, share) in enumerate(shares.items()):
            insert(connection, "blobs", id=owner, account=owner, size=share.nbytes)
            for position, start in enumerate(range(0, share.nbytes, 1 << 20)):
                insert(
                    connection,
                    "chunks",
                    blob_id=owner,
                    position=position,
                    data=share.tobytes()[start:][: 1 << 20],
                )
            upload = {"rows": counts[owner], "tag": b"t", "row_ids": b"", "blob_id": owner}
            insert(connection, "job_members", job_id=terms.id, account=owner, position=place, **upload)
    migrations.prepare(database, migrate=True)

    members = [SimpleNamespace(account=owner, rows=rows, blob_id=owner) for owner, rows in counts.items()]
    total = pooled.shape[1]
    for span in (range(total), range(43_689, 43_692), range(total - 60_000, total), range(7, 7)):
        chunks = [np.frombuffer(c, "<u8").reshape(3, -1) for c in read_pooled(database, terms, members, span)]
        assert np.array_equal(np.hstack([pooled[:, :0], *chunks]), pooled[:, span.start : span.stop])
    assert (
        reason(lambda: list(read_pooled(database, terms, members, range(total + 1))))
        is Reason.MALFORMED_MESSAGE
    )
    with database.read() as connection:
        first, *others = connection.execute(
            text("SELECT owner, data FROM job_results ORDER BY position, owner")
        )
    database.close()
    read = results.read_summary(first.data, Setting(100, 2, 2))
    assert read.centroids.tolist() == np.tensordot(1 << np.arange(16), bits, 1).tolist()
    assert (read.blank.tolist(), read.iterations) == ([False, True], 5)
    expected = {"": labels} if by_columns else {"a": labels[:100_000], "b": labels[100_000:]}
    assert {piece.owner: results.read_labels(piece.data, 0) for piece in others} == expected
