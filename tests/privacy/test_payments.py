"""What a user gets for its budget: the labels that it paid for, again and again, and no others."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.privacy.protocol import NAME, RawSession
from tests.servers import eventually
from tests.services.wire import refused
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.errors import Reason
from veilml_protos import classification_pb2 as pb

either_ledger = pytest.mark.parametrize("rows", [3, 300], ids=["from a lease", "from the store"])


def check_charged(published, client, rows):
    eventually(lambda: published.grant_of(client).used_rows == rows, 10)


@either_ledger
def test_the_identical_decide_is_charged_once_on_any_runner(published, rows):
    session = RawSession(published, client := published.user(rows=10 * rows))
    request = session.decide_request(rows)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(session.decide, [request] * 4)) == [published.labels[:rows]] * 4
    check_charged(published, client, rows)


@either_ledger
def test_a_decide_with_other_flips_is_charged_again(published, rows):
    session = RawSession(published, client := published.user(rows=2 * rows))
    request = session.decide_request(rows)
    for first_byte in range(2):
        request.flips = bytes([first_byte]) + request.flips[1:]
        session.call("Decide", request)
    request.flips = b"\2" + request.flips[1:]
    for _ in range(3):  # a refusal must not be remembered as a payment
        with refused(Reason.BUDGET_SPENT):
            session.call("Decide", request)
    check_charged(published, client, 2 * rows)


@either_ledger
def test_paid_labels_outlast_the_budget_and_the_grant_but_unpaid_ones_do_not(published, rows):
    session = RawSession(published, client := published.user(rows=rows))
    (paid,), (unpaid,) = session.stream(rows), session.stream(rows)
    assert published.grant_of(client).used_rows == 0
    assert session.collect(paid) == published.labels[:rows]
    for reason in (Reason.BUDGET_SPENT, Reason.GRANT_REVOKED):
        for _ in published.stack.runner_addresses:
            assert session.collect(paid) == published.labels[:rows]
            with refused(reason):
                session.collect(unpaid)
        published.owner.revoke(NAME, client.account)
    check_charged(published, client, rows)


def test_a_ticket_opens_only_its_own_slice_and_only_for_its_user(published):
    session = RawSession(published, client := published.user())
    first, second = session.stream(2 * SLICE_ROWS)[:2]
    request = pb.CollectRequest(session_id=session.id, ticket=first.ticket)
    share = session.call("Collect", request).index_share
    assert len(share) == -(-3 * len(first) // 8)  # three bits for each row, with five classes
    assert share[:16] not in first.ticket
    check_charged(published, client, len(first))
    session.client = published.user()
    with refused(Reason.SESSION_NOT_FOUND):
        session.collect(second)


def test_a_ticket_serves_only_the_call_that_it_was_made_for(published):
    """Collect must not hand out anything of a circuit's secrets."""
    session = RawSession(published, published.user())
    circuit, (sealed,) = session.decide_request().ticket, session.stream()
    with refused(Reason.SESSION_NOT_FOUND):
        session.call("Collect", pb.CollectRequest(session_id=session.id, ticket=circuit))
    with refused(Reason.SESSION_NOT_FOUND):
        session.call("Decide", pb.DecideRequest(session_id=session.id, ticket=sealed.ticket))
