"""A model's table on its way from the owner, through the key-holder, to a user.

    owner       seal_model   E1(W + M0), and E2(s0), the seed of M0
    key-holder  reblind      E1(W + M1), for the user's own seed s1, which goes to the runner
    user        open_table   W + M1

A plaintext packs slots of width + 1 bits, the first slot lowest; the spare bit takes re-blinding's carry.
"""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml_core.errors import malformed
from veilml_core.mapping import Mapper, serial_map
from veilml_core.paillier import PrivateKey, PublicKey, to_bytes
from veilml_core.ring import Elements, ring
from veilml_core.shape import Shape
from veilml_core.symmetric import Stream, derive_key, digest

CHUNK_CIPHERTEXTS = 256
SHARE_ID_BYTES = 16
MAX_KNOWN_SHARES = 16


@dataclass(frozen=True)
class ModelContext:
    """What a mask is bound to. The key-holder must take it from the catalogue, never from a request."""

    owner: str
    name: str
    version: int
    owner_key: PublicKey
    schema_digest: bytes  # SHA-256 of the schema as stored; that of a sealed one confirms no guess
    shape: Shape
    # Permanent, so that whoever later takes the owner's name cannot publish a stolen copy as their own.
    # It is empty only for a version of veilml 0.1.0, whose bare schema no upload can have any more.
    owner_id: str


def _slots(shape: Shape, key: PublicKey) -> int:
    return (key.n.bit_length() - 1) // (shape.width + 1)


def ciphertext_count(shape: Shape, key: PublicKey) -> int:
    return -(-shape.lines * shape.columns // _slots(shape, key))


def _pack(shape: Shape, key: PublicKey, values: Elements) -> list[int]:
    slots = _slots(shape, key)
    bits = np.zeros((-(-len(values) // slots) * slots, shape.width + 1), np.uint8)
    bits[: len(values), :-1] = ring(shape.width).to_bits(values).T
    rows = np.packbits(bits.reshape(-1, slots * (shape.width + 1)), axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def _unpack(shape: Shape, key: PublicKey, plaintexts: list[int]) -> Elements:
    data = b"".join(plaintext.to_bytes(key.size, "little") for plaintext in plaintexts)
    rows = np.frombuffer(data, np.uint8).reshape(-1, key.size)
    bits = np.unpackbits(rows, axis=1, count=_slots(shape, key) * (shape.width + 1), bitorder="little")
    return ring(shape.width).from_bits(bits.reshape(-1, shape.width + 1)[:, :-1].T)


def outline(version: int, shape: Shape) -> bytes:
    """A version's number and shape, as the bytes that its mask and its sealed schema are bound to."""
    numbers = (version, shape.classes, shape.width, len(shape.choices), *shape.choices, *shape.numbers)
    return np.array(numbers, ">u8").tobytes()


def _mask_key(seed: int, holder_key: PublicKey, context: ModelContext) -> bytes:
    info = digest(
        "model-mask",
        context.owner.encode(),
        context.name.encode(),
        context.owner_key.to_bytes(),
        context.schema_digest,
        outline(context.version, context.shape),
        *([context.owner_id.encode()] if context.owner_id else []),
    )
    return derive_key(to_bytes(seed, holder_key.size), info)


def seal_model(
    table: NDArray[Any], token_key: PrivateKey, holder_key: PublicKey, context: ModelContext
) -> tuple[bytes, Iterator[bytes]]:
    """The sealed seed, and the ciphertexts of a table of Python integers, made chunk by chunk."""
    shape, key, integers = context.shape, token_key.public, ring(context.shape.width)
    seed = secrets.randbelow(holder_key.n)
    values = table.reshape(shape.lines * shape.columns)

    def chunks() -> Iterator[bytes]:
        mask, step = Stream(_mask_key(seed, holder_key, context)), CHUNK_CIPHERTEXTS * _slots(shape, key)
        for start in range(0, len(values), step):
            plain = integers.from_ints(values[start : start + step])
            masked = integers.add(plain, mask.read(plain.shape, integers.dtype))
            yield key.join_ciphertexts(token_key.encrypt(_pack(shape, key, masked)))

    return holder_key.join_ciphertexts([holder_key.encrypt(seed)]), chunks()


def check_sealed_seed(sealed_seed: bytes, holder_key: PublicKey) -> None:
    if len(holder_key.parse_ciphertexts(sealed_seed)) != 1:
        raise malformed("The sealed seed must be one ciphertext.")


def open_mask_key(sealed_seed: bytes, holder_key: PrivateKey, context: ModelContext) -> bytes:
    """The secret key of M0. In another context a seed gives an unrelated mask, and no error."""
    check_sealed_seed(sealed_seed, holder_key.public)
    (seed,) = holder_key.decrypt(holder_key.public.parse_ciphertexts(sealed_seed))
    return _mask_key(seed, holder_key.public, context)


def user_seed(mask_key: bytes, account_id: str) -> bytes:
    """The seed s1 of one account's mask M1, which is the same in all its sessions with this version.

    It comes from M0's key, which is bound to its model. If it came from the bare sealed seed, a thief of
    the database could publish that seed again, and read a victim's M1 on a budget of their own.
    """
    if not account_id:
        raise malformed("A mask must be bound to an account.")
    return derive_key(mask_key, digest("user-mask", account_id.encode()))


def share_id(seed: bytes) -> bytes:
    """A public name for the share W + M1, by which a user says that it already has it."""
    return derive_key(seed, digest("share-id"))[:SHARE_ID_BYTES]


def reblind(mask_key: bytes, seed: bytes, context: ModelContext, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The chunks (of whole ciphertexts) under the mask of a user's seed, in place of M0."""
    shape, key, integers = context.shape, context.owner_key, ring(context.shape.width)
    old, new = Stream(mask_key), Stream(seed)
    left = shape.lines * shape.columns
    for chunk in chunks:
        ciphertexts = key.parse_ciphertexts(chunk)
        # Unused slots stay zero, or they would show the user a piece of M1 - M0.
        count = min(left, len(ciphertexts) * _slots(shape, key))
        left -= count
        change = integers.subtract(new.read((count,), integers.dtype), old.read((count,), integers.dtype))
        pairs = zip(ciphertexts, _pack(shape, key, change), strict=True)
        yield key.join_ciphertexts([key.add(*pair) for pair in pairs])


def session_mask(session_seed: bytes, shape: Shape) -> Elements:
    """M1, as [lines, columns]."""
    return Stream(session_seed).read((shape.lines, shape.columns), ring(shape.width).dtype)


def open_table(
    token_key: PrivateKey, shape: Shape, chunks: Iterable[bytes], mapper: Mapper = serial_map
) -> Elements:
    """W + M1, as [lines, columns]."""
    key, count = token_key.public, shape.lines * shape.columns
    parts = [_unpack(shape, key, token_key.decrypt(key.parse_ciphertexts(chunk), mapper)) for chunk in chunks]
    values = np.concatenate([np.empty(0, ring(shape.width).dtype), *parts])
    if len(values) != ciphertext_count(shape, key) * _slots(shape, key):
        raise malformed("The model arrived with the wrong number of ciphertexts.")
    return values[:count].reshape(shape.lines, shape.columns)
