import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.bindings import crypto_core_ed25519_add

from tests.core.two_parties import both, ot_keys, random_elements
from veilml_core.errors import Reason, VeilError
from veilml_core.ot import base, lookup, trees
from veilml_core.ot.delta import Delta
from veilml_core.ot.softspoken import SoftSpokenReceiver, SoftSpokenSender
from veilml_core.ring import ring
from veilml_core.symmetric import Hasher, Permutation, random_bits

seeds = st.integers(0, 2**32).map(np.random.default_rng)
ORDER_TWO = (2**255 - 20).to_bytes(32, "little")
OFF_CURVE = (2).to_bytes(32, "little")


def random_blocks(rng, *shape):
    return random_elements(ring(64), (*shape, 2), rng)


def endpoints(rng):
    pairs, delta = random_blocks(rng, 2, 128), Delta.generate()
    receiver = SoftSpokenReceiver(b"session", pairs)
    return receiver, delta, pairs[delta.columns(), np.arange(128)]


def test_base_receiver_gets_the_chosen_keys_only():
    sender, choices = base.BaseSender.generate(), random_bits(128)
    reply, chosen = base.receive(b"session", sender.point, choices)
    keys = sender.keys(b"session", reply)
    assert (keys[choices, np.arange(128)] == chosen).all()
    assert len(np.unique(keys)) == keys.size
    assert not (sender.keys(b"another", reply) == keys).any()


def test_invalid_points_are_refused():
    sender = base.BaseSender.generate()
    with_torsion = crypto_core_ed25519_add(sender.point, ORDER_TWO)
    for point in (b"", bytes(32), b"\1" + bytes(31), ORDER_TWO, OFF_CURVE, with_torsion):
        with pytest.raises(VeilError) as caught:
            base.receive(b"session", point, random_bits(128))
        assert caught.value.reason is Reason.INVALID_POINT
    with pytest.raises(VeilError, match="invalid curve point"):
        sender.keys(b"session", OFF_CURVE * 256)


@given(seeds, st.integers(1, 4))
def test_a_tree_gives_every_leaf_but_the_named_one(rng, depth):
    pairs, choices = random_blocks(rng, 2, depth, 9), rng.integers(2, size=(depth, 9), dtype=np.uint8)
    leaves, hints = trees.grow(pairs, Permutation(bytes(16)))
    chosen = np.where(choices[..., None], pairs[1], pairs[0])
    same = (trees.regrow(chosen, choices, hints, Permutation(bytes(16))) == leaves).all(axis=2)
    assert (same == (np.arange(1 << depth)[:, None] != (1 << np.arange(depth)) @ choices)).all()


@given(seeds, st.sampled_from([0, 1, 127, 128, 129, 9088, 9089, 30000]))
def test_extended_keys_differ_by_choice_times_delta(rng, count):
    receiver, delta, chosen = endpoints(rng)
    sender = SoftSpokenSender.from_base(b"session", delta, chosen, receiver.trees)
    pool, message = receiver.request(count, rng.bytes(16))
    bits = rng.integers(2, size=count, dtype=np.uint8)
    keys, flips = pool.choose(bits)
    assert (sender.accept(count, message).offer((count,), flips) ^ delta.times(bits) == keys).all()
    assert len(np.unique(keys)) == 2 * count


@given(seeds)
def test_any_changed_bit_fails_the_check_and_spends_the_sender(rng):
    receiver, delta, chosen = endpoints(rng)
    sender = SoftSpokenSender.from_base(b"session", delta, chosen, receiver.trees)
    message = bytearray(receiver.request(300, rng.bytes(16))[1])
    message[rng.integers(len(message))] ^= 1 << rng.integers(8)
    for attempt in (bytes(message), receiver.request(300, rng.bytes(16))[1]):
        with pytest.raises(VeilError) as caught:
            sender.accept(300, attempt)
        assert caught.value.reason is Reason.INCONSISTENT_OT


@given(seeds)
def test_inconsistent_trees_are_refused(rng):
    receiver, delta, chosen = endpoints(rng)
    message, group = bytearray(receiver.trees), rng.integers(64)
    for side in (0, 1):
        message[16 * (64 * side + group)] ^= 1
    with pytest.raises(VeilError, match="consistency"):
        SoftSpokenSender.from_base(b"session", delta, chosen, bytes(message))


def test_each_direction_has_its_own_delta():
    first, second = ot_keys()
    assert first.sender.delta.export_secret() != second.sender.delta.export_secret()


@given(
    seeds, st.sampled_from([2, 3, 4, 16, 37]), st.sampled_from([8, 22, 41, 64, 100, 128]), st.integers(1, 9)
)
def test_a_lookup_shares_the_chosen_vector(rng, entries, width, length):
    integers, depth = ring(width), lookup.levels(entries)
    table = random_elements(integers, (entries - 1, length, 50), rng)
    indexes = rng.integers(entries, size=50, dtype=np.uint32)

    def side(party):
        if party.holds:
            share, message = lookup.offer(party.own_hash, party.offer_pairs((depth, 50)), integers, table)
            party.send(message)
            return share
        keys = party.choose(lookup.index_bits(indexes, depth))
        return lookup.pick(party.their_hash, keys, indexes, integers, (entries, length), party.receive)

    whole = np.concatenate([np.zeros((1, length, 50), object), integers.to_ints(table)])
    assert (integers.to_ints(integers.add(*both(side))) == whole[indexes, :, np.arange(50)].T).all()


def test_the_pads_of_four_entries_do_not_cancel():
    pairs = Delta.generate().pair(random_blocks(np.random.default_rng(0), 2, 500))
    share, message = lookup.offer(Hasher(bytes(16)), pairs, ring(64), np.zeros((3, 1, 500), np.uint64))
    pads = -share - np.frombuffer(message, np.uint64).reshape(3, 1, 500)
    assert (np.bitwise_xor.reduce(pads) != -share).all()
