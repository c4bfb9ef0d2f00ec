"""Tickets: work that the runner has done, which the user carries, sealed, until it pays for the labels.

Paying twice for the same labels is free, on any runner, so a user whose answer was lost just asks again.
"""

import hmac
import math
import time
from collections.abc import Callable
from contextlib import suppress

from veilml_core.classification.runner import Pending
from veilml_core.errors import VeilError
from veilml_core.sealing import Sealer
from veilml_core.symmetric import digest
from veilml_protos.runner_state_pb2 import PendingCircuit, Ticket
from veilml_services.common import metrics
from veilml_services.common.callers import Principal
from veilml_services.common.leasing import LONGEST_TICKET_SECONDS, MAX_SPARE_ROWS
from veilml_services.runner.access import Access
from veilml_services.runner.session_store import SessionStore
from veilml_services.runner.sessions import open_record, record_key, session_not_found

CIRCUIT_SECONDS = 60


def pending_of(ticket: Ticket) -> Pending:
    circuit = ticket.circuit
    return Pending(circuit.classes, circuit.width, ticket.rows, circuit.delta, circuit.inputs, circuit.keys)


class Tickets:
    def __init__(self, sealing_key: Callable[[], bytes], access: Access, store: SessionStore) -> None:
        self._sealing_key, self._access, self._store = sealing_key, access, store

    def for_circuit(self, session_id: bytes, credential: str, model_id: str, pending: Pending) -> bytes:
        circuit = PendingCircuit(
            classes=pending.classes,
            width=pending.width,
            delta=pending.delta,
            inputs=pending.inputs,
            keys=pending.keys,
        )
        ticket = Ticket(model_id=model_id, rows=pending.rows, circuit=circuit)
        return self._seal(ticket, session_id, credential, CIRCUIT_SECONDS)

    def for_slice(self, session_id: bytes, credential: str, model_id: str, rows: int, share: bytes) -> bytes:
        ticket = Ticket(model_id=model_id, rows=rows, index_share=share)
        return self._seal(ticket, session_id, credential, LONGEST_TICKET_SECONDS)

    def _seal(self, ticket: Ticket, session_id: bytes, credential: str, seconds: int) -> bytes:
        ticket.expires_at = time.time() + seconds
        key = record_key("ticket", session_id, credential)
        return Sealer(self._sealing_key()).seal(ticket.SerializeToString(), key)

    def open(self, session_id: bytes, credential: str, sealed: bytes, work: str) -> Ticket:
        """A ticket of this session and login, for that kind of work, which has not expired."""
        key = record_key("ticket", session_id, credential)
        ticket = open_record(Ticket, sealed, self._sealing_key(), key)
        if ticket.WhichOneof("work") != work or not ticket.rows or time.time() > ticket.expires_at:
            raise session_not_found()
        return ticket

    def pay(self, user: Principal, ticket: Ticket, *request: bytes) -> bool:
        """Charge a ticket's rows, unless that very request was paid for. Returns whether it was charged.

        `request` must be everything that the answer depends on. With other inputs a circuit gives other
        bits of the model, which must be paid for.
        """
        payment_id = hmac.digest(self._sealing_key(), digest("payment", *request), "sha256")
        if ticket.rows >= MAX_SPARE_ROWS:  # no lease holds so many, so the store is called in any case
            charged = self._access.charge_once(user, ticket.model_id, ticket.rows, payment_id)
        else:
            charged = self._pay_from_lease(user, ticket, payment_id)
        if charged:
            metrics.ROWS.inc(ticket.rows)
        return charged

    def _pay_from_lease(self, user: Principal, ticket: Ticket, payment_id: bytes) -> bool:
        """Charge first and record after: a record must never exist for rows that were not paid for.

        If the session store loses the record, a repeat is charged again, which errs on the owner's side.
        """
        try:
            receipt = self._access.charge(user.credential, ticket.model_id, ticket.rows)
        except VeilError:
            if self._store.holds(payment_id):
                return False
            raise
        with suppress(VeilError):  # the rows are paid for, so their labels go out whatever fails here
            if not self._store.mark(payment_id, max(1, math.ceil(ticket.expires_at - time.time()))):
                self._access.refund(receipt, ticket.rows)
                return False
        return True
