from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.core.two_parties import converse, ot_keys
from veilml_core.ot import silent
from veilml_core.ot.silent import SilentReceiver, SilentSender
from veilml_core.ot.softspoken import extension_size
from veilml_core.party import Party
from veilml_core.ring import XOR
from veilml_core.shares import times_bit
from veilml_core.symmetric import as_blocks

ROUND = 442_368  # OTs that a round hands out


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
    monkeypatch.setattr(silent, "_code", lambda: np.zeros((32, silent.GROUP_OTS, silent.TAPS), np.uint16))
    leaves, _, _, noise = extend([2 * silent.GROUP_OTS])
    assert (noise.reshape(2, -1, silent.GROUP_TREES).sum(axis=1) == 1).all()
    assert len(np.unique(np.flatnonzero(noise) // silent.GROUP_TREES % 512)) > 40
    assert len(np.unique(leaves[:, 1])) == len(leaves)


def test_the_parameters_are_those_with_128_bits_of_security():
    assert (silent.TREES, silent.DEPTH, silent.TABLE_KEYS, silent.TAPS) == (1024, 9, 65_536, 10)
    assert len(np.unique(silent._code())) == silent.TABLE_KEYS
