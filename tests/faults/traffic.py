"""A small load of SDK clients that check each label, and keep their own count of rows and promises."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from tests.privacy.protocol import NAME, Published, new_account
from tests.servers import eventually
from tests.services.wire import refused
from veilml_core.errors import Reason, VeilError

PAUSE_SECONDS = 0.02
MOST_SECONDS = 120
TIGHT_BUDGET = 300


@dataclass
class User:
    client: object
    route: str
    rows: int  # in each call
    budget: int
    reopens: bool = False  # for each call, which keeps the key-holder in use
    served: int = 0


class Traffic:
    """Runs inside a `with` block. Leaving it checks that everything held."""

    def __init__(self, stack):
        self.published = published = Published(stack)
        kinds = [
            ("garbled", 1, 10**9),
            ("lookups", 200, 10**9),
            ("garbled", 2, 10**9, True),
            ("garbled", 1, TIGHT_BUDGET),
        ]
        self.users = [User(published.user(kind[2]), *kind) for kind in kinds]
        self._guest, self._acknowledged = new_account(stack), []
        self._stop = threading.Event()
        self._deadline = time.monotonic() + MOST_SECONDS

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self.users) + 1)
        self._work = [self._pool.submit(self._classify, user) for user in self.users]
        self._work.append(self._pool.submit(self._administer))
        try:
            self.recovers()
        except BaseException:
            self._stop.set()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.recovers()
        finally:
            self._stop.set()
            self._pool.shutdown()
        if not failure:
            self._raise_failures()
            self._check_budgets()
            self._check_promises()

    def recovers(self):
        """Wait until each client has made a whole call, and the owner a change, from now on."""
        goals = [user.served + 2 * user.rows for user in self.users[:-1]]
        changes = len(self._acknowledged)

        def all_moved():
            self._raise_failures()
            moved = all(user.served >= goal for user, goal in zip(self.users, goals, strict=False))
            return moved and len(self._acknowledged) > changes

        eventually(all_moved)

    def _raise_failures(self):
        for work in self._work:
            if work.done():
                work.result()

    def _going(self, pause):
        return not self._stop.wait(pause) and time.monotonic() < self._deadline

    def _classify(self, user):
        tight = user.budget == TIGHT_BUDGET
        with user.client.classifier(self.published.token, route=user.route) as classifier:
            while self._going(PAUSE_SECONDS * (5 if tight or user.reopens else 1)):
                if tight and user.served >= TIGHT_BUDGET // 2:
                    return  # the rest is drained at the end
                self.published.check(classifier, user.served % 3000, user.rows)
                user.served += user.rows
                if user.reopens:
                    classifier.close()

    def _administer(self):
        owner, guest = self.published.owner, self._guest.account
        for number in itertools.count():
            if not self._going(PAUSE_SECONDS):
                return
            name, revoked = f"model-{number}", number % 2 == 1
            token = owner.publish(self.published.model, name, token=replace(self.published.token, name=name))
            owner.grant(name, guest, 100 + number)
            if revoked:
                owner.revoke(name, guest)
            self._acknowledged.append((token, 100 + number, revoked))

    def _check_budgets(self):
        tight = self.users[-1]
        with tight.client.classifier(self.published.token) as classifier:
            for rows in (32, 8, 1):
                while tight.served <= TIGHT_BUDGET and self._is_served(classifier, rows):
                    tight.served += rows
        assert TIGHT_BUDGET // 2 < tight.served <= TIGHT_BUDGET
        grants = {grant.user: grant for grant in self.published.owner.grants(NAME)}
        for user in self.users:
            grant = grants[user.client.account]
            assert user.served <= grant.used_rows == user.budget - grant.remaining_rows

    def _is_served(self, classifier, rows):
        try:
            self.published.check(classifier, count=rows)
        except VeilError as error:
            if error.reason is not Reason.BUDGET_SPENT:
                raise
            return False
        return True

    def _check_promises(self):
        for token, rows, revoked in self._acknowledged:
            assert [info.version for info in self.published.owner.model(token.name).versions] == [1]
            (grant,) = self.published.owner.grants(token.name)
            assert grant.revoked == revoked
            with self._guest.classifier(token) as classifier:
                if revoked:
                    with refused(Reason.GRANT_REVOKED):
                        self.published.check(classifier)
                else:
                    assert grant.remaining_rows == rows
                    self.published.check(classifier)
