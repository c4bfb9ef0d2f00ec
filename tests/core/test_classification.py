import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.two_parties import converse, ot_keys
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.classification.runner import Runner, decide
from veilml_core.classification.scoring import Plan
from veilml_core.classification.user import UnaryRound, User
from veilml_core.errors import VeilError
from veilml_core.sealed_model import session_mask
from veilml_core.shape import Rows, Shape

shapes = st.builds(
    Shape,
    st.sampled_from([1, 2, 3, 5, 6, 7, 24]),
    st.sampled_from([22, 32, 47, 64, 128]),
    st.lists(st.integers(2, 20), max_size=5).map(tuple),
    st.lists(st.integers(1, 11), max_size=4).map(tuple),
)


def random_rows(shape, count, rng):
    choices = rng.integers(shape.choices, size=(count, len(shape.choices)), dtype=np.uint32)
    limits = [1 << bits for bits in shape.numbers]
    return Rows(choices, rng.integers(limits, size=(count, len(limits)), dtype=np.uint32))


def random_table(shape, rng):
    worst = 1 + len(shape.choices) + sum(1 << bits for bits in shape.numbers)
    unit = (1 << shape.width - 2) // worst // 50
    return rng.integers(-49, 50, size=(shape.lines, shape.columns)).astype(object) * unit


def plain_indexes(shape, table, rows):
    hot = [rows.choices[:, [term]] == np.arange(1, size) for term, size in enumerate(shape.choices)]
    weights = np.hstack([np.ones((len(rows), 1), int), *hot, rows.numbers]).astype(object)
    return np.hstack([np.zeros((len(rows), 1), object), weights.dot(table)]).argmax(axis=1)


def sides(shape, table, base=2, keys=None, seed=bytes(range(32))):
    plan, (runners, users) = Plan(shape, base), keys or ot_keys()
    masked = plan.ring.add(plan.ring.from_ints(table), session_mask(seed, shape))
    return User(b"test", plan, masked, users.receiver), Runner(b"test", plan, seed, runners.sender)


def by_calls(user, runner, rows):
    """The indexes, and every message."""
    call = UnaryRound(user, rows)
    *scored, pending = runner.score(len(rows), call.extension, call.flips)
    flips = call.scored(*scored)
    decided = decide(pending, flips)
    return call.decided(*decided), [call.extension, call.flips, *scored, flips, *decided]


def by_stream(user, runner, rows):
    """The indexes, and every frame. A ticket is a random name for the share that it stands for."""
    log, shares = [], {}

    def seal(count, share):
        shares[ticket := os.urandom(16)] = count, share
        return ticket

    chunks, _ = converse(
        lambda link: list(user.stream(link, rows)), lambda link: runner.stream(link, len(rows), seal), log
    )
    slices = [sealed for chunk in chunks for sealed in chunk]
    assert [shares[sealed.ticket][0] for sealed in slices] == [len(sealed) for sealed in slices]
    assert max(map(len, slices)) <= SLICE_ROWS
    indexes = [sealed.open(shares[sealed.ticket][1]) for sealed in slices]
    return np.concatenate(indexes), sorted(log, key=lambda frame: frame[:2])


@pytest.mark.parametrize("base", [2, 4, 16])
@given(shapes, st.integers(1, 40), st.integers(0, 2**32))
def test_both_routes_give_the_integer_models_answer(base, shape, count, seed):
    rng = np.random.default_rng(seed)
    table, rows = random_table(shape, rng), random_rows(shape, count, rng)
    for route in (by_calls, by_stream):
        assert (route(*sides(shape, table, base), rows)[0] == plain_indexes(shape, table, rows)).all()


@pytest.mark.parametrize(
    ("shape", "count"),
    [(Shape(3, 22, (11,) * 4), 20_000), (Shape(2, 42, (), (8,) * 3000), 30), (Shape(5, 22, (5000,)), 3)],
)
def test_many_chunks_and_spans_come_in_small_slices(shape, count):
    rng = np.random.default_rng(0)
    table, rows = random_table(shape, rng), random_rows(shape, count, rng)
    indexes, _ = by_stream(*sides(shape, table), rows)
    assert (indexes == plain_indexes(shape, table, rows)).all()


def test_message_sizes_and_counts_do_not_depend_on_the_rows():
    shape, rng = Shape(7, 30, (3, 9), (6,)), np.random.default_rng(0)
    pair = sides(shape, random_table(shape, rng))
    blank = Rows(np.zeros((50, 2), np.uint32), np.zeros((50, 1), np.uint32))
    outlines = [
        (
            [len(message) for message in by_calls(*pair, rows)[1]],
            [(side, lane, len(data)) for side, lane, data in by_stream(*pair, rows)[1]],
        )
        for rows in (blank, random_rows(shape, 50, rng))
    ]
    assert outlines[0] == outlines[1]


def test_messages_look_uniform_even_for_a_zero_model_and_zero_rows():
    shape = Shape(3, 24, (4, 4), (8,))
    pair = sides(shape, np.zeros((shape.lines, 2), object))
    rows = Rows(np.zeros((400, 2), np.uint32), np.zeros((400, 1), np.uint32))
    for message in by_calls(*pair, rows)[1] + [data for _, _, data in by_stream(*pair, rows)[1]]:
        bits = np.unpackbits(np.frombuffer(message, np.uint8))
        assert abs(bits.mean() - 0.5) < 3 / np.sqrt(bits.size)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_stream_shows_nothing_of_a_label_until_its_ticket_is_opened(classes):
    shape, rng = Shape(classes, 22, (4,)), np.random.default_rng(0)
    user, runner = sides(shape, random_table(shape, rng))
    rows = Rows(np.zeros((2000, 1), np.uint32), np.zeros((2000, 0), np.uint32))  # all of one class
    chunks, _ = converse(
        lambda link: list(user.stream(link, rows)), lambda link: runner.stream(link, 2000, lambda *_: b"")
    )
    share = np.hstack([sealed.share for chunk in chunks for sealed in chunk])
    assert (abs(share.mean(axis=1) - 0.5) < 0.07).all()


def test_short_and_long_replies_are_refused():
    shape, rng = Shape(3, 22, (4,)), np.random.default_rng(0)
    user, runner = sides(shape, random_table(shape, rng))
    call = UnaryRound(user, random_rows(shape, 1, rng))
    hash_key, tables, _ = runner.score(1, call.extension, call.flips)
    for damaged in (tables[:-1], tables + b"\0"):
        with pytest.raises(VeilError, match="message is too"):
            call.scored(hash_key, damaged)
