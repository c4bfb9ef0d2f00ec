"""Password hashing, and limits on who may make the store do it."""

import math
import threading
import unicodedata
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from veilml_core.errors import InputError, Reason, VeilError
from veilml_services.common.limits import MAX_REMEMBERED_KEYS, RateLimiter
from veilml_services.settings import StoreSettings

MIN_PASSWORD = 8
MAX_PASSWORD = 1024
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)  # as OWASP advises


def check_length(password: str) -> None:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"A password must have {MIN_PASSWORD} to {MAX_PASSWORD} characters.")


def hash_password(password: str) -> str:
    return _HASHER.hash(_normalised(password))


class Passwords:
    """Wrong guesses slow down the address that makes them.

    Guesses from many addresses together slow an account down too, but never at an address that has
    logged in to it before, and all limits wear off by themselves.
    """

    def __init__(self, settings: StoreSettings) -> None:
        self._hashers = threading.Semaphore(settings.password_hashers)
        attempts, seconds = settings.login_attempts, settings.login_retry_seconds
        self._by_pair = RateLimiter(per_second=1 / seconds, burst=attempts)
        self._by_account = RateLimiter(per_second=10 / seconds, burst=10 * attempts)
        self._by_address = RateLimiter(per_second=30 / seconds, burst=30 * attempts)
        per_hour = settings.registrations_per_hour
        self._registrations = RateLimiter(per_second=per_hour / 3600, burst=per_hour)
        self._known_pairs: OrderedDict[tuple[str, str], None] = OrderedDict()  # that have logged in
        self._threads = settings.threads
        self._waiting: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def hash_new(self, address: str, name: str, password: str) -> str:
        with self._hasher_slot(address, name):
            with self._lock:
                _refuse_for(self._registrations.wait_seconds(address), "new accounts from this address")
                self._registrations.spend(address)
                self._remember((address, name))
            return hash_password(password)

    def hash_replacement(self, address: str, name: str, password: str) -> str:
        with self._hasher_slot(address, name):
            return hash_password(password)

    def verify(self, address: str, name: str, password: str, stored_hash: str | None) -> None:
        """An unknown account costs the same time and gives the same error as a wrong password."""
        pair, password = (address, name), password[: MAX_PASSWORD + 1]
        self._check_limits(address, name)
        with self._hasher_slot(address, name):
            self._check_limits(address, name)  # the calls ahead of this one may have used them up
            try:
                right = _HASHER.verify(stored_hash or self._decoy, _normalised(password)) and stored_hash
            except VerificationError:
                right = None
            with self._lock:
                if right:
                    self._by_pair.refill(pair)
                    self._remember(pair)
                    return
                self._by_pair.spend(pair)
                self._by_account.spend(name)
                self._by_address.spend(address)
        raise wrong_password()

    def _check_limits(self, address: str, name: str) -> None:
        with self._lock:
            _refuse_for(self._by_pair.wait_seconds((address, name)), "failed logins")
            if (address, name) not in self._known_pairs:
                _refuse_for(
                    max(self._by_account.wait_seconds(name), self._by_address.wait_seconds(address)),
                    "failed logins",
                )

    def _remember(self, pair: tuple[str, str]) -> None:
        self._known_pairs[pair] = None
        self._known_pairs.move_to_end(pair)
        if len(self._known_pairs) > MAX_REMEMBERED_KEYS:
            self._known_pairs.popitem(last=False)

    @cached_property
    def _decoy(self) -> str:
        return _HASHER.hash("")

    @contextmanager
    def _hasher_slot(self, address: str, name: str) -> Iterator[None]:
        """Wait for a hasher. The queue leaves threads for other calls, and room in it for other callers."""
        limits: dict[Hashable, int] = {
            None: self._threads * 3 // 4,
            address: self._threads // 2,
            (address, name): self._threads // 8,
        }
        with self._lock:
            if any(self._waiting[key] >= max(limit, 1) for key, limit in limits.items()):
                raise VeilError(Reason.BUSY, "Too many logins are waiting.")
            self._waiting.update(limits.keys())
        try:
            with self._hashers:
                yield
        finally:
            with self._lock:
                self._waiting -= Counter(limits.keys())


def wrong_password() -> VeilError:
    return VeilError(Reason.WRONG_PASSWORD, "The name or the password is wrong.")


def _normalised(password: str) -> str:
    return unicodedata.normalize("NFKC", password)  # keyboards differ in how they compose accents


def _refuse_for(seconds: float, what: str) -> None:
    if seconds > 0:
        hint = f"Try again in {math.ceil(seconds)} s."
        raise VeilError(Reason.TOO_MANY_LOGINS, f"There have been too many {what}.", hint)
