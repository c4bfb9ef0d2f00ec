"""What each message of a clustering job lets its receiver work out.

The receiver's own shares are zeros throughout, so the other side's shares are the secrets themselves, and
only the protocol's masks can hide them. Signs, selections and garbling are tested with the rest of the core.
"""

from functools import partial

import numpy as np
import pytest

from tests.core.two_parties import both
from tests.core.two_servers import MemoryTable, blobs, on_both
from veilml_core import conversions, products
from veilml_core.clustering import drawing, finishing
from veilml_core.clustering.grid import with_norms
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.setting import ProductRoute, Setting
from veilml_core.clustering.shards import LocalShards
from veilml_core.clustering.state import FinishedRun
from veilml_core.ot import lookup
from veilml_core.party import Party
from veilml_core.ring import ring

COUNT = 3000


def assert_unrelated(seen, secrets):
    """Each bit that was seen [bit, case] agrees with the secret bit [case] as often as by chance."""
    assert np.abs((seen == secrets).mean(axis=-1) - 0.5).max() < 3 / np.sqrt(len(secrets))


def assert_uniform(data):
    """Each of the 64 places in a word, as a mask may be missing from only a few."""
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    assert abs(bits.mean() - 0.5) < 3 / np.sqrt(bits.size) + 8 / bits.size
    if words := bits.size // 64:
        assert np.abs(bits[: 64 * words].reshape(-1, 64).mean(axis=0) - 0.5).max() < 3.5 / np.sqrt(words)


@pytest.mark.parametrize("width", range(33, 38))
@pytest.mark.parametrize("choice", [0, 1])
def test_the_chooser_of_a_conversion_can_decrypt_only_its_share(width, choice, monkeypatch):
    """It takes its pad off the message whichever entry it chose, in every bit that was sent."""
    secrets, target, seen = (
        np.random.default_rng(width).integers(2, size=COUNT, dtype=np.uint8),
        ring(width),
        [],
    )
    pick = lookup.pick

    def prying_pick(hasher, keys, indexes, own_ring, outline, read):
        sent = read(lookup.message_size(own_ring, *outline, indexes.size))
        share = pick(hasher, keys, indexes, own_ring, outline, lambda _size: sent)
        message = own_ring.unpack(sent, share.shape)
        seen.extend([share, message, share + message, share - message])
        return share

    monkeypatch.setattr(lookup, "pick", prying_pick)
    choices = np.full(COUNT, choice, np.uint8)
    both(partial(conversions.from_bits, target=target), (secrets[None], choices[None]))
    both(
        partial(conversions.widen, source=ring(9), target=target),
        (secrets * np.uint32(256), choices * np.uint32(256)),
    )
    assert len(seen) == 8
    for values in seen:
        assert_unrelated(ring(8 * target.size).to_bits(values.ravel()), secrets)


@pytest.mark.parametrize("base", [2, 4, 16])
def test_a_product_by_ot_hides_the_column_under_the_missing_leaf(base, monkeypatch):
    """The receiver adds all the streams that it can grow to each correction."""
    secrets = np.random.default_rng(base).integers(2, size=COUNT, dtype=np.uint8)
    columns, folds, received = (secrets * np.uint64(2**64 - 1))[None, None], [], []
    fold = products._fold

    def side(party):
        factors = products.Factors(party, np.zeros((1, 1), np.uint64), 8, base)
        if party.holds:
            return factors.multiply(party, columns, 32)
        receive = party.receive
        party.receive = lambda size: received.append(receive(size)) or received[-1]
        regrown.extend(digit.regrown for digit in factors._digits)
        return factors.multiply(party, 0 * columns, 32)

    def prying_fold(generator, leaves, payload, rows):
        plain, weighted = fold(generator, leaves, payload, rows)
        if any(leaves is own for own in regrown):
            folds.append((payload, plain.copy()))
        return plain, weighted

    regrown = []
    monkeypatch.setattr(products, "_fold", prying_fold)
    both(side)
    assert len(folds) == len(received) > 1
    for (payload, streams), correction in zip(folds, received, strict=True):
        decrypted = streams + payload.unpack(correction, streams.shape)
        assert_unrelated(ring(8 * payload.size).to_bits(decrypted.ravel()), secrets)


def test_each_side_adds_fresh_bits_to_a_draw(monkeypatch):
    """Otherwise the other side would know the fraction, and so roughly which row is drawn."""
    monkeypatch.setattr(drawing, "scale", lambda _party, _wide, _total, fractions: fractions)
    first, second = both(lambda party: drawing.random_below(party, ring(50), None, 200))
    for bits in (first, second, first ^ second):
        assert_uniform(np.packbits(bits).tobytes())


def test_shares_of_the_best_run_do_not_tell_which_it_was():
    setting = Setting(100, 20, 5)
    zeros = np.zeros((16, 5, 20), np.uint8)

    def run(bit, cost):
        return FinishedRun(zeros + bit, zeros[0, :, 0], zeros[:14, 0, 0], np.array([cost], np.uint64))

    for new_cost, new_wins in [(4, 1), (5, 0), (6, 0)]:
        shares = (run(0, 5), run(0, 0)), (run(1, new_cost), run(0, 0))
        first, second = both(
            lambda party, best, new: finishing.keep_better(party, setting, best, new), *shares
        )
        assert (first.centroids ^ second.centroids == new_wins).all()
        assert_uniform(np.packbits(second.centroids).tobytes())


@pytest.mark.parametrize("products", ProductRoute)
@pytest.mark.parametrize("holder", [0, 1])
def test_a_whole_job_shows_a_server_only_noise_and_one_bit_an_iteration(products, holder, monkeypatch):
    """One server's share is the rows themselves. Seeding, two runs and the labels all take part."""
    setting, opened, outlines = Setting(300, 2, 3, max_iter=1, n_init=2, products=products), [], []
    real_open = Party.open
    monkeypatch.setattr(
        Party, "open", lambda party, share: opened.append(share.size) or real_open(party, share)
    )

    for rows in (np.zeros((300, 2), int), np.sort(blobs(np.random.default_rng(4), 300, 2, 3), axis=0)):
        lines, log = with_norms(rows.T.astype(np.uint64)), []
        tables = [MemoryTable(lines * (side == holder)) for side in (0, 1)]

        def server(side, peers, tables=tables):
            lloyd = Lloyd(peers, setting, LocalShards(peers, setting, tables[side]))
            return lloyd.finish(list(lloyd.steps())[-1])

        on_both(server, log)
        for _, _, data in log:
            assert_uniform(data)
        for table in tables:  # a share of the labels, whose two low bits are in use
            assert_uniform(np.packbits([table.labels & 1, table.labels >> 1]).tobytes())
        outlines.append(
            [(side, lane, len(data)) for side, lane, data in sorted(log, key=lambda frame: frame[:2])]
        )
    assert outlines[0] == outlines[1]
    assert opened == [1] * 8  # two jobs, two runs and two servers
