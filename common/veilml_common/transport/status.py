"""VeilError to and from a gRPC status that carries a google.rpc.ErrorInfo."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from veilml_core.errors import DOMAIN, InputError, Reason, VeilError

DETAILS_KEY = "grpc-status-details-bin"
# Trailers over 8 KiB are dropped, and the text travels twice, once percent-encoded.
MAX_TEXT = 400


def abort(context: "grpc.ServicerContext", error: VeilError) -> NoReturn:
    """End the call with this error."""
    code = grpc.StatusCode[error.reason.status]
    message = error.message[:MAX_TEXT].encode(errors="replace").decode()
    status = status_pb2.Status(code=code.value[0], message=message)
    info = error_details_pb2.ErrorInfo(reason=error.reason.name, domain=DOMAIN, metadata={"hint": error.hint})
    status.details.add().Pack(info)
    context.set_trailing_metadata(((DETAILS_KEY, status.SerializeToString()),))
    context.abort(code, message)


def from_rpc_error(error: grpc.RpcError, service: str = "the service") -> VeilError:
    """The error behind a failed call. `service` names what was called, for errors of the transport."""
    call: Any = error
    for key, value in call.trailing_metadata() or ():
        if key == DETAILS_KEY and (stated := _stated_error(value)):
            return stated
    code, details = call.code(), call.details() or ""
    match code:
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return _unreachable(service, details)
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return VeilError(Reason.TIMED_OUT, f"No answer came in time from {service}.")
        case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" in details:
            return VeilError(Reason.TOO_LARGE, f"A message to or from {service} is too large.")
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return VeilError(Reason.BUSY, f"There are too many calls to {service}.")
        case grpc.StatusCode.UNIMPLEMENTED:
            hint = "Check the address, or upgrade the older of the client and the services."
            return VeilError(Reason.UNSUPPORTED_VERSION, f"This call is unknown to {service}.", hint)
    return VeilError(Reason.INTERNAL, f"A call to {service} failed with {code.name}.")


@contextmanager
def translated(service: str = "the service") -> Iterator[None]:
    """Raise a VeilError for any call that fails inside the block."""
    try:
        yield
    except grpc.RpcError as error:
        raise from_rpc_error(error, service) from None


def _stated_error(serialized: bytes) -> VeilError | None:
    with suppress(DecodeError):
        status, info = status_pb2.Status.FromString(serialized), error_details_pb2.ErrorInfo()
        if any(detail.Unpack(info) and info.domain == DOMAIN for detail in status.details):
            reason = Reason.__members__.get(info.reason, Reason.INTERNAL)
            if reason is Reason.BAD_INPUT:
                return InputError(status.message, info.metadata.get("hint"))
            return VeilError(reason, status.message, info.metadata.get("hint"))
    return None


def _unreachable(service: str, details: str) -> VeilError:
    text = details.lower()
    if "certificate has expired" in text:
        message = f"The certificate of {service}, or its CA, has expired."
        hint = "Its operator must renew it. If the CA was renewed, get the new CA file. Check your clock too."
        return VeilError(Reason.UNREACHABLE, message, hint)
    if "certificate is not yet valid" in text:
        hint = "Set this machine's clock, and the server's, by NTP."
        return VeilError(Reason.UNREACHABLE, f"The certificate of {service} is not valid yet.", hint)
    if "certificate" in text or "hostname verification" in text or "peer name" in text:
        hint = "Use the deployment's CA file, and a host name that its certificate lists."
        return VeilError(Reason.UNREACHABLE, f"The certificate of {service} is not trusted.", hint)
    return VeilError(Reason.UNREACHABLE, f"Cannot reach {service}.")
