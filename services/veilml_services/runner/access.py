"""Who may be served, and how many rows: the runner's leases on the model-store's budgets.

Rows leave the durable budget before they are served, so a crash can lose a few but never serve extra.
A lease is trusted only while the store's epoch is the one it was made in, by a reading that began under
half a second ago. A revocation raises the epoch and waits that long before it is acknowledged.
"""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from time import monotonic

from veilml_core.errors import Reason, VeilError
from veilml_protos import store_internal_pb2 as pb
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common import metrics
from veilml_services.common.callers import (
    Principal,
)
from veilml_services.common.dependencies import calling
from veilml_services.common.leasing import (
    EPOCH_SECONDS,
    MAX_REPORTED,
    MAX_RETURNS,
    MAX_SPARE_ROWS,
    UNLIMITED,
    budget_spent,
)

IDLE_SECONDS = 3.0
MAINTENANCE_SECONDS = 0.1
CALL_SECONDS = 10
_STORE = "the model-store"


@dataclass(slots=True, eq=False)
class _Lease:
    lock: threading.Lock = field(default_factory=threading.Lock)
    held: int = 0  # rows that have left the budget and are not yet served
    remaining: int = 0  # in the budget, when last seen
    served: int = 0
    epoch: int = -1
    valid_until: float = 0
    used_at: float = field(default_factory=monotonic)
    receipt: pb.Receipt = field(default_factory=pb.Receipt)
    account: str = ""
    account_id: str = ""
    scopes: frozenset[str] = frozenset()
    spare_id: str = ""  # the store's record of the rows held
    dropped: bool = False


class Access:
    def __init__(self, store: StoreInternalServiceStub) -> None:
        self._store = store
        self._leases: dict[tuple[str, str], _Lease] = {}
        self._reading = (0.0, 0)  # when it began, and the epoch
        self._reading_lock = threading.Lock()
        self._failed_reading = (0.0, Reason.UNREACHABLE, "")
        self._swept_at = 0.0
        metrics.LEASES.set_function(lambda: len(self._leases))

    def charge(self, credential: str, model_id: str, rows: int) -> pb.Receipt:
        """Take rows from the user's lease, all or none. The receipt says which budget they came from."""
        return self._obtain((credential, model_id), rows, take=True)

    def refund(self, receipt: pb.Receipt, rows: int) -> None:
        """Undo a `charge` whose rows were not served."""
        self._return_rows([pb.UnusedRows(receipt=receipt, rows=rows)])

    def charge_once(self, user: Principal, model_id: str, rows: int, payment_id: bytes) -> bool:
        """Take rows straight from the budget, unless the store knows the payment. Returns whether it did."""
        request = pb.ChargeRequest(
            credential=user.credential, model_id=model_id, rows=rows, payment_id=payment_id
        )
        try:
            reply = self._charge_at_store(request)
        except VeilError as error:
            if error.reason is not Reason.BUDGET_SPENT:
                raise
            self._hand_back_spare_rows(user.account)
            reply = self._charge_at_store(request)
        if not reply.repeated and (lease := self._leases.get((user.credential, model_id))):
            lease.remaining = reply.remaining
        return not reply.repeated

    def ensure(self, credential: str, model_id: str, rows: int) -> None:
        """Check only that so many rows remain."""
        self._obtain((credential, model_id), rows, take=False)

    def authenticate(self, credential: str) -> Principal:
        """The account behind a credential. A logout holds as promptly as a revocation."""
        lease, _ = self._attempt((credential, ""), 0, take=False)
        return Principal(lease.account, lease.account_id, lease.scopes, credential)

    def settle(self, credential: str, model_id: str) -> None:
        """Hand back spare rows now, so that a user who has finished sees an exact budget."""
        if lease := self._leases.get((credential, model_id)):
            with lease.lock:
                lease.valid_until = 0
                self._hand_back([lease])

    def read_epoch(self) -> None:
        began = monotonic()
        with calling(_STORE):
            self._note_epoch(began, self._store.GetEpoch(pb.GetEpochRequest(), timeout=CALL_SECONDS).epoch)

    def maintain(self) -> None:
        """Keep the epoch fresh while users are about, so that no row waits for it; end idle leases."""
        now = monotonic()
        if now - self._swept_at > IDLE_SECONDS / 6:
            self._swept_at = now
            self._drop_unused_since(now - IDLE_SECONDS)
        if self._leases and monotonic() - self._reading[0] > EPOCH_SECONDS / 2:
            self.read_epoch()

    def report_spare_rows(self) -> None:
        """Tell the store how many leased rows are still unserved, so that it does not show them as used."""
        # In the midst of a charge, a lease briefly holds the rows that are being served too.
        held = [
            (lease.spare_id, min(lease.held, MAX_SPARE_ROWS))
            for lease in self._leases.copy().values()
            if lease.spare_id
        ]
        for start in range(0, len(held), MAX_REPORTED):
            request = pb.ReportSpareRowsRequest(rows=dict(held[start : start + MAX_REPORTED]))
            with calling(_STORE):
                self._store.ReportSpareRows(request, timeout=CALL_SECONDS)

    def close(self) -> None:
        self._drop_unused_since(float("inf"))

    def _charge_at_store(self, request: pb.ChargeRequest) -> pb.ChargeResponse:
        with calling(_STORE):
            return self._store.Charge(request, timeout=CALL_SECONDS)

    def _obtain(self, key: tuple[str, str], rows: int, *, take: bool) -> pb.Receipt:
        if not 0 <= rows <= UNLIMITED:
            raise VeilError(Reason.TOO_LARGE, "The number of rows is out of range.")
        lease, receipt = self._attempt(key, rows, take)
        if receipt is None:
            self._hand_back_spare_rows(lease.account)
            lease, receipt = self._attempt(key, rows, take)
        if receipt is None:
            raise budget_spent(lease.held + lease.remaining, rows)
        return receipt

    def _hand_back_spare_rows(self, account: str) -> None:
        """The rows that a budget lacks may be leased to the account's other logins, or for other versions."""
        for lease in self._leases.copy().values():
            if lease.account == account and lease.held:
                with lease.lock:
                    self._hand_back([lease])
                    lease.valid_until = 0

    def _attempt(self, key: tuple[str, str], rows: int, take: bool) -> tuple[_Lease, pb.Receipt | None]:
        """The lease, renewed if need be, and its receipt if it covers the rows."""
        while True:
            lease = self._leases.get(key) or self._leases.setdefault(key, _Lease())
            with lease.lock:
                if lease.dropped:
                    continue
                lease.used_at = now = monotonic()
                if not (_covers(lease, rows, take) and now < lease.valid_until and self._current(lease, now)):
                    self._renew(key, lease, rows if take else 0)
                if not _covers(lease, rows, take):
                    return lease, None
                if take:
                    lease.held -= rows
                    lease.served += rows
                return lease, lease.receipt

    def _current(self, lease: _Lease, now: float) -> bool:
        if now - self._reading[0] >= EPOCH_SECONDS:
            with self._reading_lock:  # one call asks, and those behind it share its answer or its failure
                if now - self._reading[0] >= EPOCH_SECONDS:
                    if self._failed_reading[0] > now:
                        raise VeilError(*self._failed_reading[1:])
                    try:
                        self.read_epoch()
                    except VeilError as error:
                        self._failed_reading = monotonic(), error.reason, error.message
                        raise
        return lease.epoch == self._reading[1]

    def _note_epoch(self, began: float, epoch: int) -> None:
        # Any reading is sound together with its own time, so a race here costs at most a store call.
        if began > self._reading[0]:
            self._reading = began, epoch

    def _renew(self, key: tuple[str, str], lease: _Lease, rows: int) -> None:
        """Check the lease at the store, and top it up to `rows` if the budget allows."""
        wanted = max(rows - lease.held, 0)
        spare = min(4 * lease.served, MAX_SPARE_ROWS) if wanted > 0 and rows < MAX_SPARE_ROWS else 0
        request = pb.LeaseRequest(
            credential=key[0], model_id=key[1], rows=wanted, spare=spare, spare_id=lease.spare_id
        )
        began = monotonic()
        try:
            with calling(_STORE):
                reply = self._store.Lease(request, timeout=CALL_SECONDS)
        except VeilError:
            lease.valid_until = 0
            if not lease.held:
                self._drop(key, lease)
            raise
        self._note_epoch(began, reply.epoch)
        replaced = lease.held > 0 and reply.receipt.budget_id != lease.receipt.budget_id
        if replaced:  # the owner has granted anew, which voids the rows held
            self._hand_back([lease])
        if reply.rows or not lease.held:
            lease.receipt = reply.receipt
        if reply.rows:
            lease.spare_id = reply.spare_id
        lease.held += reply.rows
        lease.remaining, lease.epoch, lease.account = reply.remaining, reply.epoch, reply.account
        lease.account_id, lease.scopes = reply.account_id, frozenset(reply.scopes)
        lease.valid_until = began + reply.valid_seconds
        if replaced and lease.held < rows:
            self._renew(key, lease, rows)

    def _drop_unused_since(self, moment: float) -> None:
        idle = [(key, lease) for key, lease in self._leases.copy().items() if lease.used_at < moment]
        for start in range(0, len(idle), MAX_RETURNS):
            with ExitStack() as locks:
                ended = []
                for key, lease in idle[start : start + MAX_RETURNS]:
                    if lease.lock.acquire(blocking=False):
                        locks.callback(lease.lock.release)
                        if not lease.dropped:
                            ended.append((key, lease))
                if any(lease.held for _, lease in ended):
                    self.read_epoch()  # if the store is away, the rows wait here instead of being lost
                self._hand_back([lease for _, lease in ended])
                for key, lease in ended:
                    self._drop(key, lease)

    def _drop(self, key: tuple[str, str], lease: _Lease) -> None:
        lease.dropped = True
        del self._leases[key]

    def _hand_back(self, leases: list[_Lease]) -> None:
        """Their locks must be held. The rows are forgotten first, so that none can go back twice."""
        unused = [
            pb.UnusedRows(receipt=lease.receipt, rows=lease.held, spare_id=lease.spare_id)
            for lease in leases
            if lease.held or lease.spare_id
        ]
        for lease in leases:
            lease.held, lease.spare_id = 0, ""
        if unused:
            self._return_rows(unused)

    def _return_rows(self, unused: list[pb.UnusedRows]) -> None:
        with calling(_STORE):
            self._store.ReturnRows(pb.ReturnRowsRequest(unused=unused), timeout=CALL_SECONDS)


def _covers(lease: _Lease, rows: int, take: bool) -> bool:
    return rows <= (lease.held if take else lease.held + lease.remaining)
