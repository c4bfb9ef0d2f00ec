"""128 base OTs on Ed25519, after McQuoid, Rosulek and Roy (ePrint 2021/682).

The receiver answers each OT with two points (r0, r1). Branch b's public key is r_b + H(r_(1-b)), and
the receiver can know the logarithm of only one. Keys are agreed by X25519, a third of the cost of
Edwards multiplication; its scalars are multiples of 8, so no torsion in a point reaches a key.
"""

import os

import gmpy2
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.mapping import Mapper, serial_map
from veilml_core.ring import Bits
from veilml_core.symmetric import BLOCK, Blocks, as_blocks, digest

COUNT = 128
POINT = 32
REPLY_SIZE = COUNT * 2 * POINT
_FIELD = gmpy2.mpz(2**255 - 19)


def _invalid_point() -> VeilError:
    return VeilError(Reason.INVALID_POINT, "A base OT message holds an invalid curve point.")


def _agree(secret: bytes, point: bytes) -> bytes:
    y = int.from_bytes(point, "little") & (1 << 255) - 1
    u = (1 + y) * gmpy2.invert(1 - y, _FIELD) % _FIELD
    return sodium.crypto_scalarmult(secret, u.to_bytes(POINT, "little"))


def _hash_to_point(transcript: bytes, index: int, branch: int, other: bytes) -> bytes:
    return sodium.crypto_core_ed25519_from_uniform(
        digest("base-point", transcript, bytes([index, branch]), other)
    )


def _key(transcript: bytes, index: int, branch: int, pair: bytes, shared: bytes) -> bytes:
    return digest("base-key", transcript, bytes([index, branch]), pair, shared)[:BLOCK]


class BaseSender:
    """Sends `point`, and ends with both keys of every OT."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self.point = sodium.crypto_scalarmult_ed25519_base(self._secret)

    @classmethod
    def generate(cls) -> "BaseSender":
        return cls(os.urandom(32))

    def keys(self, session: bytes, reply: bytes, mapper: Mapper = serial_map) -> Blocks:
        """[branch, OT, 2]."""
        if len(reply) != REPLY_SIZE:
            raise malformed("The base OT reply has the wrong length.")
        transcript = session + self.point

        def key(position: int) -> bytes:
            branch, index = divmod(position, COUNT)
            pair = reply[2 * POINT * index : 2 * POINT * (index + 1)]
            points = pair[:POINT], pair[POINT:]
            offset = _hash_to_point(transcript, index, branch, points[1 - branch])
            try:  # `add` refuses what is off the curve, and `_agree` what has small order
                shared = _agree(self._secret, sodium.crypto_core_ed25519_add(points[branch], offset))
            except (CryptoError, ZeroDivisionError):
                raise _invalid_point() from None
            return _key(transcript, index, branch, pair, shared)

        return as_blocks(b"".join(mapper(key, range(2 * COUNT))), 2, COUNT)


def check_point(point: bytes) -> None:
    if len(point) != POINT or not sodium.crypto_core_ed25519_is_valid_point(point):
        raise _invalid_point()


def receive(session: bytes, point: bytes, choices: Bits) -> tuple[bytes, Blocks]:
    """The reply to the sender's point, and the chosen key of every OT."""
    check_point(point)
    transcript = session + point

    def answer(index: int) -> tuple[bytes, bytes]:
        choice = int(choices[index])
        secret, decoy_secret = os.urandom(32), os.urandom(32)
        decoy = sodium.crypto_scalarmult_ed25519_base(decoy_secret)
        offset = _hash_to_point(transcript, index, choice, decoy)
        chosen = sodium.crypto_core_ed25519_sub(sodium.crypto_scalarmult_ed25519_base(secret), offset)
        pair = (chosen + decoy, decoy + chosen)[choice]
        return pair, _key(transcript, index, choice, pair, _agree(secret, point))

    # On one thread: these calls are so short that sharing the GIL would cost a server a quarter more.
    pairs, keys = zip(*map(answer, range(COUNT)), strict=True)
    return b"".join(pairs), as_blocks(b"".join(keys), COUNT)
