"""Authenticated encryption of state that waits in untrusted hands: Redis, the database or a user's."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_VERSION = b"\x01"
_SALT = 24
_TAG = 16
SEAL_OVERHEAD = len(_VERSION) + _SALT + _TAG


class BrokenSealError(Exception):
    """The data was changed, or sealed under another key or for another purpose."""


def is_sealed(data: bytes) -> bool:
    """Whether the data has the form that `Sealer.seal` gives. Only `Sealer.open` can tell more."""
    return data.startswith(_VERSION) and len(data) >= SEAL_OVERHEAD


class Sealer:
    """AES-256-GCM under a key derived for each message, since random nonces wear one key out."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def seal(self, plaintext: bytes, purpose: bytes) -> bytes:
        header = _VERSION + os.urandom(_SALT)
        return header + self._cipher(header).encrypt(bytes(12), plaintext, purpose)

    def open(self, sealed: bytes, purpose: bytes) -> bytes:
        try:
            return self._cipher(sealed[: 1 + _SALT]).decrypt(bytes(12), sealed[1 + _SALT :], purpose)
        except InvalidTag:
            raise BrokenSealError from None

    def _cipher(self, header: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._key, b"veilml/v1/seal" + header, "sha256"))
