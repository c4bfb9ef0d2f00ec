"""The bit transpose that turns an extension's 128 columns into one key for each OT."""

import numpy as np
from numpy.typing import NDArray

from veilml_core.symmetric import Blocks

# Column r becomes this bit of a key. In that order every pass below runs over long contiguous spans.
KEY_BIT_OF_COLUMN: NDArray[np.intp] = np.arange(128).reshape(8, 16).T.ravel()

_MASKS = {8: 0x00FF, 4: 0x0F0F, 2: 0x3333, 1: 0x5555}
_PASSES = [(step, np.uint64(step), np.uint64(mask * 0x0001000100010001)) for step, mask in _MASKS.items()]


def transpose_into(keys: Blocks, columns: Blocks) -> None:
    """Fill keys [OT, 2] from contiguous columns [128, word], which are used up."""
    for step, shift, mask in _PASSES:
        halves = columns.reshape(8 // step, 2, -1)
        low, high = halves[:, 0], halves[:, 1]
        swap = low >> shift
        swap ^= high
        swap &= mask
        high ^= swap
        swap <<= shift
        low ^= swap
    keys.view(np.uint16).reshape(-1, 128)[:] = columns.view(np.uint16).reshape(128, -1).T
