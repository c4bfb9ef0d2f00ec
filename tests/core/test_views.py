"""For each step: all that a side can decrypt with its keys, set against the other side's secrets.

A view and the secrets are arrays [bit, instance]. No bit of a view may go with any bit of the secrets, and
neither may its XOR with the side's own output.
"""

import numpy as np
import pytest

from tests.core.test_lattice import integers_of, limbs_from
from tests.core.two_parties import both, ot_keys, random_elements
from veilml_core import bit_lookup, carry_chain, shares, sign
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
WIDTHS = [20, 21, 22, 23, 24, 66]  # every width modulo 3, on and off a byte's border, and a wide one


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


def entries_by_distance(message, positions, lines):
    """[entry, line, instance]: the chooser's own entry, and then the seven that it must not read."""
    own_positions = positions.repeat(lines, axis=0)
    return np.array([message >> (own_positions ^ distance) & 1 for distance in range(8)])


def assert_only_the_own_entry_is_readable(entries, secrets):
    own, others = entries[0], entries[1:]
    for view in (others, others ^ own, others[1:] ^ others[:-1]):
        assert_unrelated(view.reshape(-1, own.shape[1]), secrets)


def carries_after_each_digit(holders, choosers, carries_in):
    carry, after = 0, []
    for place, (mine, theirs) in enumerate(zip(holders, choosers, strict=True)):
        if carries_in and not place:
            carry = (mine // 2 + theirs // 2 + (mine ^ theirs) % 2) // 4
        else:
            carry = (mine + theirs + carry) // 8
        after.append(carry)
    return np.array(after)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("silent", [False, True])
def test_a_sign_shows_each_side_only_its_share(width, silent, monkeypatch):
    integers, rng = ring(width), np.random.default_rng(width)
    holders, choosers = random_elements(integers, (2, COUNT), rng)
    monkeypatch.setattr(sign, "sign_runs", lambda width, _: sign.Runs(width, width // 11))
    offered, decrypted = spy(monkeypatch, bit_lookup, "offer"), spy(monkeypatch, bit_lookup, "decrypt")
    flips = spy(monkeypatch, Party, "receive_bits")
    both(lambda party, own: sign.is_negative(party, integers, own), (holders, choosers), silent=silent)

    assert len(offered) == width // 11
    for run, (holder, chooser, (_, flipped)) in enumerate(zip(offered, decrypted, flips, strict=True)):
        (_, holders_digits, lines), (_, choosers_digits, _), view = holder[0], *chooser
        carries = carries_after_each_digit(holders_digits, choosers_digits, run > 0)
        passes_a_carry_on = holders_digits + choosers_digits == 7
        secrets = [bits_of(holders, width), carries, carries[1:] ^ carries[:-1], passes_a_carry_on]
        entries = entries_by_distance(*view, lines)
        assert_only_the_own_entry_is_readable(entries, secrets)
        assert_unrelated(flipped.reshape(-1, COUNT), [bits_of(choosers_digits, 3), bits_of(choosers, width)])

        # Its own entries hold a label for each colour. It tries its one key on both.
        ((label,), *tables) = carry_chain.tables_in(entries[0], len(lines))
        labels, wrong_labels = [label], []
        for table in tables:
            opened = table ^ label[1:]
            label, wrong_label = np.where(label[0], opened[::-1], opened)
            labels.append(label)
            wrong_labels += [wrong_label, wrong_label ^ label, wrong_label ^ labels[-2][1:]]
        colours = np.array([label[0] for label in labels])
        assert_unrelated(np.vstack([*labels, *wrong_labels, colours[1:] ^ colours[:-1]]), secrets)


@pytest.mark.parametrize("silent", [False, True])
def test_a_lookup_at_shared_bits_shows_neither_the_bits_nor_the_answer(silent, monkeypatch):
    bits, table = (
        random_bits(2, 3, COUNT),
        np.array([[0, 1, 0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1, 1]], np.uint8),
    )
    decrypted, flips = spy(monkeypatch, bit_lookup, "decrypt"), spy(monkeypatch, Party, "receive_bits")
    outputs = both(lambda party, own: bit_lookup.of_shared_bits(party, own, table), bits, silent=silent)

    answers = table[:, [1, 2, 4] @ (bits[0] ^ bits[1])]
    assert (outputs[0] ^ outputs[1] == answers).all()
    secrets, entries = [bits[0], bits[0] ^ bits[1], answers], entries_by_distance(*decrypted[0][1], [2])
    assert_only_the_own_entry_is_readable(entries, secrets)
    assert_unrelated(np.vstack([entries[0], entries[0, 0] ^ entries[0, 1]]), secrets)
    assert_unrelated(flips[0][1][:, 0], [bits[1]])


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
