"""The classification calls: limits, budgets and sessions around the core's runner."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from veilml_common.concurrency import WORKERS, FairSemaphore
from veilml_common.transport.links import LinkStream
from veilml_core.classification import sizes
from veilml_core.classification.runner import decide
from veilml_core.classification.scoring import Plan
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot import base
from veilml_core.ot.delta import Delta
from veilml_protos import classification_pb2 as pb
from veilml_protos.key_holder_pb2 import ReblindRequest
from veilml_services.common import metrics
from veilml_services.common.callers import (
    AccountCaller,
    ForAccounts,
    Scope,
)
from veilml_services.common.limits import ConcurrencyLimiter, RateLimiter
from veilml_services.runner.access import Access
from veilml_services.runner.fairness import AccountQueues
from veilml_services.runner.key_holder_client import KeyHolderClient
from veilml_services.runner.sessions import Claim, Session, Sessions, pack_shape

SESSION_ID_SIZE = 16
CALLS_PER_ACCOUNT = 16

Entered = TypeVar("Entered")


class Classification:
    def __init__(
        self,
        sessions: Sessions,
        access: Access,
        key_holder: KeyHolderClient,
        cpu: FairSemaphore,
        max_streams: int,
    ) -> None:
        self._sessions, self._access, self._key_holder, self._cpu = sessions, access, key_holder, cpu
        self._opens = RateLimiter(per_second=50, burst=1000)
        # Score costs no budget, so its processor time is rationed instead.
        self._scoring = RateLimiter(per_second=WORKERS / 2, burst=10)
        self._streams = ConcurrencyLimiter(max_streams, "The runner is serving as many streams as it may.")
        self._queues = AccountQueues(CALLS_PER_ACCOUNT)

    @ForAccounts(Scope.CLASSIFY)
    def OpenSession(
        self, request: pb.OpenSessionRequest, caller: AccountCaller
    ) -> Iterator[pb.OpenSessionResponse]:
        credential = caller.credential
        account = caller.account
        self._opens.check(account, "This account is opening sessions too fast.")
        with self._queues.join(account) as turn:
            self._opens.spend(account, 1)
            yield from self._open(request, credential, turn)

    def _open(
        self, request: pb.OpenSessionRequest, credential: str, turn: FairSemaphore
    ) -> Iterator[pb.OpenSessionResponse]:
        if sizes.PROTOCOL_VERSION not in request.protocol_versions:
            message = f"The runner speaks protocol version {sizes.PROTOCOL_VERSION} only."
            raise VeilError(Reason.UNSUPPORTED_VERSION, message)
        base.check_point(request.point)
        wish = ReblindRequest(
            credential=credential,
            owner=request.owner,
            name=request.name,
            owner_key_id=request.owner_key_id,
            version=request.version,
        )
        session_id, delta = os.urandom(SESSION_ID_SIZE), Delta()
        with self._key_holder.reblind(wish) as parts:
            with turn, self._cpu:
                points, keys = base.receive(session_id, request.point, delta.columns())
            model = next(parts).header
            secrets = model.seed, delta.export_secret(), keys.tobytes()
            self._sessions.add(
                session_id, credential, Session(model.model_id.encode(), pack_shape(model.shape), *secrets)
            )
            metrics.SESSIONS.inc()
            yield pb.OpenSessionResponse(
                session=pb.Session(
                    protocol_version=sizes.PROTOCOL_VERSION,
                    session_id=session_id,
                    version=model.version,
                    schema=model.schema,
                    shape=model.shape,
                    owner_key=model.owner_key,
                    points=points,
                    idle_seconds=self._sessions.idle_seconds,
                )
            )
            for part in parts:
                yield pb.OpenSessionResponse(ciphertexts=part.ciphertexts)

    @ForAccounts(Scope.CLASSIFY)
    def Score(self, request: pb.ScoreRequest, caller: AccountCaller) -> pb.ScoreResponse:
        credential, batch = caller.credential, request.batch
        admitted = self._claim(credential, batch, sizes.unary_rows, self._queues.join)
        with admitted as (claim, account, turn), turn, self._cpu:
            start = time.thread_time()
            hash_key, tables, pending = claim.runner.score(batch.rows, request.extension, request.flips)
            self._scoring.spend(account, time.thread_time() - start)
        ticket = self._sessions.ticket(batch.session_id, credential, claim.model_id, pending)
        return pb.ScoreResponse(hash_key=hash_key, tables=tables, ticket=ticket)

    @ForAccounts(Scope.CLASSIFY)
    def Decide(self, request: pb.DecideRequest, caller: AccountCaller) -> pb.DecideResponse:
        credential = caller.credential
        model_id, pending = self._sessions.redeem(request.session_id, credential, request.ticket)
        if len(request.flips) != len(pending.inputs):
            raise malformed("The flips have the wrong length.")
        with self._queues.join(self._access.ensure(credential, model_id, 0)) as turn:
            self._access.charge(credential, model_id, pending.rows)
            with turn, self._cpu:
                hash_key, gates, decoding = decide(pending, request.flips)
        return pb.DecideResponse(hash_key=hash_key, gates=gates, decoding=decoding)

    @ForAccounts(Scope.CLASSIFY)
    def Classify(
        self, requests: Iterator[pb.ClassifyRequest], caller: AccountCaller
    ) -> Iterator[pb.ClassifyResponse]:
        credential = caller.credential
        with self._queues.join(caller.account):
            opening = next(requests, None)
            if opening is None or not opening.HasField("batch"):
                raise malformed("The stream must begin with its batch.")
            with self._claim(credential, opening.batch, sizes.stream_rows, self._streams.hold) as (claim, *_):
                backlog = sizes.backlog(claim.runner.plan)
                stream = LinkStream(pb.ClassifyResponse, "the user", cpu=self._cpu, backlog=backlog)
                charge = partial(self._access.charge, credential, claim.model_id)
                yield from stream.serve(
                    requests, partial(claim.runner.stream, rows=opening.batch.rows, charge=charge)
                )

    @ForAccounts(Scope.CLASSIFY)
    def CloseSession(self, request: pb.CloseSessionRequest, caller: AccountCaller) -> pb.CloseSessionResponse:
        credential = caller.credential
        if model_id := self._sessions.remove(request.session_id, credential):
            self._access.settle(credential, model_id)
        return pb.CloseSessionResponse()

    @contextmanager
    def _claim(
        self,
        credential: str,
        batch: pb.Batch,
        most_rows: Callable[[Plan], int],
        place: Callable[[str], AbstractContextManager[Entered]],
    ) -> Iterator[tuple[Claim, str, Entered]]:
        """The session, its account, and the account's `place`, which only a call with a session takes."""
        admitted: list[tuple[str, Entered]] = []

        def admit(model_id: str, plan: Plan) -> None:
            if not batch.rows:
                raise malformed("A batch needs a row.")
            if batch.rows > most_rows(plan):
                raise VeilError(
                    Reason.TOO_LARGE, f"This call takes at most {most_rows(plan)} rows of this model."
                )
            account = self._access.ensure(credential, model_id, max(batch.rows, batch.rows_ahead))
            self._scoring.check(account, "This account is taking too much of the runner's time.")
            admitted.append((account, held.enter_context(place(account))))

        with (
            ExitStack() as held,
            self._sessions.claim(batch.session_id, credential, batch.trees, admit) as claim,
        ):
            yield claim, *admitted[0]
