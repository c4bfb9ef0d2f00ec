"""Key derivation, random streams, and the AES-based hash on 128-bit blocks."""

import hashlib
import os
from math import prod
from typing import Any

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from veilml_core.ring import Bits, Buffer

Blocks = NDArray[np.uint64]  # the last axis holds a block's two little-endian words
BLOCK = 16
_ECB = modes.ECB()


def digest(label: str, *parts: Buffer) -> bytes:
    """SHA-256 of a versioned label and the parts, each behind its length."""
    state = hashlib.sha256()
    for part in (f"veilml/v1/{label}".encode(), *parts):
        state.update(len(part).to_bytes(8, "big"))
        state.update(part)
    return state.digest()


def derive_key(secret: bytes, info: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, salt=None, info=info).derive(secret)


def as_blocks(data: Buffer, *shape: int) -> Blocks:
    return np.frombuffer(data, np.uint64).reshape(*shape, 2)


class Stream:
    """AES-256-CTR from counter zero, read as arrays."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(BLOCK))).encryptor()

    @classmethod
    def random(cls) -> "Stream":
        return cls(os.urandom(32))

    def read(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(self._cipher.update(bytes(prod(shape) * dtype.itemsize)), dtype).reshape(shape)


def random_bits(*shape: int) -> Bits:
    count = prod(shape)
    return np.unpackbits(np.frombuffer(os.urandom((count + 7) // 8), np.uint8), count=count).reshape(shape)


class Permutation:
    """AES under a key that both sides know, as a random permutation."""

    def __init__(self, key: Buffer) -> None:
        self._update_into = Cipher(algorithms.AES(key), _ECB).encryptor().update_into

    def __call__(self, blocks: Blocks) -> Blocks:
        out = np.empty(blocks.size + 2, np.uint64)  # the library wants a spare block
        self._update_into(blocks.ravel().view(np.uint8), out.view(np.uint8))  # type: ignore[arg-type]
        return out[:-2].reshape(blocks.shape)

    def scramble(self, blocks: Blocks) -> Blocks:
        """pi(x) xor x, which cannot be run backwards."""
        out = self(blocks)
        out ^= blocks
        return out

    def expand(self, seeds: Blocks, count: int) -> Blocks:
        """[..., count, 2]: a pseudorandom stream from each secret seed."""
        return self.scramble(counter_blocks(seeds, count))


def counter_blocks(seeds: Blocks, count: int) -> Blocks:
    """Block j of a stream's input is its seed with j added to both words."""
    inputs = np.repeat(seeds.reshape(-1, 2), count, axis=0).reshape(-1, 2 * count)
    inputs += np.arange(2 * count, dtype=np.uint64) >> 1
    return inputs.reshape(*seeds.shape[:-1], count, 2)


class Hasher:
    """H(x, i) = pi(pi(x) xor i) xor pi(x), of Guo, Katz, Wang and Yu (ePrint 2019/074).

    Both sides draw tweaks from a counter in the same order, so that none serves twice under one key.
    Tweak number t is the block of the two words 2t and 2t + 1.
    """

    def __init__(self, key: Buffer) -> None:
        self.key, self.permute = bytes(key), Permutation(key)
        self._words = 0

    def tweaks(self, words: int, skip: int = 0) -> Blocks:
        """The next tweaks, as flat words. `skip` more words count as used."""
        start = self._words
        self._words += words + skip
        return np.arange(start, start + words, dtype=np.uint64)

    def finish(self, permuted: Blocks, tweaks: Blocks) -> Blocks:
        out = self.permute(permuted ^ tweaks)
        out ^= permuted
        return out

    def hash(self, blocks: Blocks) -> Blocks:
        return self.finish(self.permute(blocks), self.tweaks(blocks.size).reshape(blocks.shape))

    def hash_pairs(self, pairs: Blocks) -> Blocks:
        """Hash pairs[0] and pairs[1] under the same tweaks; the other side holds one of each pair."""
        return self.finish(self.permute(pairs), self.tweaks(pairs.size // 2).reshape(pairs.shape[1:]))
