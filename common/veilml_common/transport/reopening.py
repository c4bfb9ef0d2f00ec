"""A channel that can start afresh under the stubs that hold it.

A gRPC channel keeps its certificate for life, takes only one host name, and waits up to two minutes
between lookups of a name that has no record. No option changes any of these, but a new channel does.
"""

import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import grpc

SHORTEST_LIFE_SECONDS = 0.5  # of a channel that fails, so that an outage does not flood the name server


class _Generation:
    """One real channel. Once retired, it closes when its last call ends."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.opened_at = time.monotonic()
        self.methods: weakref.WeakKeyDictionary[_Method, Any] = weakref.WeakKeyDictionary()
        self.calls = 0


class ReopeningChannel(grpc.Channel):
    """Calls one of `targets`. With `after_failure`, a call that cannot connect moves it on to the next."""

    def __init__(
        self, targets: Sequence[str], open_target: Callable[[str], grpc.Channel], *, after_failure: bool
    ) -> None:
        self._targets, self._open_target, self._after_failure = targets, open_target, after_failure
        self._position = random.randrange(len(targets))  # so that many callers spread over the replicas
        self._lock = threading.Lock()
        self._current = _Generation(open_target(targets[self._position]))
        self._retired: set[_Generation] = set()
        self._closed = False

    def reopen(self) -> None:
        """Send later calls over new connections. Calls in progress go on."""
        with self._lock:
            self._replace()
        self._close_idle()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            generations = [self._current, *self._retired]
        for generation in generations:
            generation.channel.close()

    def __enter__(self) -> "ReopeningChannel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def subscribe(self, callback: Any, try_to_connect: bool = False) -> None:
        self._current.channel.subscribe(callback, try_to_connect)

    def unsubscribe(self, callback: Any) -> None:
        self._current.channel.unsubscribe(callback)

    def _method(self, kind: str, *arguments: Any, **options: Any) -> Any:
        def bind(channel: grpc.Channel) -> Any:
            return getattr(channel, kind)(*arguments, **options)

        return _Method(self, bind, blocks=kind.endswith("unary"))

    unary_unary: Any = partialmethod(_method, "unary_unary")
    unary_stream: Any = partialmethod(_method, "unary_stream")
    stream_unary: Any = partialmethod(_method, "stream_unary")
    stream_stream: Any = partialmethod(_method, "stream_stream")

    def begin_call(self) -> _Generation:
        if self._retired:
            self._close_idle()
        with self._lock:
            self._current.calls += 1
            return self._current

    def end_call(self, generation: _Generation, outcome: Any) -> None:
        """`outcome` is the ended call, if it may have failed. A service's own refusal has trailers."""
        unconnected = (
            isinstance(outcome, grpc.Call)
            and outcome.code() is grpc.StatusCode.UNAVAILABLE
            and not outcome.trailing_metadata()
        )
        with self._lock:
            generation.calls -= 1
            if unconnected and self._after_failure and generation is self._current:
                has_others = len(self._targets) > 1
                shortest_life = SHORTEST_LIFE_SECONDS / 5 if has_others else SHORTEST_LIFE_SECONDS
                if time.monotonic() - generation.opened_at > shortest_life:
                    self._position = (self._position + 1) % len(self._targets)
                    self._replace()

    def _replace(self) -> None:
        if not self._closed:
            self._retired.add(self._current)
            self._current = _Generation(self._open_target(self._targets[self._position]))

    def _close_idle(self) -> None:
        """Never from `end_call`, which may run in the very thread that closing waits for."""
        with self._lock:
            idle = {generation for generation in self._retired if not generation.calls}
            self._retired -= idle
        for generation in idle:
            generation.channel.close()


class _Method:
    """One method of a stub, bound anew to each real channel."""

    def __init__(self, owner: ReopeningChannel, bind: Callable[[grpc.Channel], Any], *, blocks: bool) -> None:
        self._owner, self._bind, self._blocks = owner, bind, blocks

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._invoke("__call__", self._blocks, arguments, options)

    def with_call(self, *arguments: Any, **options: Any) -> Any:
        return self._invoke("with_call", True, arguments, options)

    def future(self, *arguments: Any, **options: Any) -> Any:
        return self._invoke("future", False, arguments, options)

    def _invoke(self, style: str, blocks: bool, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        owner = self._owner
        generation = owner.begin_call()
        try:
            if (method := generation.methods.get(self)) is None:
                method = generation.methods[self] = self._bind(generation.channel)
            result = getattr(method, style)(*arguments, **options)
        except BaseException as error:
            owner.end_call(generation, error)
            raise
        if blocks:
            owner.end_call(generation, None)
        else:
            call = weakref.ref(result)  # gRPC cancels a call that nobody holds, and still should
            if not result.add_callback(lambda: owner.end_call(generation, call())):
                owner.end_call(generation, result)
        return result
