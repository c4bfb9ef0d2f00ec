import numpy as np
import pytest

from tests.core.two_parties import both
from veilml_core import shares
from veilml_core.ot import lookup


@pytest.mark.parametrize("depth", range(2, 6))
def test_unused_bits_of_a_sign_lookup_hold_no_share(depth):
    count = 2000

    def side(party):
        if party.holds:
            return shares._offer_bits(party, np.zeros(count, np.uint64), depth)
        keys = party.choose(lookup.index_bits(np.zeros(count, np.uint8), depth))
        party.flush()
        pads = np.bitwise_xor.reduce(party.their_hash.hash(keys))[:, 0]
        return np.frombuffer(party.receive(8 * count), np.uint64) ^ pads

    share, decrypted = both(side)
    assert ((decrypted & 1) == share).all()
    for position in range(1, 64):
        assert abs(((decrypted >> position & 1) == share).mean() - 0.5) < 0.08
