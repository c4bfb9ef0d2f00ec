import os
import threading

import pytest

from tests.core.two_parties import converse
from veilml_common import concurrency
from veilml_common.transport.multiplexer import FRAME_BYTES, Multiplexer
from veilml_core.errors import Reason, VeilError


def reason_of(action):
    with pytest.raises(VeilError) as caught:
        action()
    return caught.value.reason


def silent_link(**options):
    return Multiplexer(lambda lane, data: None, **options)


def test_a_lane_keeps_its_bytes_in_order_across_frames():
    data, log = os.urandom(2 * FRAME_BYTES + 7), []

    def read(channel):
        return b"".join(channel.receive(size) for size in (1, FRAME_BYTES + 3, 0, FRAME_BYTES + 3))

    _, got = converse(
        lambda link: link.run(lambda channel: channel.send(data)), lambda link: link.run(read), log
    )
    assert got == data
    assert max(len(frame) for *_, frame in log) == FRAME_BYTES


def test_results_keep_their_order_when_a_later_lane_ends_first():
    link, second_has_ended = silent_link(), threading.Event()

    def first(channel):
        with channel.idle():
            return "first", second_has_ended.wait(30)

    def second(channel):
        second_has_ended.set()
        return "second", True

    assert list(link.map([first, second])) == [("first", True), ("second", True)]


def test_a_lane_starts_only_after_the_one_whose_place_it_takes_has_ended():
    ended = set()

    def task(number):
        def lane(channel):
            assert number < 2 or number - 2 in ended
            ended.add(number)

        return lane

    list(silent_link().map(map(task, range(20)), lanes=2))
    assert ended == set(range(20))


def test_a_reply_to_what_has_already_arrived_leaves_in_one_frame():
    def ask(channel):
        channel.send(b"ab")
        return bytes(channel.receive(2))

    def answer(channel):
        for _ in range(2):
            channel.send(bytes(channel.receive(1)).upper())

    log = []
    assert converse(lambda link: link.run(ask), lambda link: link.run(answer), log)[0] == b"AB"
    assert [data for _, _, data in log] == [b"ab", b"AB"]


def test_frames_reach_their_own_lane_whatever_their_order():
    link = silent_link()
    for lane, data in [(1, b"b"), (0, b"a"), (1, b"B"), (0, b"A")]:
        link.deliver(lane, data)
    assert list(link.map([lambda channel: bytes(channel.receive(2))] * 2)) == [b"aA", b"bB"]


def test_a_backlog_past_the_limit_ends_the_link():
    link = silent_link(backlog=10_000)
    for _ in range(3):
        link.deliver(0, bytes(4000))
    assert reason_of(lambda: link.run(lambda channel: channel.receive(1))) is Reason.TOO_LARGE


def test_a_flood_of_empty_frames_fills_the_backlog_too():
    link = silent_link(backlog=10_000)
    for lane in range(100):
        link.deliver(lane, b"")
    assert reason_of(lambda: link.run(lambda channel: channel.receive(1))) is Reason.TOO_LARGE


def test_bytes_that_were_read_leave_the_backlog():
    link = silent_link(backlog=10_000)
    for lane in range(10):
        link.deliver(lane, bytes(4000))
        assert link.run(lambda channel: len(channel.receive(4000))) == 4000


def test_a_silent_peer_times_out():
    link = silent_link(patience=0.01)
    assert reason_of(lambda: link.run(lambda channel: channel.receive(1))) is Reason.TIMED_OUT


def test_unread_bytes_are_an_error():
    link = silent_link()
    link.deliver(0, b"ab")
    assert reason_of(lambda: link.run(lambda channel: channel.receive(1))) is Reason.MALFORMED_MESSAGE


@pytest.mark.parametrize(
    ("limit", "most"), [("50000 100000", 1), ("150000 100000", 2), ("max 100000", 10**6)]
)
def test_a_containers_cpu_limit_bounds_the_cores(limit, most, tmp_path):
    (tmp_path / "cpu.max").write_text(limit)
    unlimited = concurrency.usable_cores(tmp_path / "absent")
    assert concurrency.usable_cores(tmp_path / "cpu.max") == min(most, unlimited)
