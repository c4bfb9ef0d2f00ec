"""A published model, and users who make the protocol's calls one by one, so that a test can bend them."""

import secrets
from collections import defaultdict

from benchmarks.load.workload import workload
from tests.services.wire import token_key
from veilml import tables
from veilml.token import Token
from veilml_common.transport.links import LinkStream
from veilml_common.transport.schedules import schedule_to_message
from veilml_common.transport.shapes import shape_from_message
from veilml_core.classification import sizes
from veilml_core.classification.scoring import Plan
from veilml_core.classification.stream import Method, Schedule
from veilml_core.classification.user import User
from veilml_core.ot_setup import ReceiverSetup
from veilml_core.sealed_model import open_table
from veilml_protos import classification_pb2 as pb
from veilml_protos.classification_pb2_grpc import ClassificationServiceStub

NAME = "model"
ROUTES = ["garbled", "lookups"]
PASSWORD = "a password to look for"


def new_account(stack):
    return stack.register(f"user-{secrets.token_hex(4)}", PASSWORD)


class Published:
    def __init__(self, stack, model=None):
        self.stack, self.owner, work = stack, new_account(stack), workload()
        self.model, self.rows, self.labels = model or work.model, work.rows, work.labels.tolist()
        self.token = self.owner.publish(self.model, NAME, token=Token(self.owner.account, NAME, token_key()))

    def user(self, rows=10**9):
        client = new_account(self.stack)
        self.owner.grant(NAME, client.account, rows)
        return client

    def grant_of(self, client):
        return next(grant for grant in self.owner.grants(NAME) if grant.user == client.account)

    def check(self, classifier, start=0, count=3):
        span = slice(start, start + count)
        assert classifier.predict(self.rows[span]).tolist() == self.labels[span]


class RawSession:
    """It never retries and never reopens. `client` may be swapped, for another login or another runner."""

    def __init__(self, published, client, token=None):
        self.published, self.client = published, client
        token, sender = token or published.token, ReceiverSetup()
        request = pb.OpenSessionRequest(
            protocol_versions=[sizes.PROTOCOL_VERSION],
            owner=token.owner,
            name=token.name,
            owner_key_id=token.key.public.key_id,
            point=sender.point,
        )
        first, *rest = self.call("OpenSession", request)
        self.id, plan = first.session.session_id, Plan(shape_from_message(first.session.shape))
        self.table = open_table(token.key, plan.shape, (reply.ciphertexts for reply in rest))
        self.receiver = sender.finish(self.id, first.session.points)
        self.user = User(self.id, plan, self.table, self.receiver)

    def call(self, method, request):
        connection = self.client.connection
        stub = ClassificationServiceStub(connection.runner_channel)
        return getattr(stub, method)(request, metadata=connection.metadata, timeout=60, wait_for_ready=True)

    def batch(self, count):
        schedule = schedule_to_message(self._schedule(count))
        return pb.Batch(session_id=self.id, rows=count, trees=self.receiver.trees, schedule=schedule)

    def _schedule(self, count):
        return Schedule(
            self.user.plan, max(count, 1), Method.LOOKUPS, silent=False, lanes=1, chunks=1 + count // 10_000
        )

    def score_request(self, count=3):
        self.round = self.user.call(self._rows(count))
        return pb.ScoreRequest(
            batch=self.batch(count), extension=self.round.extension, flips=self.round.flips
        )

    def decide_request(self, count=3):
        scored = self.call("Score", self.score_request(count))
        flips = self.round.scored(scored.hash_key, scored.tables)
        return pb.DecideRequest(session_id=self.id, ticket=scored.ticket, flips=flips)

    def decide(self, request):
        reply = self.call("Decide", request)
        return self._labels(self.round.decided(reply.hash_key, reply.gates, reply.decoding))

    def classify(self, route="garbled", count=3):
        if route == "garbled":
            return self.decide(self.decide_request(count))
        return [label for sealed in self.stream(count) for label in self.collect(sealed)]

    def stream(self, count=3):
        """The slices, unpaid."""
        stream = LinkStream(pb.ClassifyRequest, "the runner")
        opening = pb.ClassifyRequest(batch=self.batch(count))
        with stream.call(lambda requests: self.call("Classify", requests), opening) as link:
            chunks = self.user.stream(link, self._schedule(count), self._rows(count))
            return [sealed for chunk in chunks for sealed in chunk]

    def collect(self, sealed):
        reply = self.call("Collect", pb.CollectRequest(session_id=self.id, ticket=sealed.ticket))
        return self._labels(sealed.open(reply.index_share))

    def _rows(self, count):
        schema = self.published.model.schema
        with tables.open_table(self.published.rows[:count], columns=schema.columns) as table:
            return schema.encode(next(table.batches(count)))

    def _labels(self, indexes):
        return self.published.model.schema.labels[indexes].tolist()


class Tap:
    """Stands between a client and one of its channels, and keeps each serialised message by method."""

    def __init__(self, client, channel="_runner_channel"):
        self.sent, self.received = defaultdict(list), defaultdict(list)
        self._channel = getattr(client.connection, channel)
        setattr(client.connection, channel, self)

    def close(self):
        self._channel.close()

    def take_sizes(self):
        """Sorted, since a stream's lanes overtake each other."""
        sides = self.sent, self.received
        return [{path: sorted(map(len, side.pop(path))) for path in list(side)} for side in sides]

    def __getattr__(self, kind):
        def method(path, request_serializer=bytes, response_deserializer=bytes, **options):
            def send(message):
                self.sent[path].append(data := request_serializer(message))
                return data

            def receive(data):
                self.received[path].append(data)
                return response_deserializer(data)

            return getattr(self._channel, kind)(path, send, receive, **options)

        return method
