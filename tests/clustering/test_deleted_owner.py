import secrets

import numpy as np

import veilml
from tests.clustering.jobs import points, propose, start
from tests.services.wire import PASSWORD, refused


def test_a_deleted_owner_ends_open_jobs_and_leaves_finished_ones_to_the_others(pair, alice):
    name = f"bob-{secrets.token_hex(3)}"
    logins = [stack.register(name, f"{PASSWORD} {side}") for side, stack in enumerate(pair.stacks)]
    bob = veilml.ClusterClient(*logins)
    finished, still_open = start([bob, alice], points(40)), propose([alice, bob])
    before = alice.result(finished, timeout=200)

    for side, login in enumerate(logins):
        login.delete_account(f"{PASSWORD} {side}")
        assert np.array_equal(alice.result(finished).labels_, before.labels_)
    assert alice.status(still_open).state == "cancelled"
    heir = pair.register(name)
    assert heir.jobs() == []
    with refused(veilml.Reason.JOB_NOT_FOUND):
        heir.result(finished)
