"""Whether a new version would break the programs of those who hold the model's token."""

from collections.abc import Sequence

from veilml.connection import Connection
from veilml.formatting import some
from veilml.records import Listing
from veilml.token import Token
from veilml_core.errors import Reason, VeilError
from veilml_protos.model_store_pb2 import GetModelRequest

_SHOWN_NAMES = 5


def breaking_change(connection: Connection, token: Token, listing: Listing) -> str | None:
    """How the listing differs from that of the token's newest version, in words, if it does."""
    request = GetModelRequest(owner=token.owner, name=token.name, owner_key_id=token.key.public.key_id)
    try:
        reply = connection.call(connection.store.GetModel, request)
    except VeilError as error:
        if error.reason in (Reason.MODEL_NOT_FOUND, Reason.WRONG_TOKEN):  # the token has no version yet
            return None
        raise
    earlier = Listing.from_message(reply.listing)
    changes = _changes("columns", earlier.columns, listing.columns)
    if not changes and earlier.columns != listing.columns:  # an array's columns go by position
        changes = ["puts the columns in another order"]
    changes += _changes("classes", earlier.classes, listing.classes)
    if not changes:
        return None
    return (
        f"Compared with version {reply.model.version}, this model {' and '.join(changes)}. "
        "Everyone who holds the token would move to it, and their programs may break."
    )


def _changes(kind: str, earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    differences = {"drops": _lacking(earlier, later), "adds": _lacking(later, earlier)}
    return [f"{verb} {kind} ({some(names, _SHOWN_NAMES)})" for verb, names in differences.items() if names]


def _lacking(names: Sequence[str], others: Sequence[str]) -> list[str]:
    present = set(others)
    return [name for name in names if name not in present]
