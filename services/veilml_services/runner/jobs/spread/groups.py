"""The runner's side of spread shards: it pairs the groups, hands out each task, and mends lost pairings."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from pydantic import TypeAdapter, ValidationError

from veilml_core.channel import Channel, Link
from veilml_core.clustering.shards import Labels, Task, shard_spans
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.symmetric import digest
from veilml_protos.shard_pb2 import WorkerAddresses
from veilml_services.common.logs import log
from veilml_services.runner.jobs.spread.orders import Order, Pairing, Plan, Report, Worker
from veilml_services.runner.jobs.traffic import Traffic
from veilml_services.settings import Address

Result = TypeVar("Result")

TICK_SECONDS = 1.0
RESTART_SECONDS = 60.0
MOST_TRIES = 3  # of one task
_MOST_MESSAGE_BYTES = 1 << 20


class _State(IntEnum):
    """Of a piece of work that both servers do. The lower of their two states counts."""

    FAILED = 0
    PENDING = 1
    DONE = 2


def swap(link: Link, own: bytes) -> bytes:
    """Give the other runner a short message, and get its own."""

    def lane(channel: Channel) -> bytes:
        channel.send(len(own).to_bytes(4, "little") + own)
        if (size := int.from_bytes(channel.receive(4), "little")) > _MOST_MESSAGE_BYTES:
            raise malformed("The other runner's message is too long.")
        return bytes(channel.receive(size))

    return link.run(lane)


def wait_together(link: Link, futures: Sequence[Future[Any]], seconds: float = float("inf")) -> list[int]:
    """Wait until each future and its twin at the other runner are done, and say which failed at either.

    The runners compare notes at every tick. That keeps their stream alive, and notices when it is aborted.
    """
    deadline = time.monotonic() + seconds
    while True:
        wait(futures, TICK_SECONDS)
        unfinished = _State.PENDING if time.monotonic() < deadline else _State.FAILED
        own = [(_State.FAILED if f.exception() else _State.DONE) if f.done() else unfinished for f in futures]
        if len(theirs := swap(link, bytes(own))) != len(own):
            raise malformed("The other runner waits for other work.")
        states = [min(pair) for pair in zip(own, theirs, strict=True)]
        if _State.PENDING not in states:
            return [place for place, state in enumerate(states) if state == _State.FAILED]


def failure_among(futures: Sequence[Future[Any]]) -> BaseException:
    """This side's own error, if it has one."""
    errors = (future.exception() for future in futures if future.done())
    lost = VeilError(Reason.UNREACHABLE, "A worker was lost, or did not start.", "See docs/ray.md.")
    return next(filter(None, errors), lost)


class SpreadShards:
    """The core's `Shards`. Group g belongs to worker g modulo their number, at each server."""

    def __init__(self, link: Link, session: bytes, plan: Plan, workers: Sequence[Worker]) -> None:
        self.spans = shard_spans(plan.setting, plan.groups)
        self._link, self._session, self._plan = link, session, plan
        self._workers = [workers[group % len(workers)] for group in range(plan.groups)]
        self._pairings: dict[int, Pairing] = {}
        self._times_paired = 0
        self._reports: dict[Pairing, Report] = {}  # the latest of each
        self._pair(range(plan.groups))

    def map(self, task: Task[Result]) -> list[Result]:
        return self._run(task, stores_labels=False)

    def label(self, task: Task[tuple[Result, Labels]]) -> list[Result]:
        return self._run(task, stores_labels=True)

    def traffic(self) -> Traffic:
        """As of the last finished pass. Groups run side by side, so the most round trips count."""
        parts = [report.traffic for report in self._reports.copy().values()]
        round_trips = max((part.round_trips for part in parts), default=0)
        return Traffic(sum(part.bytes for part in parts), sum(part.frames for part in parts), round_trips)

    def log_costs(self) -> None:
        for number, worker in enumerate(dict.fromkeys(self._workers)):
            reports = [
                own for pairing, own in self._reports.items() if self._workers[pairing.group] is worker
            ]
            log.info(
                "worker ended",
                job=self._plan.job_id,
                worker=number,
                cpu_seconds=max((report.cpu_seconds for report in reports), default=0),
                bytes=sum(report.traffic.bytes for report in reports),
            )

    def _run(self, task: Task[Any], *, stores_labels: bool) -> list[Any]:
        order = partial(Order, self._plan, task=task, stores_labels=stores_labels)
        results: list[Any] = [None] * len(self.spans)
        waiting = list(range(self._plan.groups))
        # A lost worker might yet store stale labels, which only a new attempt's id can fence off.
        for tries_left in reversed(range(1 if stores_labels else MOST_TRIES)):
            futures = [self._workers[group].run(order(self._pairings[group])) for group in waiting]
            failed = [waiting[place] for place in wait_together(self._link, futures)]
            for group, future in zip(waiting, futures, strict=True):
                if group not in failed:
                    report = self._reports[self._pairings[group]] = future.result()
                    results[group :: self._plan.groups] = report.results
            if not failed:
                return results
            if tries_left:
                log.warning("shards were lost", job=self._plan.job_id, groups=failed)
                self._pair(waiting := failed)
        raise failure_among(futures)

    def _pair(self, groups: Sequence[int]) -> None:
        """Give the groups new tickets. Only Ray workers listen; where both could, the first server dials."""
        futures = [self._workers[group].address() for group in groups]
        if wait_together(self._link, futures, RESTART_SECONDS):
            raise failure_among(futures)
        own = [future.result() for future in futures]
        theirs = _addresses(swap(self._link, WorkerAddresses(addresses=own).SerializeToString()), len(own))
        self._times_paired += 1
        for group, own_address, their_address in zip(groups, own, theirs, strict=True):
            dials = their_address and (self._plan.first or not own_address)
            ticket = digest("shard pairing", self._session, b"%d" % group, b"%d" % self._times_paired)
            self._pairings[group] = Pairing(group, ticket, their_address if dials else None)


def _addresses(message: bytes, count: int) -> list[str]:
    with suppress(DecodeError, ValidationError):
        addresses = list(WorkerAddresses.FromString(message).addresses)
        TypeAdapter(list[Address]).validate_python(list(filter(None, addresses)))
        if len(addresses) == count:
            return addresses
    raise malformed("The other runner's list of workers cannot be read.")
