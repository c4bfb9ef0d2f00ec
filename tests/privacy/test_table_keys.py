"""An encrypted table's key answers no more rows than it may, whatever the user and the cloud's stores do."""

from contextlib import closing

import pytest
import redis

from benchmarks.load.workload import workload
from tests.privacy.protocol import Published, RawSession
from tests.privacy.test_privacy import redis_contents, same_login
from tests.services.wire import refused
from veilml_core.channel import Reader
from veilml_core.classification.release import SealedSlice
from veilml_core.classification.sparse import EncryptedTable, call_layout
from veilml_core.errors import Reason
from veilml_protos import classification_pb2 as pb

ROWS_PER_KEY = 341  # 1,024 bits, at 3 for each row of 5 classes


class SparseSession(RawSession):
    """At one runner, with one table that it never renews."""

    def __init__(self, published):
        self.login = published.user()
        super().__init__(published, self.at(published.stack, 0))
        replies = list(self.call("FetchTable", pb.FetchTableRequest(session_id=self.id)))
        data, layout = b"".join(reply.data for reply in replies), call_layout(self.user.plan.shape)
        self.table_id = replies[0].table_id
        self.cipherlong_rows = EncryptedTable(layout, self.user.by_class, Reader(data).read)

    def at(self, stack, runner):
        return same_login(stack, self.login, runner=stack.runner_addresses[runner])

    def score(self, count):
        call = self.user.sparse_call(self.cipherlong_rows, self._rows(count))
        messages = {"digests": call.digests, "extension": call.extension, "flips": call.inputs.flips}
        reply = self.call(
            "ScoreSparse", pb.ScoreSparseRequest(batch=self.batch(count), table_id=self.table_id, **messages)
        )
        return SealedSlice(call.inputs.evaluate(reply.hash_key, reply.gates), reply.ticket)


def test_a_key_is_retired_at_its_count_also_after_a_redis_rollback(published):
    session = SparseSession(published)
    assert session.collect(session.score(1)) == published.labels[:1]
    before = redis_contents(published.stack)
    for count in (170, ROWS_PER_KEY - 171):
        assert session.collect(session.score(count)) == published.labels[:count]
    with closing(redis.Redis.from_url(published.stack.redis_url)) as server:
        server.mset({key: value for key, value in before.items() if value})
    with refused(Reason.TABLE_KEY_RETIRED):
        session.score(1)
    assert session.classify() == published.labels[:3]  # the session itself goes on


def test_another_runner_does_not_answer_for_a_key(published):
    session = SparseSession(published)
    session.client = session.at(published.stack, 1)
    with refused(Reason.TABLE_KEY_RETIRED):
        session.score(1)


def test_a_sparse_call_shows_no_label_until_it_is_paid_for(published):
    session = SparseSession(published)
    published.rows = published.rows[:1] * 200
    assert (abs(session.score(200).share.mean(axis=1) - 0.5) < 0.22).all()
    assert published.grant_of(session.login).used_rows == 0


@pytest.fixture(scope="module")
def long_rows(two_runners):
    work = workload(classes=5, features=40, values=400)
    published = Published(two_runners, work.model)
    published.rows, published.labels = work.rows, work.labels.tolist()
    return published


def test_the_sdk_keeps_to_one_runner_and_renews_its_table(long_rows):
    classifier = long_rows.user().classifier(long_rows.token, route="garbled")
    long_rows.check(classifier, count=10)
    received = classifier.traffic.bytes_received
    for start in range(1, 5):
        long_rows.check(classifier, start, count=1)
    assert classifier.traffic.bytes_received - received < call_layout(long_rows.model.schema.shape).key_bytes
    long_rows.check(classifier, count=400)


def test_the_sdk_streams_where_every_call_reaches_another_runner(long_rows):
    client = long_rows.user()
    client.connection._sticky_channel = client.connection.runner_channel
    classifier = client.classifier(long_rows.token)
    for start in range(3):
        long_rows.check(classifier, start, count=2)


@pytest.mark.parametrize("route", ["dense", "sparse"])
def test_a_stream_by_either_lattice_product_gives_the_labels(published, route):
    published.check(published.user().classifier(published.token, route=route), count=50)
