"""The classification calls: limits, budgets and sessions around the core's runner."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from veilml_common.concurrency import WORKERS, FairSemaphore
from veilml_common.transport.links import LinkStream
from veilml_common.transport.multiplexer import FRAME_BYTES
from veilml_common.transport.schedules import schedule_from_batch
from veilml_core.classification import sizes
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.classification.runner import decide, runners_table
from veilml_core.classification.sparse import TableKey, call_layout
from veilml_core.classification.stream import Schedule
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot import base
from veilml_core.ot_setup import answer_setup
from veilml_core.sealed_model import MAX_KNOWN_SHARES, SHARE_ID_BYTES
from veilml_protos import classification_pb2 as pb
from veilml_protos.key_holder_pb2 import ReblindRequest
from veilml_protos.runner_state_pb2 import SessionState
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
from veilml_services.runner.sessions import Claim, Sessions, pack_shape
from veilml_services.runner.table_keys import TableKeys
from veilml_services.runner.tickets import Tickets, pending_of

SESSION_ID_SIZE = 16
CALLS_PER_ACCOUNT = 16
_TOO_MUCH_TIME = "This account is taking too much of the runner's time."


class Classification:
    def __init__(
        self,
        sessions: Sessions,
        tickets: Tickets,
        access: Access,
        key_holder: KeyHolderClient,
        cpu: FairSemaphore,
        max_streams: int,
    ) -> None:
        self._sessions, self._tickets, self._access = sessions, tickets, access
        self._key_holder, self._cpu = key_holder, cpu
        self._table_keys = TableKeys()
        self._opens = RateLimiter(per_second=50, burst=1000)
        # Score and a repeated Decide cost no budget, so their processor time is rationed instead.
        self._unpaid_time = RateLimiter(per_second=WORKERS / 2, burst=10)
        self._streams = ConcurrencyLimiter(max_streams, "The runner is serving as many streams as it may.")
        self._fetches = ConcurrencyLimiter(max_streams, "The runner is sending as many tables as it may.")
        self._queues = AccountQueues(CALLS_PER_ACCOUNT)
        # Apart from the other calls, so that an account's own streams cannot keep it from their labels.
        self._collections = AccountQueues(CALLS_PER_ACCOUNT)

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
        known = request.known_shares
        if len(known) > MAX_KNOWN_SHARES or any(len(share) != SHARE_ID_BYTES for share in known):
            raise malformed(f"A request may name {MAX_KNOWN_SHARES} shares, by their ids.")
        wish = ReblindRequest(
            credential=credential,
            owner=request.owner,
            name=request.name,
            owner_key_id=request.owner_key_id,
            version=request.version,
            known_shares=known,
        )
        session_id = os.urandom(SESSION_ID_SIZE)
        with self._key_holder.reblind(wish) as parts:
            with turn, self._cpu:
                points, ot_state = answer_setup(session_id, request.point)
            model = next(parts).header
            state = SessionState(
                model_id=model.model_id,
                shape=pack_shape(model.shape),
                mask_seed=model.seed,
                ot=ot_state,
            )
            self._sessions.put(session_id, credential, state)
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
                    share_id=model.share_id,
                )
            )
            for part in parts:
                yield pb.OpenSessionResponse(ciphertexts=part.ciphertexts)

    @ForAccounts(Scope.CLASSIFY)
    def Score(self, request: pb.ScoreRequest, caller: AccountCaller) -> pb.ScoreResponse:
        batch = request.batch
        with self._sessions.claim(batch.session_id, caller.credential) as claim:
            self._admit(caller, claim, batch, sizes.unary_rows(claim.plan), first_charge=batch.rows)
            with self._queues.join(caller.account) as turn:
                runner = claim.start(batch.trees)
                with turn, self._cpu, self._rationed(caller.account):
                    hash_key, tables, pending = runner.score(batch.rows, request.extension, request.flips)
        ticket = self._tickets.for_circuit(batch.session_id, caller.credential, claim.model_id, pending)
        return pb.ScoreResponse(hash_key=hash_key, tables=tables, ticket=ticket)

    @ForAccounts(Scope.CLASSIFY)
    def Decide(self, request: pb.DecideRequest, caller: AccountCaller) -> pb.DecideResponse:
        sealed, flips = request.ticket, request.flips
        ticket = self._tickets.open(request.session_id, caller.credential, sealed, "circuit")
        pending = pending_of(ticket)
        if len(flips) != len(pending.inputs):
            raise malformed("The flips have the wrong length.")
        with self._queues.join(caller.account) as turn:
            is_repeat = not self._tickets.pay(caller.principal, ticket, sealed, flips)
            if is_repeat:
                self._unpaid_time.check(caller.account, _TOO_MUCH_TIME)
            with turn, self._cpu, self._rationed(caller.account) if is_repeat else nullcontext():
                hash_key, gates, decoding = decide(pending, flips)
        return pb.DecideResponse(hash_key=hash_key, gates=gates, decoding=decoding)

    @ForAccounts(Scope.CLASSIFY)
    def FetchTable(
        self, request: pb.FetchTableRequest, caller: AccountCaller
    ) -> Iterator[pb.FetchTableResponse]:
        with self._queues.join(caller.account) as turn, self._fetches.hold(caller.account):
            with self._sessions.claim(request.session_id, caller.credential) as claim:
                one_row = pb.Batch(rows=1)
                self._admit(caller, claim, one_row, sizes.sparse_call_rows(claim.plan), first_charge=1)
            key = TableKey(call_layout(claim.plan.shape))
            with turn, self._cpu, self._rationed(caller.account):
                data = b"".join(key.encrypt(runners_table(claim.plan, claim.state.mask_seed)))
            yield pb.FetchTableResponse(table_id=self._table_keys.add(request.session_id, key))
            for start in range(0, len(data), FRAME_BYTES):
                yield pb.FetchTableResponse(data=data[start : start + FRAME_BYTES])

    @ForAccounts(Scope.CLASSIFY)
    def ScoreSparse(self, request: pb.ScoreSparseRequest, caller: AccountCaller) -> pb.ScoreSparseResponse:
        batch = request.batch
        with self._sessions.claim(batch.session_id, caller.credential) as claim:
            self._admit(caller, claim, batch, sizes.sparse_call_rows(claim.plan), first_charge=batch.rows)
            key = self._table_keys.get(batch.session_id, request.table_id, batch.rows)
            with self._queues.join(caller.account) as turn:
                runner = claim.start(batch.trees)
                with turn, self._cpu, self._rationed(caller.account):
                    messages = request.digests, request.extension, request.flips
                    hash_key, gates, decoding = runner.score_sparse(key, batch.rows, *messages)
        ticket = self._tickets.for_slice(
            batch.session_id, caller.credential, claim.model_id, batch.rows, decoding
        )
        return pb.ScoreSparseResponse(hash_key=hash_key, gates=gates, ticket=ticket)

    @ForAccounts(Scope.CLASSIFY)
    def Classify(
        self, requests: Iterator[pb.ClassifyRequest], caller: AccountCaller
    ) -> Iterator[pb.ClassifyResponse]:
        with self._queues.join(caller.account):
            opening = next(requests, None)
            if opening is None or not opening.HasField("batch"):
                raise malformed("The stream must begin with its batch.")
            batch = opening.batch
            with self._sessions.claim(batch.session_id, caller.credential) as claim:
                schedule = schedule_from_batch(claim.plan, batch)
                self._admit(caller, claim, batch, schedule.rows, first_charge=min(batch.rows, SLICE_ROWS))
                with self._streams.hold(caller.account):
                    yield from self._stream(requests, caller, claim, batch, schedule)

    def _stream(
        self,
        requests: Iterator[pb.ClassifyRequest],
        caller: AccountCaller,
        claim: Claim,
        batch: pb.Batch,
        schedule: Schedule,
    ) -> Iterator[pb.ClassifyResponse]:
        runner = claim.start(batch.trees)
        stream = LinkStream(pb.ClassifyResponse, "the user", cpu=self._cpu, backlog=schedule.backlog())
        seal = partial(self._tickets.for_slice, batch.session_id, caller.credential, claim.model_id)
        return stream.serve(requests, partial(runner.stream, schedule=schedule, seal=seal))

    @ForAccounts(Scope.CLASSIFY)
    def Collect(self, request: pb.CollectRequest, caller: AccountCaller) -> pb.CollectResponse:
        ticket = self._tickets.open(request.session_id, caller.credential, request.ticket, "index_share")
        with self._collections.join(caller.account):
            self._tickets.pay(caller.principal, ticket, request.ticket)
        return pb.CollectResponse(index_share=ticket.index_share)

    @ForAccounts(Scope.CLASSIFY)
    def CloseSession(self, request: pb.CloseSessionRequest, caller: AccountCaller) -> pb.CloseSessionResponse:
        if state := self._sessions.take(request.session_id, caller.credential):
            self._access.settle(caller.credential, state.model_id)
        return pb.CloseSessionResponse()

    def _admit(
        self, caller: AccountCaller, claim: Claim, batch: pb.Batch, most_rows: int, first_charge: int
    ) -> None:
        """Refuse a batch that is too large, or whose first labels the budget could not buy."""
        if not batch.rows:
            raise malformed("A batch needs a row.")
        if batch.rows > most_rows:
            raise VeilError(Reason.TOO_LARGE, f"This call takes at most {most_rows} rows of this model.")
        self._access.ensure(caller.credential, claim.model_id, max(first_charge, batch.rows_ahead))
        self._unpaid_time.check(caller.account, _TOO_MUCH_TIME)

    @contextmanager
    def _rationed(self, account: str) -> Iterator[None]:
        """Count this thread's processor time against the account's ration."""
        start = time.thread_time()
        try:
            yield
        finally:
            self._unpaid_time.spend(account, time.thread_time() - start)
