"""The calls that a page may make, passed on to the services as bytes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from time import monotonic
from typing import Any

import grpc
from connectrpc.code import Code
from connectrpc.errors import ConnectError, ErrorDetail
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import ErrorInfo
from protobuf.wkt import Any as Packed

from veilml_common.transport.channels import MAX_MESSAGE_BYTES
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import DOMAIN, Reason, VeilError, malformed
from veilml_protos import classification_pb2, model_store_pb2
from veilml_services.common import metrics
from veilml_services.gateway.runners import Runners

# No call that takes a password: the store rations guesses by address, and would see only the gateway's.
# And none that changes an account, since all of a page's visitors may share one credential.
STORE_CALLS = ("Describe", "ListModels", "GetModel")

# These calls must reach the runner that holds their session's table key.
_SESSION_OF: dict[str, Callable[[bytes], bytes]] = {
    "FetchTable": lambda request: classification_pb2.FetchTableRequest.FromString(request).session_id,
    "ScoreSparse": lambda request: classification_pb2.ScoreSparseRequest.FromString(request).batch.session_id,
}

_Context = RequestContext[bytes, bytes]
# Given a method's name and its request, the channel to pass it on to.
_Destination = Callable[[str, bytes], grpc.Channel]


class _Unparsed:
    """A codec that leaves each protobuf message as its bytes."""

    def name(self) -> str:
        return "proto"

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: type[bytes]) -> bytes:
        return message_class(data)


class _Route:
    """One method of a service."""

    def __init__(self, method: Any, destination: _Destination, service: str, threads: Executor) -> None:
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self._name = f"{method.containing_service.name}/{method.name}"
        self._destination = partial(destination, method.name)
        self._service, self._threads = service, threads
        info = MethodInfo(
            name=method.name,
            service_name=method.containing_service.full_name,
            input=bytes,
            output=bytes,
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=StreamType.SERVER_STREAM if method.server_streaming else StreamType.UNARY,
        )
        self.endpoint: Any = (
            Endpoint.server_stream(info, self._replies)
            if method.server_streaming
            else Endpoint.unary(info, self._reply)
        )

    async def _reply(self, request: bytes, context: _Context) -> bytes:
        (reply,) = [each async for each in self._replies(request, context)]
        return reply

    async def _replies(self, request: bytes, context: _Context) -> AsyncIterator[bytes]:
        start, status, call = monotonic(), "CANCELLED", None
        try:
            call = self._start(request, context)
            loop = asyncio.get_running_loop()
            while (reply := await loop.run_in_executor(self._threads, self._next, call)) is not None:
                yield reply
            status = "OK"
        except VeilError as error:
            status = error.reason.status
            raise _connect_error(error) from None
        finally:
            if call is not None:
                call.cancel()  # a page that has gone must not hold a runner
            metrics.CALLS.labels(self._name, status).inc()
            metrics.CALL_SECONDS.labels(self._name).observe(monotonic() - start)

    def _start(self, request: bytes, context: _Context) -> Any:
        channel = self._destination(request)
        authorization = context.request_headers.get("authorization", "")
        if not (authorization.isascii() and authorization.isprintable()):
            raise VeilError(Reason.NOT_LOGGED_IN, "The credential is damaged.")
        # On the wire, a unary reply is a stream of one message.
        method: Any = channel.unary_stream(self.path)
        return method(request, metadata=(("authorization", authorization),))

    def _next(self, call: Iterator[bytes]) -> bytes | None:
        try:
            return next(call, None)
        except grpc.RpcError as error:
            raise from_rpc_error(error, self._service) from None


def _to_store(store: grpc.Channel, method: str, _request: bytes) -> grpc.Channel:
    if method not in STORE_CALLS:
        hint = "Give the page an API key with the scope classify, or a credential from your own server."
        raise VeilError(Reason.FORBIDDEN, "A web page may not make this call.", hint)
    return store


def _to_runner(runners: Runners, method: str, request: bytes) -> grpc.Channel:
    if method not in _SESSION_OF:
        return runners.in_turn
    try:
        return runners.for_session(_SESSION_OF[method](request))
    except DecodeError:
        raise malformed(f"The request is not a valid message for {method}.") from None


def _connect_error(error: VeilError) -> ConnectError:
    info = ErrorInfo(reason=error.reason.name, domain=DOMAIN, metadata={"hint": error.hint})
    detail = Packed(type_url="type.googleapis.com/google.rpc.ErrorInfo", value=info.SerializeToString())
    code = Code.CANCELED if error.reason.status == "CANCELLED" else Code[error.reason.status]
    return ConnectError(code, error.message, [ErrorDetail(detail)])


class Forwarder(ConnectASGIApplication[Mapping[str, Any]]):
    """Serves the Connect and gRPC-Web protocols. A browser cannot stream requests, so it has no such call."""

    def __init__(self, store: grpc.Channel, runners: Runners, threads: Executor) -> None:
        routes = [
            _Route(method, partial(_to_store, store), "the model-store", threads)
            for method in _methods(model_store_pb2)
        ]
        routes += [
            _Route(method, partial(_to_runner, runners), "the runner", threads)
            for method in _methods(classification_pb2)
        ]
        super().__init__(
            service={route.path: route.endpoint for route in routes},
            endpoints=dict,
            read_max_bytes=MAX_MESSAGE_BYTES,
            compressions=(),  # the messages are random bytes
            codecs=[_Unparsed()],
        )

    @property
    def path(self) -> str:
        return "/"


def _methods(proto: Any) -> list[Any]:
    (service,) = proto.DESCRIPTOR.services_by_name.values()
    return [method for method in service.methods if not method.client_streaming]
