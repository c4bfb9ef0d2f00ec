from contextlib import ExitStack, suppress

from tests.services.wire import refused
from veilml_core.errors import Reason, VeilError
from veilml_services.common import limits


def test_two_greedy_accounts_leave_slots_for_others():
    limiter = limits.ConcurrencyLimiter(8, "Full.")
    with ExitStack() as held:
        for account in ["ann"] * 8 + ["bea"] * 8:
            with suppress(VeilError):
                held.enter_context(limiter.hold(account))
        for account in ("cleo", "dora", "edda"):
            held.enter_context(limiter.hold(account))
        with refused(Reason.BUSY), limiter.hold("finn"):
            pass
    with limiter.hold("ann"), limiter.hold("ann"):
        pass


def test_a_bucket_allows_its_burst_and_works_off_a_debt(monkeypatch):
    now = 100.0
    monkeypatch.setattr(limits, "monotonic", lambda: now)
    limiter = limits.RateLimiter(per_second=2, burst=3)
    for _ in range(3):
        limiter.check("ann", "Too fast.")
        limiter.spend("ann")
    assert (limiter.wait_seconds("ann"), limiter.wait_seconds("bea")) == (0.5, 0)
    limiter.spend("ann", 9)
    now += 4.5
    with refused(Reason.BUSY):
        limiter.check("ann", "Too fast.")
    now += 0.5
    limiter.check("ann", "Too fast.")
