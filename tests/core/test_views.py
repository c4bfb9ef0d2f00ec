"""For each step: all that a side can decrypt with its keys, set against the other side's secrets.

A view and the secrets are arrays [bit, instance]. No bit of a view may go with any bit of the secrets, and
neither may its XOR with the side's own output.
"""

import numpy as np
import pytest

from tests.core.test_lattice import integers_of, limbs_from
from tests.core.two_parties import both, ot_keys, random_elements
from veilml_core import bit_lookup, shares
from veilml_core.channel import Reader
from veilml_core.garbling import argmax
from veilml_core.garbling.gates import Evaluator, Plain, share_of
from veilml_core.lattice.parameters import Parameters
from veilml_core.lattice.rounding import round_shares
from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import Ring, ring
from veilml_core.symmetric import random_bits

COUNT = 3000
WIDTHS = [20, 21, 22, 23, 24, 66]  # every width modulo 5, and a wide one


def bits_of(values, width=None):
    """[bit, instance] of an array whose last axis is the instance."""
    whole = ring(8 * values.dtype.itemsize) if values.dtype.itemsize > 2 else Ring(8)
    values = values.astype(whole.dtype)
    return whole.to_bits(values)[:width].reshape(-1, values.shape[-1])


def assert_unrelated(view, secrets):
    """Also against a constant, so that every bit of the view is a fair coin."""
    secrets = np.vstack([*secrets, np.zeros(view.shape[1], np.uint8)])
    correlations = (1 - 2.0 * view) @ (1 - 2.0 * secrets).T / view.shape[1]
    assert np.abs(correlations).max() < 6.5 / np.sqrt(view.shape[1])


def spy(monkeypatch, owner, name):
    """A list that gets the arguments and the result of each call."""
    calls, original = [], getattr(owner, name)

    def recorded(*arguments):
        calls.append((arguments, original(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, recorded)
    return calls


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("silent", [False, True])
def test_a_sign_shows_each_side_only_its_share(width, silent, monkeypatch):
    integers, rng = ring(width), np.random.default_rng(width)
    holders, choosers = random_elements(integers, (2, COUNT), rng)
    offered, decrypted = spy(monkeypatch, bit_lookup, "offer"), spy(monkeypatch, bit_lookup, "decrypt")
    flips = spy(monkeypatch, Party, "receive_bits")
    both(lambda party, own: shares.is_negative(party, integers, own), (holders, choosers), silent=silent)

    for (_, share), ((_, indexes, depth, _), (words, positions)), (_, flipped) in zip(
        offered, decrypted, flips, strict=True
    ):
        word = (words >> (positions ^ np.arange(64, dtype=np.uint8)[:, None])).astype(np.uint8) & 1
        output, others = word[0], word[1:]
        secrets = [bits_of(holders, width), output ^ share]  # the holder's value, and the true carry
        assert_unrelated(output[None], secrets)
        # An unused entry may be plainly empty, which shows nothing either.
        others = others[others.any(axis=1)]
        assert_unrelated(others, [*secrets, share, output])
        assert_unrelated(others ^ output, [*secrets, share])
        assert_unrelated(flipped, [bits_of(indexes, depth), bits_of(choosers, width)])


def lookups_view(monkeypatch):
    """For each `lookup.pick`: its side's hasher, every entry as its key decrypts it, and its indexes."""
    views, original = [], lookup.pick

    def pick(hasher, keys, indexes, integers, outline, read, own=None):
        entries, length = outline
        message = bytes(read(lookup.message_size(integers, entries, length, indexes.size)))
        before = hasher._words
        pad = original(hasher, keys, indexes, integers, outline, Reader(bytes(len(message))).read)
        hasher._words = before
        table = integers.unpack(message, (entries - 1, length, *indexes.shape))
        decrypted = np.concatenate([pad[None], integers.add(table, pad)])
        views.append((hasher, bits_of(decrypted, 8 * integers.size), indexes))
        return original(hasher, keys, indexes, integers, outline, Reader(message).read, own)

    monkeypatch.setattr(lookup, "pick", pick)
    return views


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("entries", [2, 3, 5])
def test_a_lookup_shows_nothing_of_the_table_or_the_index(width, entries, monkeypatch):
    integers, rng, depth = ring(width), np.random.default_rng(width), lookup.levels(entries)
    secret, indexes = random_bits(COUNT), rng.integers(entries, size=COUNT, dtype=np.uint32)
    # Every entry is all ones or all zeros, so that any bit of any entry would give the secret away.
    table = integers.keep(integers.negate(integers.from_ints(np.ones((entries - 1, 2, 1), int))), secret)
    views, log = lookups_view(monkeypatch), []

    def side(party):
        if party.holds:
            share, message = lookup.offer(party.own_hash, party.offer_pairs((depth, COUNT)), integers, table)
            return party.send(message) or share
        keys = party.choose(lookup.index_bits(indexes, depth))
        return lookup.pick(party.their_hash, keys, indexes, integers, (entries, 2), party.receive)

    holders, choosers = both(side, log=log)
    ((_, view, _),) = views
    assert_unrelated(view, [secret])
    assert_unrelated(bits_of(choosers, width), [secret])
    assert_unrelated(bits_of(holders, width), [bits_of(indexes, depth)])
    sent = b"".join(data for side, _, data in log if side == 1)[-depth * COUNT // 8 :]
    flips = np.unpackbits(np.frombuffer(sent, np.uint8), bitorder="little").reshape(depth, COUNT)
    assert_unrelated(flips, [bits_of(indexes, depth)])


@pytest.mark.parametrize("width", WIDTHS)
def test_a_selection_shows_neither_flag_nor_value(width, monkeypatch):
    integers, flags, secrets = ring(width), random_bits(2, COUNT), random_bits(2, COUNT)
    values = [integers.keep(integers.from_ints([[-1]]), secret) for secret in secrets]
    views = lookups_view(monkeypatch)
    outputs = both(lambda party, bits, own: shares.times_bit(party, bits, (integers, own))[0], flags, values)
    for _, view, own_flags in views:
        other = int((own_flags == flags[0]).all())
        hidden = [flags[other], flags[0] ^ flags[1], secrets[other]]
        assert_unrelated(view, hidden)
        assert_unrelated(bits_of(outputs[1 - other], width), hidden)


@pytest.mark.parametrize("width", WIDTHS)
def test_rounding_shows_neither_value_nor_noise(width, monkeypatch):
    parameters, rng = Parameters.with_room(width, 20), np.random.default_rng(width)
    bits, (secret, noise_sign) = parameters.modulus_bits, random_bits(2, COUNT)
    total = (-secret.astype(object) << parameters.scale_bits) + 2000 * noise_sign.astype(object) - 1000
    holders = rng.integers(1 << 16, size=(-(-bits // 16), COUNT), dtype=np.uint16)
    choosers = limbs_from(total - integers_of(holders, bits), bits)
    views = lookups_view(monkeypatch)
    outputs = both(lambda party, own: round_shares(party, parameters, own), (holders, choosers))
    for view in (views[0][1], *(bits_of(output, width) for output in outputs)):
        assert_unrelated(view, [secret, noise_sign])


@pytest.mark.parametrize("width", WIDTHS[:5])
@pytest.mark.parametrize("candidates", [2, 3, 7])
def test_an_evaluator_learns_no_wire_of_the_circuit(width, candidates, monkeypatch):
    inputs = random_bits(2, width, argmax.input_numbers(candidates), 600)
    tags, plain = argmax.index_tags(candidates), Plain()
    true_layers, seen_layers = spy(monkeypatch, Plain, "and_"), spy(monkeypatch, Evaluator, "and_")
    argmax.argmax(plain, *map(plain.known, inputs), tags)
    log = []
    both(lambda party, own: party.compute(lambda *wires: argmax.argmax(*wires, tags), own), inputs, log=log)

    for (_, values), (_, labels) in zip(true_layers, seen_layers, strict=True):
        assert_unrelated(share_of(labels).reshape(1, -1), [values.reshape(-1)])
    delta = np.frombuffer(ot_keys()[0].sender.delta.export_secret(), np.uint64)
    words = np.frombuffer(b"".join(data for side, _, data in log if side == 0), np.uint64)[1::2]
    view = np.concatenate([words, *(labels[..., 1] for _, labels in seen_layers)], axis=None)
    assert not np.isin(view ^ delta[1], view).any()


def test_every_lane_and_side_has_a_hash_key_of_its_own():
    log = []
    for _ in range(3):
        both(lambda party: party.their_hash, log=log)
    assert len({data for _, _, data in log}) == 6


def test_an_extension_shows_nothing_of_the_choices():
    receiver, count = ot_keys()[1].receiver, 128 * 40

    def request(nonce):
        pool, message = receiver.request(count, nonce)
        matrix = np.frombuffer(message[16:-48], np.uint8).reshape(63, -1)
        return np.unpackbits(matrix, axis=1, count=count, bitorder="little"), pool.take(count)[1]

    (matrix, choices), (_, later_choices) = request(bytes(16)), request(b"\1" * 16)
    assert_unrelated(matrix, [choices])
    assert_unrelated(later_choices[None], [choices])


def test_each_extension_in_a_lane_has_fresh_choices():
    def side(party):
        pool = party.holding_pool if party.holds else party.choosing_pool
        return [pool(COUNT).take(COUNT)[-1] for _ in range(2)]

    _, (first, second) = both(side)
    assert_unrelated(first[None], [second])
