import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.tables import MASK_SEED, plain_indexes, random_rows, random_table, shapes, shared_tables
from tests.core.two_parties import converse, ot_keys
from veilml_core.channel import Reader
from veilml_core.classification import sizes
from veilml_core.classification.release import SLICE_ROWS, open_indexes
from veilml_core.classification.runner import Runner, decide, runners_table
from veilml_core.classification.scoring import Plan
from veilml_core.classification.sparse import EncryptedTable, TableKey, call_layout
from veilml_core.classification.strategy import Strategy, choose_strategy
from veilml_core.classification.stream import Method, Schedule
from veilml_core.classification.user import User
from veilml_core.cost import Network
from veilml_core.errors import Reason, VeilError
from veilml_core.shape import Rows, Shape


def sides(shape, table, base=2):
    plan, (runners, users) = Plan(shape, base), ot_keys()
    masked, _ = shared_tables(shape, table)
    return User(b"test", plan, masked.T, users.receiver), Runner(b"test", plan, MASK_SEED, runners.sender)


def by_sparse_call(user, runner, rows):
    key = TableKey(call_layout(user.plan.shape))
    ciphertexts = b"".join(key.encrypt(runners_table(user.plan, MASK_SEED)))
    call = user.sparse_call(EncryptedTable(key.layout, user.by_class, Reader(ciphertexts).read), rows)
    sent = call.digests, call.extension, call.inputs.flips
    hash_key, gates, decoding = runner.score_sparse(key, len(rows), *sent)
    return open_indexes(call.inputs.evaluate(hash_key, gates), decoding), [
        ciphertexts,
        *sent,
        gates,
        decoding,
    ]


def schedule_for(plan, count, method=Method.LOOKUPS, silent=False):
    return Strategy(True, method, silent).schedule(plan, count, Network(), 2)


def by_calls(user, runner, rows):
    """The indexes, and every message."""
    call = user.call(rows)
    *scored, pending = runner.score(len(rows), call.extension, call.flips)
    flips = call.scored(*scored)
    decided = decide(pending, flips)
    return call.decided(*decided), [call.extension, call.flips, *scored, flips, *decided]


def by_stream(user, runner, rows, schedule=None):
    """The indexes, and every frame. A ticket is a random name for the share that it stands for."""
    log, shares, schedule = [], {}, schedule or schedule_for(user.plan, len(rows))

    def seal(count, share):
        shares[ticket := os.urandom(16)] = count, share
        return ticket

    chunks, _ = converse(
        lambda link: list(user.stream(link, schedule, rows)),
        lambda link: runner.stream(link, schedule, seal),
        log,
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


@settings(max_examples=15)
@given(shapes, st.integers(1, 30), st.integers(0, 2**32))
def test_a_sparse_call_gives_the_integer_models_answer_on_ties_too(shape, count, seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(shape, count, rng)
    if sizes.sparse_call_rows(Plan(shape)) >= count:
        for table in (random_table(shape, rng, steps=2), np.sign(random_table(shape, rng, steps=2))):
            assert (by_sparse_call(*sides(shape, table), rows)[0] == plain_indexes(shape, table, rows)).all()


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize(
    "shape", [Shape(2, 30, (4,), (9,)), Shape(3, 22, (4, 4)), Shape(5, 41, (3, 3), (11, 2))]
)
def test_every_method_streams_the_integer_models_answer_over_silent_ots(method, shape):
    rng = np.random.default_rng(0)
    table, rows = np.sign(random_table(shape, rng, steps=2)), random_rows(shape, 203, rng)
    user, runner = sides(shape, table)
    schedule = Schedule(user.plan, len(rows), method, silent=True, lanes=2, chunks=3)
    assert (by_stream(user, runner, rows, schedule)[0] == plain_indexes(shape, table, rows)).all()


def test_the_route_follows_the_sizes_and_the_link():
    iris, numbers = Plan(Shape(3, 22, (10,) * 4)), Plan(Shape(2, 47, (), (16,) * 60))
    text = Plan(Shape(20, 36, (), (8,) * 50_000, 500))

    def choice(plan, rows, round_trip=0.0, earlier_rows=0):
        return choose_strategy(plan, rows, Network(round_trip), 2, earlier_rows)

    assert choice(iris, 1) == choice(iris, 100, round_trip=0.04) == Strategy(False, Method.LOOKUPS)
    assert choice(text, 1) == Strategy(False, Method.SPARSE)
    assert choice(text, 5000).method is Method.SPARSE
    assert choice(numbers, 10_000) == Strategy(True, Method.DENSE, silent=False)
    assert (
        choice(numbers, 10_000, earlier_rows=5000)
        == choice(numbers, 10**6)
        == Strategy(True, Method.DENSE, True)
    )


@pytest.mark.parametrize(
    ("rows", "lanes", "chunks"), [(9, 0, 1), (9, 5, 5), (9, 2, 1), (1, 2, 2), (99, 1, 33), (10**6, 1, 2)]
)
def test_a_schedule_out_of_range_is_refused(rows, lanes, chunks):
    with pytest.raises(VeilError) as caught:
        Schedule(Plan(Shape(3, 22, (4,))), rows, Method.DENSE, False, lanes, chunks)
    assert caught.value.reason in (Reason.MALFORMED_MESSAGE, Reason.TOO_LARGE)


def test_message_sizes_and_counts_do_not_depend_on_the_rows():
    shape, rng = Shape(7, 30, (3, 9), (6,)), np.random.default_rng(0)
    pair = sides(shape, random_table(shape, rng))
    blank = Rows(np.zeros((50, 2), np.uint32), np.zeros((50, 1), np.uint32))
    outlines = [
        (
            [len(message) for message in by_calls(*pair, rows)[1]],
            [len(message) for message in by_sparse_call(*pair, rows)[1]],
            [
                (side, lane, len(data))
                for method in Method
                for side, lane, data in by_stream(*pair, rows, schedule_for(pair[0].plan, 50, method))[1]
            ],
        )
        for rows in (blank, random_rows(shape, 50, rng))
    ]
    assert outlines[0] == outlines[1]


def test_messages_look_uniform_even_for_a_zero_model_and_zero_rows():
    shape = Shape(3, 24, (4, 4), (8,))
    pair = sides(shape, np.zeros((shape.lines, 2), object))
    rows = Rows(np.zeros((400, 2), np.uint32), np.zeros((400, 1), np.uint32))
    schedules = [schedule_for(pair[0].plan, 400, method, silent=method is Method.DENSE) for method in Method]
    frames = [data for schedule in schedules for _, _, data in by_stream(*pair, rows, schedule)[1]]
    for message in by_calls(*pair, rows)[1] + by_sparse_call(*pair, rows[:40])[1] + frames:
        bits = np.unpackbits(np.frombuffer(message, np.uint8))
        assert abs(bits.mean() - 0.5) < 3 / np.sqrt(bits.size)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_stream_shows_nothing_of_a_label_until_its_ticket_is_opened(classes):
    shape, rng = Shape(classes, 22, (4,)), np.random.default_rng(0)
    user, runner = sides(shape, random_table(shape, rng))
    rows = Rows(np.zeros((2000, 1), np.uint32), np.zeros((2000, 0), np.uint32))  # all of one class
    schedule = schedule_for(user.plan, 2000)
    chunks, _ = converse(
        lambda link: list(user.stream(link, schedule, rows)),
        lambda link: runner.stream(link, schedule, lambda *_: b""),
    )
    share = np.hstack([sealed.share for chunk in chunks for sealed in chunk])
    assert (abs(share.mean(axis=1) - 0.5) < 0.07).all()


def test_short_and_long_replies_are_refused():
    shape, rng = Shape(3, 22, (4,)), np.random.default_rng(0)
    user, runner = sides(shape, random_table(shape, rng))
    call = user.call(random_rows(shape, 1, rng))
    hash_key, tables, _ = runner.score(1, call.extension, call.flips)
    for damaged in (tables[:-1], tables + b"\0"):
        with pytest.raises(VeilError) as caught:
            call.scored(hash_key, damaged)
        assert caught.value.reason is Reason.MALFORMED_MESSAGE
