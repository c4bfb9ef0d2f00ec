"""A model's schema, sealed so that only holders of the token can read it.

A schema holds values from the training data, such as categories, words and bin edges. The cloud stores
and forwards the sealed bytes, and learns only their padded length.
"""

from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.paillier import PrivateKey
from veilml_core.sealed_model import outline
from veilml_core.sealing import SEAL_OVERHEAD, BrokenSealError, Sealer, is_sealed
from veilml_core.shape import Shape
from veilml_core.symmetric import digest

_SMALLEST_BYTES = 4 << 10
_LARGEST_STEP = 1 << 20


def sealed_size(schema_size: int) -> int:
    """The next power of two from 4 KiB up to 1 MiB, and whole MiB from there."""
    needed = max(schema_size + SEAL_OVERHEAD, _SMALLEST_BYTES)
    step = min(1 << (needed - 1).bit_length(), _LARGEST_STEP)
    return -(-needed // step) * step


def seal_schema(
    schema: bytes, token_key: PrivateKey, owner: str, name: str, version: int, shape: Shape
) -> bytes:
    """Seal a schema's JSON for one version of one model.

    It is padded with spaces and never compressed, since a compressed length depends on the contents.
    """
    padded = schema.ljust(sealed_size(len(schema)) - SEAL_OVERHEAD)
    return token_sealer(token_key, "schema-key").seal(padded, _purpose(owner, name, version, shape))


def open_schema(
    stored: bytes, token_key: PrivateKey, owner: str, name: str, version: int, shape: Shape
) -> bytes:
    """The JSON of a stored schema, which must have been sealed for this very version."""
    if is_plain(stored):
        return stored
    if not is_sealed(stored):
        raise VeilError(Reason.UNSUPPORTED_VERSION, "The schema is sealed in a way that this veilml lacks.")
    try:
        return (
            token_sealer(token_key, "schema-key")
            .open(stored, _purpose(owner, name, version, shape))
            .rstrip(b" ")
        )
    except BrokenSealError:
        raise malformed(f"The schema was not sealed for version {version} of {owner}/{name}.") from None


def is_plain(stored: bytes) -> bool:
    """Versions that veilml 0.1.0 published have their schema's bare JSON."""
    return stored.startswith(b"{")


def token_sealer(token_key: PrivateKey, label: str) -> Sealer:
    """Seals under a key that only holders of the token's private primes can derive."""
    return Sealer(digest(label, *(b"%x" % prime for prime in token_key.primes)))


def _purpose(owner: str, name: str, version: int, shape: Shape) -> bytes:
    return digest("schema", owner.encode(), name.encode(), outline(version, shape))
