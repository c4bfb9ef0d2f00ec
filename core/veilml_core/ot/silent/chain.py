"""AES decryption under a key that both sides know, as a random permutation pi on many blocks.

OpenSSL uses the widest AES instructions for CBC but not for ECB, which makes CBC three times as quick. Its
output is pi of each block xor the block before, and the loop that reads it takes that off again.
"""

from math import prod

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veilml_core.symmetric import BLOCK, Blocks


class Chain:
    """Room for words of that shape, behind a block of filler. `previous` is the same, one block earlier."""

    def __init__(self, *shape: int) -> None:
        self.memory = np.empty(2 + prod(shape), np.uint64)
        self.words, self.previous = self.memory[2:].reshape(shape), self.memory[:-2].reshape(shape)


class ChainedPermutation:
    def __init__(self, key: bytes) -> None:
        self._update_into = Cipher(algorithms.AES(key), modes.CBC(bytes(BLOCK))).decryptor().update_into

    def __call__(self, chain: Chain) -> tuple[Blocks, Blocks, Blocks]:
        """What a kernel takes: the words, their `chained` images, and the `previous` words."""
        out = np.empty(len(chain.memory) + 2, np.uint64)  # the library wants a spare block
        self._update_into(chain.memory.view(np.uint8), out.view(np.uint8))  # type: ignore[arg-type]
        return chain.words, out[2:-2].reshape(chain.words.shape), chain.previous
