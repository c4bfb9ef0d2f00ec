from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.core.two_parties import both, converse, ot_keys
from veilml_core.ot import silent
from veilml_core.ot.silent import ends, rounds
from veilml_core.ot.silent.chain import Chain, ChainedPermutation
from veilml_core.ot.silent.ends import SilentReceiver, SilentSender
from veilml_core.ot.softspoken import extension_size
from veilml_core.party import Party
from veilml_core.ring import XOR
from veilml_core.shares import times_bit
from veilml_core.symmetric import as_blocks

ROUND, FOLDED_ROUND = 442_368, 458_752  # keys that a round hands out


def extend(counts, log=None):
    """The sender's keys and delta, and the receiver's keys and choices."""
    first, second = ot_keys()

    def side(end, link):
        def lane(count):
            pool = link.run(lambda channel: end.extend(channel, count))
            assert pool.size >= count
            return pool.take(pool.size)

        return [np.concatenate(arrays) for arrays in zip(*map(lane, counts), strict=True)]

    sender, receiver = SilentSender(first.sender), SilentReceiver(second.receiver)
    (sent,), (received, choices) = converse(
        lambda link: side(sender, link), lambda link: side(receiver, link), log
    )
    return sent, sender.delta, received, choices


@pytest.fixture(scope="module")
def three_rounds():
    log = []
    return *extend([1, 16_385, ROUND, ROUND + 5], log), log


def test_keys_differ_by_choice_times_delta_across_rounds(three_rounds):
    sent, delta, received, choices, _ = three_rounds
    assert len(sent) > 2 * ROUND
    assert (sent ^ delta.times(choices) == received).all()


@pytest.mark.parametrize("silent_senders", [{0}, {1}, {0, 1}])
def test_a_selection_can_be_what_runs_out_of_silent_ots(silent_senders):
    flags, values = np.random.default_rng(0).integers(2, size=(2, 2, 100), dtype=np.uint8)

    def side(index, keys, link):
        if index in silent_senders:
            keys = replace(keys, sender=SilentSender(keys.sender))
        if 1 - index in silent_senders:
            keys = replace(keys, receiver=SilentReceiver(keys.receiver))
        return link.run(
            lambda lane: times_bit(Party(lane, keys, index == 0), flags[index], (XOR, values[index, None]))
        )

    (first,), (second,) = converse(*(partial(side, *own) for own in enumerate(ot_keys())))
    assert (first ^ second == (flags[0] ^ flags[1]) * (values[0] ^ values[1])).all()


def test_no_key_repeats_and_no_round_echoes_the_last(three_rounds):
    sent, _, _, choices, _ = three_rounds
    assert len(np.unique(sent[:, 1])) == len(sent)
    assert abs(choices.mean() - 0.5) < 0.005
    # Rounds that shared a table would differ by their noise alone, in 1 choice of 256.
    assert abs((choices[:ROUND] ^ choices[ROUND : 2 * ROUND]).mean() - 0.5) < 0.005


def test_the_receiver_sends_only_the_first_seeds_extension(three_rounds):
    *_, log = three_rounds
    assert sum(len(data) for side, _, data in log if side == 1) == extension_size(silent.SEED_OTS)


def test_the_receivers_view_holds_no_delta_and_no_repeat(three_rounds):
    _, delta, received, _, log = three_rounds
    blocks = as_blocks(b"".join(data for side, _, data in log if side == 0), -1)
    view = np.concatenate([blocks[:, 1], received[:, 1]])
    assert len(np.unique(view)) == len(view)  # among them each round's AES key
    assert not np.isin(view ^ delta.times(np.ones(1, np.uint8))[0, 1], view).any()


def test_each_tree_has_a_fresh_root_and_one_noisy_leaf(monkeypatch):
    monkeypatch.setattr(rounds, "_code", lambda: np.zeros((32, rounds.GROUP_KEYS, silent.TAPS), np.uint16))
    leaves, _, _, noise = extend([2 * rounds.GROUP_KEYS])
    assert (noise.reshape(2, -1, rounds.GROUP_TREES).sum(axis=1) == 1).all()
    assert len(np.unique(np.flatnonzero(noise) // rounds.GROUP_TREES % 512)) > 40
    assert len(np.unique(leaves[:, 1])) == len(leaves)


def test_the_parameters_are_those_with_128_bits_of_security():
    assert (silent.TREES, silent.DEPTH, silent.TABLE_KEYS, silent.TAPS) == (1024, 9, 65_536, 10)
    assert len(np.unique(rounds._code())) == silent.TABLE_KEYS


def test_the_chain_is_aes_decryption_whatever_came_before():
    key, rng = bytes(range(16)), np.random.default_rng(0)
    permutation = ChainedPermutation(key)
    for shape in [(2,), (3, 5, 4), (1, 2000)]:
        chain = Chain(*shape)
        chain.memory[:] = rng.integers(1 << 63, size=len(chain.memory))
        words, chained, previous = permutation(chain)
        expected = Cipher(algorithms.AES(key), modes.ECB()).decryptor().update(words.tobytes())
        assert (chained ^ previous).tobytes() == expected


def folded_keys(count, log=None):
    """The sender's keys and the receiver's."""
    return both(lambda party: party.keys.end(party.holds)._folded.keys(party, count), log=log, silent=True)


def offsets_by_plain_integers():
    """[position]: (x + yX + zX^2) * delta in each word, under the position's own three bits."""

    def times(position, word):
        product = 0
        for place in range(3):
            product ^= word * (position >> place & 1)
            word = word << 1 ^ (0x1_0000_0000_0000_001B if word >> 63 else 0)
        return product

    low, high = map(int, np.frombuffer(ot_keys()[0].sender.delta.export_secret(), np.uint64))
    return np.array([[times(at, low) & ~7 | at, times(at, high)] for at in range(8)], np.uint64)


@pytest.fixture(scope="module")
def three_folded_rounds():
    log = []
    return *folded_keys(2 * FOLDED_ROUND + 1, log), log


def test_folded_keys_differ_by_their_positions_multiple_of_delta(three_folded_rounds):
    sent, received, _ = three_folded_rounds
    assert (sent ^ offsets_by_plain_integers()[received[:, 0] & 7] == received).all()


def test_folded_positions_are_uniform_and_no_round_echoes_the_last(three_folded_rounds):
    sent, received, _ = three_folded_rounds
    positions = received[:, 0].astype(np.uint8) & 7
    first, second = positions[: 2 * FOLDED_ROUND].reshape(2, -1)
    for drawn in (positions, first ^ second):
        assert np.abs(np.bincount(drawn, minlength=8) / len(drawn) - 1 / 8).max() < 0.004
    assert len(np.unique(sent[:, 1])) == len(sent)


def test_the_receivers_folded_view_holds_no_offset_and_no_repeat(three_folded_rounds):
    _, received, log = three_folded_rounds
    blocks = as_blocks(b"".join(data for side, _, data in log if side == 0), -1)
    view = np.concatenate([blocks[:, 1], received[:, 1]])
    assert len(np.unique(view)) == len(view)
    for offset in offsets_by_plain_integers()[1:, 1]:
        assert not np.isin(view[::16] ^ offset, view).any()


def test_each_plane_of_each_round_has_noise_of_its_own(monkeypatch):
    add_code = rounds.kernels.add_code

    def without_a_folded_table(leaves, choice_mask, table, code):
        add_code(leaves, choice_mask, table * np.uint64(choice_mask == 1), code)

    monkeypatch.setattr(rounds.kernels, "add_code", without_a_folded_table)
    _, received = folded_keys(2 * FOLDED_ROUND)
    noise = (received[:, 0] >> np.arange(3, dtype=np.uint64)[:, None] & 1).reshape(
        6, -1, 512, rounds.GROUP_TREES
    )
    assert (noise.sum(axis=2) == 1).all()
    places = noise.argmax(axis=2).reshape(6, -1)  # [plane and round, tree]
    agreement = (places[:, None] == places).mean(axis=2)
    assert (agreement[~np.eye(6, dtype=bool)] < 0.03).all()


def test_every_lane_hashes_its_pads_under_a_key_of_its_own(monkeypatch):
    keys = []
    monkeypatch.setattr(ends, "ChainedPermutation", keys.append)
    for _ in range(3):
        both(lambda party: party.one_of_eight, silent=True)
    assert len(set(keys)) == 3
