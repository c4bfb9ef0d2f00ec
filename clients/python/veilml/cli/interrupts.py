"""Holding back Ctrl-C for a moment, while something that was paid for is being saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Ctrl-C, or a signal that acts like it, takes effect when the block ends. A second acts at once."""
    is_interrupted = False

    def hold(*_: object) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            raise KeyboardInterrupt
        is_interrupted = True

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    held = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    try:
        for number in held:
            signal.signal(number, hold)
        yield
    finally:
        for number in held:
            signal.signal(number, signal.default_int_handler)
    if is_interrupted:
        raise KeyboardInterrupt
