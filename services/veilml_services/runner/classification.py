"""The classification calls: limits, budgets and sessions around the core's runner."""

import os
from collections.abc import Iterator
from functools import partial

import grpc
from veilml_services.common.calls import credential_of
from veilml_services.runner.access import Access
from veilml_services.runner.key_holder_client import KeyHolderClient

from veilml_core.classification import sizes
from veilml_core.classification.runner import decide
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.ot import base
from veilml_core.ot.delta import Delta
from veilml_core.parallel import Gate
from veilml_protos import classification_pb2 as pb
from veilml_protos.key_holder_pb2 import ReblindRequest
from veilml_protos.links import LinkStream
from veilml_services.runner.fairness import Allowance, Places
from veilml_services.runner.sessions import Claim, Session, Sessions, pack_shape

SESSION_ID_SIZE = 16


class Classification:
    def __init__(
        self, sessions: Sessions, access: Access, key_holder: KeyHolderClient, gate: Gate, max_streams: int
    ) -> None:
        self._sessions, self._access, self._key_holder, self._gate = sessions, access, key_holder, gate
        self._opens = Allowance(50, 1000, "This account is opening sessions too fast.")
        # Score is free, so it is rationed. Decide pays, and gives the ration back.
        self._unpaid = Allowance(10, 1000, "This account has made too many calls that it did not finish.")
        self._streams = Places(max_streams, "The runner is serving as many streams as it may.")

    def OpenSession(
        self, request: pb.OpenSessionRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.OpenSessionResponse]:
        credential = credential_of(context)
        self._opens.spend(self._access.account(credential))
        if sizes.PROTOCOL_VERSION not in request.protocol_versions:
            message = f"The runner speaks protocol version {sizes.PROTOCOL_VERSION} only."
            raise VeilError(Reason.UNSUPPORTED_VERSION, message)
        base.check_point(request.point)
        model, ciphertexts = self._key_holder.reblind(
            ReblindRequest(
                credential=credential,
                owner=request.owner,
                name=request.name,
                owner_key_id=request.owner_key_id,
                version=request.version,
            )
        )
        session_id, delta = os.urandom(SESSION_ID_SIZE), Delta()
        with self._gate:
            points, keys = base.receive(session_id, request.point, delta.columns())
        secrets = model.seed, delta.export_secret(), keys.tobytes()
        self._sessions.add(
            session_id, credential, Session(model.model_id.encode(), pack_shape(model.shape), *secrets)
        )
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
        for chunk in ciphertexts:
            yield pb.OpenSessionResponse(ciphertexts=chunk)

    def Score(self, request: pb.ScoreRequest, context: grpc.ServicerContext) -> pb.ScoreResponse:
        credential, batch = credential_of(context), request.batch
        self._unpaid.spend(self._access.account(credential))
        with self._sessions.claim(batch.session_id, credential, batch.trees) as claim:
            self._admit(credential, claim, batch, sizes.unary_rows(claim.runner.plan))
            with self._gate:
                hash_key, tables, pending = claim.runner.score(batch.rows, request.extension, request.flips)
        ticket = self._sessions.ticket(batch.session_id, credential, claim.model_id, pending)
        return pb.ScoreResponse(hash_key=hash_key, tables=tables, ticket=ticket)

    def Decide(self, request: pb.DecideRequest, context: grpc.ServicerContext) -> pb.DecideResponse:
        credential = credential_of(context)
        self._access.account(credential)
        model_id, pending = self._sessions.redeem(request.session_id, credential, request.ticket)
        if len(request.flips) != len(pending.inputs):
            raise malformed("The flips have the wrong length.")
        self._unpaid.refund(self._access.charge(credential, model_id, pending.rows))
        with self._gate:
            hash_key, gates, decoding = decide(pending, request.flips)
        return pb.DecideResponse(hash_key=hash_key, gates=gates, decoding=decoding)

    def Classify(
        self, requests: Iterator[pb.ClassifyRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ClassifyResponse]:
        credential = credential_of(context)
        account = self._access.account(credential)
        opening = next(requests, None)
        if opening is None or not opening.HasField("batch"):
            raise malformed("The stream must begin with its batch.")
        batch = opening.batch
        with (
            self._streams.hold(account),
            self._sessions.claim(batch.session_id, credential, batch.trees) as claim,
        ):
            plan = claim.runner.plan
            self._admit(credential, claim, batch, sizes.stream_rows(plan))
            stream = LinkStream(pb.ClassifyResponse, "the user", gate=self._gate, backlog=sizes.backlog(plan))
            charge = partial(self._access.charge, credential, claim.model_id)
            yield from stream.serve(requests, partial(claim.runner.stream, rows=batch.rows, charge=charge))

    def CloseSession(
        self, request: pb.CloseSessionRequest, context: grpc.ServicerContext
    ) -> pb.CloseSessionResponse:
        credential = credential_of(context)
        self._access.account(credential)
        self._sessions.remove(request.session_id, credential)
        return pb.CloseSessionResponse()

    def _admit(self, credential: str, claim: Claim, batch: pb.Batch, most_rows: int) -> None:
        if not batch.rows:
            raise malformed("A batch needs a row.")
        if batch.rows > most_rows:
            raise VeilError(Reason.TOO_LARGE, f"This call takes at most {most_rows} rows of this model.")
        self._access.ensure(credential, claim.model_id, max(batch.rows, batch.rows_ahead))
