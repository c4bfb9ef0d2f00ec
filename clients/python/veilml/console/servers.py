"""Quick questions to a server, for pages. The SDK waits out a restart, but a person needs an answer now."""

import grpc

from veilml.client import Client
from veilml_common.transport.status import from_rpc_error
from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as store

ANSWER_SECONDS = 4.0
NO_ANSWER = (Reason.UNREACHABLE, Reason.TIMED_OUT)
LOGIN_ENDED = (Reason.NOT_LOGGED_IN, Reason.LOGIN_EXPIRED)


def _refusal(client: Client) -> Reason | None:
    connection = client.connection
    try:
        connection.store.GetAccount(
            store.GetAccountRequest(), metadata=connection.metadata, timeout=ANSWER_SECONDS
        )
    except grpc.RpcError as failure:
        return from_rpc_error(failure, connection.store_name).reason
    return None


def answering(client: Client, server: str = "The stack") -> Client:
    """The client, if its server answers and its login still holds."""
    if (reason := _refusal(client)) in LOGIN_ENDED:
        raise VeilError(Reason.LOGIN_EXPIRED, "Your login has ended.")
    if reason in NO_ANSWER:
        message = f"{server} at {client.connection.address} does not answer."
        raise VeilError(Reason.UNREACHABLE, message, "Try again in a moment, or ask its operator.")
    return client


def login_has_ended(client: Client) -> bool:
    return _refusal(client) in LOGIN_ENDED
