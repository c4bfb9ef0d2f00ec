"""Sessions and tickets, as the runner seals and checks them."""

from types import SimpleNamespace

import pytest

from tests.services.wire import SMALL, refused
from veilml_common.transport.shapes import shape_to_message
from veilml_core.errors import Reason, VeilError
from veilml_core.sealing import Sealer
from veilml_protos.runner_state_pb2 import SessionState
from veilml_services.common.leasing import LONGEST_TICKET_SECONDS
from veilml_services.runner import tickets
from veilml_services.runner.session_store import MemorySessionStore
from veilml_services.runner.sessions import Sessions, pack_shape, record_key

KEY, SESSION, LOGIN = bytes(32), b"session", "credential"
STATE = SessionState(model_id="ab", shape=pack_shape(shape_to_message(SMALL)), mask_seed=bytes(32))


@pytest.mark.parametrize(
    "record",
    [b"", STATE.SerializeToString() + b"\xff", STATE.SerializeToString()[:-1]],
    ids=["empty", "trailing bytes", "cut short"],
)
def test_a_session_record_of_the_wrong_form_counts_as_ended(record):
    store, key = MemorySessionStore(1 << 20), record_key("session", SESSION, LOGIN)
    store.put(key, Sealer(KEY).seal(record, key), 60)
    with refused(Reason.SESSION_NOT_FOUND):
        Sessions(store, lambda: KEY, 60).take(SESSION, LOGIN)


def test_a_session_survives_a_refusal_only_until_its_call_has_started():
    sessions = Sessions(MemorySessionStore(1 << 20), lambda: KEY, 60)
    sessions.put(SESSION, LOGIN, STATE)
    for has_started in (False, True):
        with refused(Reason.BUSY), sessions.claim(SESSION, LOGIN) as claim:
            assert sessions.take(SESSION, LOGIN) is None
            claim.has_started = has_started
            raise VeilError(Reason.BUSY, "No.")
    assert sessions.take(SESSION, LOGIN) is None


def test_a_ticket_expires_and_cannot_be_changed(monkeypatch):
    clock = SimpleNamespace(time=lambda: 0)
    monkeypatch.setattr(tickets, "time", clock)
    issuer = tickets.Tickets(lambda: KEY, None, None)
    sealed = issuer.for_slice(SESSION, LOGIN, "ab", 8, b"\x5a")
    clock.time = lambda: LONGEST_TICKET_SECONDS
    assert issuer.open(SESSION, LOGIN, sealed, "index_share").index_share == b"\x5a"
    for place in range(len(sealed)):
        changed = sealed[:place] + bytes([sealed[place] ^ 1]) + sealed[place + 1 :]
        with refused(Reason.SESSION_NOT_FOUND):
            issuer.open(SESSION, LOGIN, changed, "index_share")
    clock.time = lambda: LONGEST_TICKET_SECONDS + 1
    with refused(Reason.SESSION_NOT_FOUND):
        issuer.open(SESSION, LOGIN, sealed, "index_share")
