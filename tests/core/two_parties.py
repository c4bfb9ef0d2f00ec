"""Both sides of a protocol in one process, over real links."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from veilml_common.transport.multiplexer import Multiplexer
from veilml_core.ot.silent import silent_keys
from veilml_core.ot_setup import reverse_ot, start_ot
from veilml_core.party import Party


def converse(first, second, log=None):
    """Run two functions of a link against each other. `log` gets (side, lane, data) for each frame."""

    def transmit(side, lane, data):
        if log is not None:
            log.append((side, lane, data))
        links[1 - side].deliver(lane, data)

    def run(side, function):
        try:
            return function(links[side])
        except BaseException as error:
            links[1 - side].abort(error)
            raise

    links = [Multiplexer(partial(transmit, side), patience=30) for side in (0, 1)]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, (0, 1), (first, second)))


@cache
def ot_keys():
    def side(first, link):
        keys = link.run(partial(start_ot, session=b"test", first=first))
        return link.run(partial(reverse_ot, keys=keys))

    return converse(partial(side, True), partial(side, False))


def both(function, *shares, log=None, silent=False):
    """Call function(party, *that side's shares) on both sides, the holder first."""

    def side(index, link):
        own = [pair[index] for pair in shares]
        return link.run(lambda channel: function(Party(channel, keys[index], holds=index == 0), *own))

    keys = [silent_keys(own) if silent else own for own in ot_keys()]
    return converse(partial(side, 0), partial(side, 1), log)


def random_elements(ring, shape, rng):
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * ring.dtype.itemsize), ring.dtype).reshape(shape)


def split(ring, values, rng):
    values = ring.from_ints(values)
    mask = random_elements(ring, values.shape, rng)
    return mask, ring.subtract(values, mask)


def split_bits(bits, rng):
    mask = rng.integers(2, size=bits.shape, dtype=np.uint8)
    return mask, mask ^ bits
