"""What surrounds every call: its policy, parsing, deadlines, errors and metrics.

Requests are always read as a stream of bytes, which is the same on the wire. That way the wait for a
unary call's message has a deadline too, and a message that does not parse gets a status of ours.
"""

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from veilml_common.transport.status import abort
from veilml_core.errors import Reason, VeilError, malformed
from veilml_services.common import metrics
from veilml_services.common.callers import Authenticate, ForService, Policy
from veilml_services.common.deadlines import Deadlines, Pace
from veilml_services.common.logs import describe, log

# Operators hear of these. Other errors are the caller's own, and a flood of them must not fill the log.
_FAULTS = {Reason.INTERNAL, Reason.KEY_LOST, Reason.STORAGE_FULL}


class Method:
    """One method of a servicer, wrapped once for all its calls."""

    def __init__(
        self,
        descriptor: Any,
        behaviour: Callable[..., Any],
        policy: Policy,
        authenticate: Authenticate | None,
        deadlines: Deadlines,
    ) -> None:
        self._name = f"{descriptor.containing_service.name}/{descriptor.name}"
        self._behaviour = behaviour
        self._parse = message_factory.GetMessageClass(descriptor.input_type).FromString
        self._takes_stream = descriptor.client_streaming
        self._policy, self._authenticate = policy, authenticate
        self._public = not isinstance(policy, ForService)
        self._active = deadlines.active
        self._succeeded = metrics.CALLS.labels(self._name, "OK")
        self._seconds = metrics.CALL_SECONDS.labels(self._name)
        serialize = message_factory.GetMessageClass(descriptor.output_type).SerializeToString
        answer_stream: Any = self._answer_stream
        if getattr(behaviour, "experimental_non_blocking", False):  # health's Watch sends through a callback
            answer_stream = partial(self._answer)
            answer_stream.experimental_non_blocking = True
        self.handler: grpc.RpcMethodHandler[Any, Any] = (
            grpc.stream_stream_rpc_method_handler(answer_stream, None, serialize)
            if descriptor.server_streaming
            else grpc.stream_unary_rpc_method_handler(self._answer, None, serialize)
        )

    def _answer(self, messages: Iterator[bytes], context: grpc.ServicerContext, *send: Any) -> Any:
        pace = self._active[context] = Pace()
        try:
            response = self._call(messages, context, pace, *send)
        except Exception as error:
            self._fail(context, error)
        finally:
            self._end(context)
        self._succeeded.inc()
        return response

    def _answer_stream(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
        pace = self._active[context] = Pace()
        try:
            for response in self._call(messages, context, pace):
                pace.last, pace.awaits_reader = monotonic(), self._public
                yield response
                pace.awaits_reader = False
        except GeneratorExit:
            metrics.CALLS.labels(self._name, "CANCELLED").inc()
            raise
        except Exception as error:
            self._fail(context, error)
        finally:
            self._end(context)
        self._succeeded.inc()

    def _call(self, messages: Iterator[bytes], context: grpc.ServicerContext, pace: Pace, *send: Any) -> Any:
        caller = self._policy.admit(context, self._authenticate)
        if self._takes_stream:
            return self._behaviour(self._read_all(messages, pace), caller)
        if (message := next(messages, None)) is None:
            raise malformed("The call has no request.")
        return self._behaviour(self._read(message, pace), caller, *send)

    def _read_all(self, messages: Iterator[bytes], pace: Pace) -> Iterator[Any]:
        pace.awaits_request = self._public  # a crowd on a public port must not end the services' own calls
        for message in messages:
            pace.awaits_request = False
            yield self._read(message, pace)
            pace.awaits_request = self._public
        pace.awaits_request = False

    def _read(self, message: bytes, pace: Pace) -> Any:
        pace.last = monotonic()
        try:
            return self._parse(message)
        except DecodeError:
            raise malformed(f"The request is not a valid message for {self._name}.") from None

    def _end(self, context: grpc.ServicerContext) -> None:
        self._seconds.observe(monotonic() - self._active.pop(context).start)

    def _fail(self, context: grpc.ServicerContext, error: Exception) -> NoReturn:
        if isinstance(error, VeilError):
            refusal = error
            report = log.error if error.reason in _FAULTS else log.debug
            report("call refused", method=self._name, reason=error.reason.name)
        elif isinstance(error, grpc.RpcError) and not context.is_active():
            refusal = VeilError(Reason.TIMED_OUT, "The call was cancelled.")
        else:
            refusal = VeilError(Reason.INTERNAL, "The service met a fault of its own.")
            log.error("call failed", method=self._name, **describe(error))
        if context.is_active():
            metrics.REFUSALS.labels(refusal.reason.name).inc()
        metrics.CALLS.labels(self._name, refusal.reason.status if context.is_active() else "CANCELLED").inc()
        abort(context, refusal)
