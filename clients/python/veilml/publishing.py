"""Publishing a model: what the owner should see first, then the encryption and the upload."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from veilml.compatibility import breaking_change
from veilml.connection import Connection
from veilml.disclosure import Disclosure, disclosure_of
from veilml.extraction import coarse_count, extraction_rows
from veilml.importers.loading import load_model
from veilml.records import Listing, ModelInfo
from veilml.token import Token, is_token_text
from veilml_common.transport.channels import MAX_LISTED_SCHEMA_BYTES, MAX_SCHEMA_BYTES
from veilml_common.transport.shapes import shape_to_message
from veilml_core.errors import InputError, Reason, VeilError
from veilml_core.paillier import PublicKey
from veilml_core.sealed_model import ModelContext, ciphertext_count, seal_model
from veilml_core.sealed_schema import seal_schema, sealed_size
from veilml_protos import model_store_pb2 as store

if TYPE_CHECKING:
    from veilml.model.integer import Agreement
    from veilml.schema import Schema

TokenSource = Token | str | os.PathLike[str] | None

MAX_DESCRIPTION = 2000
SLOWEST_BYTES_PER_SECOND = 50_000


@dataclass(frozen=True)
class Preview:
    """What an owner should know before publishing. Making one uploads nothing."""

    schema: "Schema"
    public: list[str]  # the schema in words
    agreement: "Agreement"  # of the integer model, which is what gets encrypted
    extraction_rows: int  # as few rows as this could let a cheating user copy the model
    disclosure: Disclosure


@dataclass(frozen=True)
class Publication:
    token: Token
    info: ModelInfo


def preview(model: Any, rows: Any = None, **options: Any) -> Preview:
    """Measure the agreement on `rows`, or else on rows drawn from the model.

    With `predictions=COLUMN`, the reference is the training tool's own labels in that column of `rows`.
    """
    model = load_model(model)
    encoded, parameters = model.encode(), coarse_count(model.parameters)
    schema, agreement = encoded.schema, encoded.agreement(rows, **options)
    cost = extraction_rows(parameters, len(schema.classes))
    return Preview(schema, schema.describe(), agreement, cost, disclosure_of(schema, parameters))


def prepare(
    connection: Connection, name: str, token: TokenSource
) -> tuple[store.PreparePublishResponse, Token | None]:
    """Check the login, the name and the token, and change nothing. Gives the token to reuse, if any."""
    target = connection.call(connection.store.PreparePublish, store.PreparePublishRequest(name=name))
    if not target.owner_id:  # its mask would not be the one that an upgraded key-holder takes off
        raise VeilError(
            Reason.UNSUPPORTED_VERSION, "The model-store is too old for this client to publish to."
        )
    if isinstance(token, str) and is_token_text(token):
        token = Token.load(token)
    if isinstance(token, Token):
        source, hint = "The token", "Leave it out, and a new token is made."
    elif token is not None and os.path.exists(token) and os.path.getsize(token):
        source, hint = os.fspath(token), "Choose another file, and a new token will be written there."
        try:
            token = Token.load(token)
        except VeilError as error:
            raise InputError(f"{source} cannot be reused. {error.message}", hint, error.reason) from None
    else:
        return target, None
    if (token.owner, token.name) != (target.owner, target.name):
        message = f"{source} belongs to {token.owner}/{token.name}, not to {target.owner}/{target.name}."
        raise InputError(message, hint, Reason.WRONG_TOKEN)
    return target, token


def publish(
    connection: Connection,
    model: Any,
    name: str,
    description: str = "",
    token: TokenSource = None,
    progress: Callable[[int, int], None] | None = None,
    *,
    listed: bool | None = None,
    breaking: bool = False,
) -> Publication:
    """See `Client.publish`. In `progress(done, total)`, encrypting and sending count half each."""
    model = load_model(model)
    encoded = model.encode()
    shape, schema_json = encoded.schema.shape, encoded.schema.to_json()
    listing = Listing.of(encoded.schema)
    _check_sizes(description, sealed_size(len(schema_json)), listing.to_message())
    target, existing = prepare(connection, name, token)
    if existing and not breaking and (change := breaking_change(connection, existing, listing)):
        raise VeilError(Reason.BREAKING_CHANGE, change)
    if existing is None:
        existing = Token.generate(target.owner, target.name)
        if isinstance(token, str | os.PathLike):
            existing.save(token)  # before the upload: a version without its token could never be opened
    token = existing
    key, report = token.key.public, progress or (lambda done, total: None)
    schema = seal_schema(schema_json, token.key, target.owner, target.name, target.version, shape)
    context = ModelContext(
        target.owner,
        target.name,
        target.version,
        key,
        hashlib.sha256(schema).digest(),
        shape,
        target.owner_id,
    )
    sealed_seed, ciphertexts = seal_model(
        encoded.table, token.key, PublicKey.from_bytes(target.key.modulus), context
    )
    size = ciphertext_count(shape, key) * key.ciphertext_size

    def reported(chunks: Iterator[bytes], done: int) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            report(done := done + len(chunk), 2 * size)

    # Kept, so that a retry sends the very same upload, which the store then recognises.
    chunks = list(reported(ciphertexts, 0))
    header = store.PublishHeader(
        name=target.name,
        version=target.version,
        description=description,
        schema=schema,
        listing=listing.to_message(),
        parameters=coarse_count(model.parameters),
        shape=shape_to_message(shape),
        owner_key=key.to_bytes(),
        holder_key_id=target.key.id,
        sealed_seed=sealed_seed,
        listed=listed,
    )

    def messages() -> Iterator[store.PublishRequest]:
        yield store.PublishRequest(header=header)
        for chunk in reported(iter(chunks), size):
            yield store.PublishRequest(ciphertexts=chunk)

    deadline = connection.call_seconds + (size + len(schema)) / SLOWEST_BYTES_PER_SECOND
    reply = connection.retrying(
        lambda: connection.store.Publish(messages(), metadata=connection.metadata, timeout=deadline),
        connection.store_name,
    )
    return Publication(token, ModelInfo.from_message(reply.model))


def _check_sizes(description: str, schema_size: int, listing: store.Listing) -> None:
    if len(description) > MAX_DESCRIPTION:
        raise InputError(f"The description is longer than {MAX_DESCRIPTION} characters.", "Shorten it.")
    if schema_size > MAX_SCHEMA_BYTES or schema_size + listing.ByteSize() > MAX_LISTED_SCHEMA_BYTES:
        message = f"The model's names, categories and words take more than {MAX_SCHEMA_BYTES >> 20} MiB."
        raise InputError(message, "Use a smaller vocabulary or fewer categories.", Reason.TOO_LARGE)
